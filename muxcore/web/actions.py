"""What a posted form asks for, and what came of it.

A form's fields make its request's key. One of them is random, and was chosen when the page was
rendered. So a repeat of a form is a repeat for its verb too, even after the server has restarted.
"""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from muxcore import outcomes
from muxcore.client import Client
from muxcore.errors import BadInput, TimedOut
from muxcore.model.keys import digest
from muxcore.outcomes import SEND_TIMEOUT, ActionResult
from muxcore.threads import in_thread
from muxcore.verbs.abort import Abort
from muxcore.verbs.answer import AnswerDialog
from muxcore.verbs.merge import Merge
from muxcore.verbs.restore import Restore
from muxcore.verbs.resume import Resume
from muxcore.verbs.retry import Retry
from muxcore.verbs.send import Send
from muxcore.web.board import Board, Host

_PATIENCE = 5.0  # seconds, after which the reply says that the action is under way
_GOOD_NEWS_LASTS = 120.0
_REMEMBERED = 200


class Order(NamedTuple):
    """A form's fields. Those that it lacks are empty."""

    verb: str
    key: str
    host: str
    ref: str
    dialog: str
    choice: str
    text: str
    into: str

    @classmethod
    def of(cls, form: Mapping[str, str]) -> "Order":
        order = cls._make(form.get(name, "").replace("\r\n", "\n") for name in cls._fields)
        lacks_dialog = order.verb == "answer" and not order.dialog
        if order.verb not in _VERBS or not (order.key and order.ref) or lacks_dialog:
            raise BadInput("the form is incomplete, so nothing was done. Load the page again.")
        return order

    @property
    def request_key(self) -> str:
        return f"web-{digest(self)}"


class Action:
    """It is under way from when it is made, and goes on if its browser leaves."""

    def __init__(self, order: Order, board: Board) -> None:
        host = board.host(order.host)
        title = item.title if (item := host.known(order.ref)) else order.ref
        subject = f"{_VERBS[order.verb][0]} {title}"
        self.order, self.id = order, order.request_key
        self.outcome = ActionResult("waiting", f"Under way: {subject}")
        self.is_untold = False  # no reply to its form had its outcome, so every page shows that
        self._news_until = math.inf
        self.task = asyncio.create_task(self._carry_out(board, host, title, subject))

    @property
    def is_news(self) -> bool:
        return self.is_untold and time.monotonic() < self._news_until

    async def _carry_out(self, board: Board, host: Host, title: str, subject: str) -> None:
        work = partial(_VERBS[self.order.verb][1], self.order, title, host.client, board.stopping)
        try:
            outcome = await asyncio.wrap_future(in_thread(work))
        except Exception as error:
            outcome = outcomes.of_error(error, subject)
        if not board.stopping.is_set():
            await host.catch_up()
        self.outcome = outcome
        if outcome.state in ("done", "queued"):  # bad news stays until it is dismissed
            self._news_until = time.monotonic() + _GOOD_NEWS_LASTS
        board.note_change()


class Actions:
    def __init__(self, board: Board) -> None:
        self._board, self._known = board, dict[str, Action]()

    async def perform(self, order: Order) -> Action:
        """Return when it has ended, or has taken long. A repeat joins an action under way."""
        action = self._known.get(order.request_key)
        if action is None or action.task.done():
            action = self._known[order.request_key] = Action(order, self._board)
        for old in [each for each in self._known.values() if each.task.done()][:-_REMEMBERED]:
            del self._known[old.id]
        await asyncio.wait([action.task], timeout=_PATIENCE)
        return action

    def get(self, key: str | None) -> Action | None:
        return self._known.get(key or "")

    def shown(self, key: str | None) -> list[Action]:
        return [each for each in self._known.values() if each.id == key or each.is_news]

    async def loose_ends(self) -> list[str]:
        """The outcomes of the actions that were under way when the server was told to stop."""
        if actions := [each for each in self._known.values() if not each.task.done()]:
            await asyncio.wait([each.task for each in actions], timeout=_PATIENCE)
        return [each.outcome.text for each in actions]


def _answer(order: Order, title: str, client: Client, cancel: threading.Event) -> ActionResult:
    choice, text = order.choice or None, order.text or None
    request = AnswerDialog(order.ref, choice, dialog=order.dialog, text=text, key=order.request_key)
    return ActionResult("done", f"Answered {title}: {client.call(request, cancel=cancel).label}")


def _send(order: Order, title: str, client: Client, cancel: threading.Event) -> ActionResult:
    request = Send(order.ref, order.text, timeout=SEND_TIMEOUT, key=order.request_key)
    return outcomes.of_message(client.call(request, cancel=cancel), title)


def _merge(order: Order, title: str, client: Client, cancel: threading.Event) -> ActionResult:
    request = Merge((order.ref,), into=order.into.strip() or None, key=order.request_key)
    try:
        return outcomes.of_merge(client.call(request, cancel=cancel), title)
    except TimedOut:  # the server is stopping, which stops no merge
        return ActionResult("unknown", f"Outcome unknown: merging {title} may be going on.")


def _retry(order: Order, title: str, client: Client, cancel: threading.Event) -> ActionResult:
    client.call(Retry(order.ref, key=order.request_key), cancel=cancel)
    return ActionResult("done", f"Retrying: {title}")


def _resume(order: Order, title: str, client: Client, cancel: threading.Event) -> ActionResult:
    client.call(Resume(order.ref, detach=True, key=order.request_key), cancel=cancel)
    return ActionResult("done", f"Resumed: {title}")


def _restore(order: Order, title: str, client: Client, cancel: threading.Event) -> ActionResult:
    client.call(Restore((order.ref,), key=order.request_key), cancel=cancel)
    return ActionResult("done", f"Restored: {title}")


def _abort(order: Order, title: str, client: Client, cancel: threading.Event) -> ActionResult:
    [report] = client.call(Abort((order.ref,), key=order.request_key), cancel=cancel)
    return outcomes.of_abort(report, title)


_Work = Callable[[Order, str, Client, threading.Event], ActionResult]
_VERBS: dict[str, tuple[str, _Work]] = {
    "answer": ("answering", _answer),
    "send": ("message to", _send),
    "merge": ("merging", _merge),
    "retry": ("retrying", _retry),
    "resume": ("resuming", _resume),
    "restore": ("restoring", _restore),
    "abort": ("aborting", _abort),
}
