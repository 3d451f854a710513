"""The dashboard. Threads do all that may be slow, and hand their results back to be drawn.

The threads are not Textual's workers, since those are awaited at exit, and a host may be silent.
"""

import contextlib
import dataclasses
import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import ClassVar, TextIO

from textual import events
from textual.app import App, ComposeResult, SuspendNotSupported
from textual.binding import Binding
from textual.containers import Container, Horizontal
from textual.timer import Timer
from textual.widgets import Footer, Static

from muxcore.client import Client
from muxcore.errors import MuxcoreError
from muxcore.feed import Feed, Snapshot, explained
from muxcore.hints import hint
from muxcore.model.documents import LaunchStatus, RunStatus
from muxcore.model.rows import Row, View, arranged
from muxcore.outcomes import ActionResult
from muxcore.threads import in_thread
from muxcore.verbs.attach import Attach
from muxcore.verbs.diff import Diff
from muxcore.verbs.status import NoteSeen
from muxcore.watch import actions, preview
from muxcore.watch.actions import Action
from muxcore.watch.widgets import (
    AnswerBox,
    Confirmation,
    Detail,
    DiffView,
    FilterQuestion,
    Line,
    Listing,
    MessageQuestion,
    Notice,
    Outcomes,
    at_once,
    text,
)

_Work = Callable[[Client, Row, threading.Event], ActionResult]

_LEAVING = 10.0  # seconds for actions under way to finish, or to be withdrawn
_UNFINISHED = ("parked", "interrupted", "asleep")
_A_LOOK = 1.0  # seconds on a row, after a key, that count as looking at it
_TICK = 20.0  # seconds, after which the waiting times are brought up to date
_MOST_ROWS = 1000

# The rows that each action is for. The legend shows only those of the selected row.
_APPLIES: dict[str, Callable[[Row], object]] = {
    "attach": lambda row: row.launch,
    "send": lambda row: (
        row.launch
        and (row.is_live or row.state == "asleep" or (row.kind == "job" and row.state != "aborted"))
    ),
    "answer": lambda row: row.dialog,
    "retry": lambda row: row.job or (row.kind, row.state) == ("run", "interrupted"),
    "diff": lambda row: row.may_have_worktree,
    "merge": lambda row: row.may_have_worktree and not (row.kind == "job" and row.is_live),
    "abort": lambda row: row.kind != "host" and (row.is_live or row.state in _UNFINISHED),
}
# The legend has no room for these unless they apply.
_RARE: dict[str, Callable[[Row], object]] = {
    "sleep": lambda row: row.agent and row.activity == "idle",
    "wake": lambda row: row.state == "asleep",
    "restore": lambda row: row.agent and not row.is_live and row.state not in ("asleep", "failed"),
    "unfold": lambda row: row.job,
}
_BEFORE_TEXT = {
    "s": ("send", "Nothing is running in the selected row, so it cannot take a message."),
    "d": ("answer", "The selected row shows no dialog, so there is nothing to answer."),
}


class Dashboard(App[None], inherit_bindings=False):  # Textual's Ctrl-Q would drop a draft
    ENABLE_COMMAND_PALETTE = False
    CSS_PATH = "app.tcss"
    TITLE = "muxcore watch"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (140, "-wide")]  # noqa: RUF012
    BINDINGS: ClassVar = at_once(
        Binding("a", "attach", "attach"),
        Binding("s", "send", "send"),
        Binding("d", "answer", "answer"),
        Binding("r", "retry", "retry"),
        Binding("v", "diff", "diff"),
        Binding("m", "merge", "merge"),
        Binding("x", "abort", "abort"),
        Binding("z", "sleep", "sleep"),
        Binding("w", "wake", "wake"),
        Binding("w", "restore", "restore"),
        Binding("enter", "unfold", show=False),
        Binding("slash", "filter", show=False),
        Binding("o", "older", show=False),
        Binding("t", "top", show=False),
        Binding("q", "quit", "quit"),
        Binding("escape", "clear", "clear"),
        Binding("tab", "focus_next", show=False),
        Binding("ctrl+c", "quit", show=False),
    )

    def __init__(self, clients: Sequence[Client]) -> None:
        super().__init__()
        self._clients = {client.host: client for client in clients}
        self._snapshots = {host: Snapshot(host) for host in self._clients}
        self._leaving, self._deselected = threading.Event(), threading.Event()
        self._selected: Row | None = None
        self._actions: list[Action] = []  # the one with the newest outcome is first
        self._typed: list[str] = []  # every message, whether it was sent or not
        self._view, self._hidden = View(), 0
        self._unfolded: set[str] = set()
        self._seen: set[tuple[str, float | None]] = set()  # rows and their turns, until hosts agree
        self._looking: Timer | None = None
        self._counts, self._keys = Static(id="counts"), Static(id="keys")
        self._detail, self._outcomes = Detail(), Outcomes()
        self.listing = Listing(with_hosts=len(clients) > 1)

    def compose(self) -> ComposeResult:
        yield Horizontal(self._counts, self._keys, id="heading")
        yield Container(self.listing, self._detail, id="panes")
        yield self._outcomes
        yield Footer(compact=True)

    def on_mount(self) -> None:
        # Textual's stand-ins for these are not files, which breaks plugins and late imports.
        # Textual puts the real ones back when it ends.
        sys.stdout = sys.stderr = _nowhere()
        self._show_outcomes()
        self._redraw()
        self.set_interval(_TICK, self._redraw)
        for client in self._clients.values():
            in_thread(Feed(client, partial(self.call_later, self._receive), self._leaving).run)

    def on_unmount(self) -> None:
        self._leaving.set()
        self._deselected.set()
        limit = time.monotonic() + _LEAVING
        for action in self._actions:
            action.ended.wait(limit - time.monotonic())

    async def on_event(self, event: events.Event) -> None:
        is_new_text = isinstance(event, events.Key | events.Paste) and not event.is_forwarded
        if is_new_text and (hindrance := self._hindrance(event)):
            await self.push_screen(Notice(hindrance))  # or the text that follows would act as keys
            return
        if is_new_text or isinstance(event, events.MouseDown):
            if self._looking:
                self._looking.stop()
            self._looking = self.set_timer(_A_LOOK, self._note_look)
        await super().on_event(event)
        if is_new_text and isinstance(self.focused, Line):
            await self.focused.catch_up()  # or a quick Enter or Backspace would overtake the text

    def loose_ends(self) -> list[str]:
        """What a person has yet to know once it has closed, with each undelivered message whole."""
        lines = []
        for action in reversed(self._actions):
            state, words = action.outcome
            if state == "waiting":
                words = f"Outcome unknown: {action.subject} was still under way."
            if state != "done" and (action.message or not action.is_cleared):
                lines += [words, f"  > {action.message}"] if action.message else [words]
        return lines

    # Drawing

    def _receive(self, snapshot: Snapshot) -> None:
        self._snapshots[snapshot.host] = snapshot
        if self.is_running:
            self._redraw()

    def _redraw(self) -> None:
        snapshots = self._snapshots.values()
        statuses = [self._as_seen(each) for snapshot in snapshots for each in snapshot.statuses]
        view = self._view._replace(unfolded=self._unfolded)
        found, self._hidden = arranged(statuses, time.time(), view)
        hosts = list(filter(None, map(_row_of_host, snapshots)))
        self._hidden += len(found[_MOST_ROWS:])
        self.listing.show(hosts + found[:_MOST_ROWS])
        if view.words:  # the heading still counts what the filter leaves out
            found = arranged(statuses, time.time(), View()).rows
        launches = [each for each in statuses if isinstance(each, LaunchStatus)]
        live = sum(each.state in ("pending", "running") for each in launches)
        urgent = sum(row.needs_person for row in hosts + found)
        unseen = sum(row.is_unseen for row in found)
        calling = f"  {urgent} {'needs' if urgent == 1 else 'need'} you" * bool(urgent)
        finished = text(f"  {unseen} finished" * bool(unseen), "bold cyan")
        self._counts.update(text(f"muxcore  {live} live") + text(calling, "bold yellow") + finished)
        self.on_data_table_row_highlighted()

    def _as_seen(self, status: LaunchStatus | RunStatus) -> LaunchStatus | RunStatus:
        if isinstance(status, LaunchStatus) and (status.id, status.waiting_since) in self._seen:
            return dataclasses.replace(status, unseen=False)
        return status

    def _note_look(self) -> None:
        """A row that is selected with nobody there keeps its mark, so only a key leads here."""
        if not ((row := self.listing.selected) and row.is_unseen) or len(self.screen_stack) > 1:
            return

        def note() -> None:
            with contextlib.suppress(MuxcoreError):  # the feed reports a host that fails
                self._clients[row.host].call(NoteSeen(row.ref))

        in_thread(note)
        self._seen.add((row.ref, row.waiting_since))
        self._redraw()

    def _show_keys(self, row: Row | None) -> None:
        """Those that change the list. The legend has those that act on a row."""
        view = self._view
        older = "fewer" if view.shows_all else self._hidden and f"{self._hidden} more"
        keys = {
            "enter": row and row.kind == "job" and row.launch and "launches",
            "o": not view.words and older,
            "/": f"only '{view.words[:20]}'" if view.words else "filter",
        }
        parts = (text(key, "bold") + text(f" {does}") for key, does in keys.items() if does)
        self._keys.update(text("  ").join(parts))

    def on_data_table_row_highlighted(self) -> None:
        if not self.is_running:  # it is leaving, and its widgets have gone
            return
        earlier, row = self._selected, self.listing.selected
        nothing = (
            "No row has those words. Esc lists the rest."
            if self._view.words
            else (
                "Nothing is live. Press o for what has ended."
                if self._hidden
                else "Nothing yet. Try: muxcore launch -- date"
            )
        )
        self._detail.show_facts(row, nothing)
        self._show_keys(row)
        if row == earlier:
            return
        if not (row and earlier and row.key == earlier.key):
            self._detail.follow_the_end()
        self._selected = row
        self.refresh_bindings()
        self._deselected.set()
        self._deselected = deselected = threading.Event()

        def show(printed: str) -> None:
            if self.is_running and not deselected.is_set():
                self._detail.show_output(printed)

        if not (row and earlier and row.launch == earlier.launch) or row.dialog:
            show((row and row.dialog) or "")
        if row:
            follow = preview.follow_dialog if row.dialog else preview.follow
            publish = partial(self.call_later, show)
            in_thread(partial(follow, self._clients[row.host], row, publish, deselected))

    def _show_outcomes(self) -> None:
        if self.is_running:
            self._outcomes.show([action for action in self._actions if not action.is_cleared])
            self.refresh_bindings()

    # Actions. Each takes its row at the key press, since the list may change under a question.

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if len(self.screen_stack) > 1:  # the keys belong to a question
            return False
        if action == "clear":
            return bool(self._view.words) or self._has_outcome_to_clear()
        row = self.listing.selected
        if action in _RARE:
            return bool(row and _RARE[action](row))
        if action not in _APPLIES:
            return True
        return True if row and _APPLIES[action](row) else None

    def _hindrance(self, event: events.Event) -> str | None:
        """Why this key, after which a person goes on typing, does not apply to the selected row."""
        if isinstance(event, events.Key) and event.key in _BEFORE_TEXT:
            action, hindrance = _BEFORE_TEXT[event.key]
            if self.check_action(action, ()) is None:
                return hindrance
        return None

    @property
    def _row(self) -> Row:
        assert self.listing.selected  # or `check_action` would have turned the action away
        return self.listing.selected

    def action_top(self) -> None:
        self.listing.move_cursor(row=0)

    def _has_outcome_to_clear(self) -> bool:
        return any(each.ended.is_set() and not each.is_cleared for each in self._actions)

    def _change_view(self, view: View) -> None:
        self._view = view
        self._redraw()
        self.refresh_bindings()

    async def action_filter(self) -> None:
        question = FilterQuestion(self._view.words)

        def decide(confirmed: bool | None) -> None:
            if confirmed:
                self._change_view(self._view._replace(words=question.line.value.strip()))

        await self.push_screen(question, decide)

    def action_older(self) -> None:
        self._change_view(self._view._replace(shows_all=not self._view.shows_all))

    def action_unfold(self) -> None:
        row = self._row
        job = row._replace(kind="job", ref=row.job or "").key
        self._unfolded ^= {job}
        self.listing.move_cursor(row=[each.key for each in self.listing.shown].index(job))
        self._redraw()

    def action_sleep(self) -> None:
        self._act(self._row, "sleep of", actions.sleep)

    def action_wake(self) -> None:
        self._act(self._row, "waking", actions.restore)

    def action_restore(self) -> None:
        self._act(self._row, "restoring", actions.restore)

    def action_clear(self) -> None:
        if not self._has_outcome_to_clear():
            self._change_view(self._view._replace(words=""))
        for action in self._actions:
            action.is_cleared = action.ended.is_set()
        self._show_outcomes()

    def action_attach(self) -> None:
        row, cause = self._row, ""
        try:
            with self.suspend():
                try:
                    self._clients[row.host].call(Attach(row.launch or row.ref))
                except Exception as error:  # or the dashboard would not come back
                    cause = explained(error)
        except SuspendNotSupported:
            cause = f"use {hint('attach', row.ref)} in another terminal."
        if cause:
            subject = f"attaching to {row.title}"
            action = Action(row, subject, ActionResult("failed", f"Failed: {subject}: {cause}"))
            action.ended.set()
            self._announce(action)

    async def action_send(self) -> None:
        row = self._row
        last = next(iter(self._messages_to(row)), None)
        draft = last.message if last and last.outcome.state == "failed" else ""
        question = MessageQuestion(row, draft, self._typed)

        def decide(confirmed: bool | None) -> None:
            message = question.line.value
            if message.strip():
                self._typed = [*(each for each in self._typed if each != message), message]
            if confirmed:
                self._send(row, message)

        await self.push_screen(question, decide)

    def _send(self, row: Row, message: str) -> None:
        earlier = self._messages_to(row)
        for action in earlier:
            if (action.message, action.outcome.state) == (message, "failed"):
                self._actions.remove(action)  # this is its next try

        def send(client: Client, row: Row, cancel: threading.Event) -> ActionResult:
            for action in earlier:  # so that messages arrive in the order they were typed
                action.ended.wait()
            return actions.send(message, client, row, cancel)

        waiting = f"Waiting until {row.title} can take the message. Quitting withdraws it."
        self._start(
            Action(row, f"message to {row.title}", ActionResult("waiting", waiting), message), send
        )

    def _messages_to(self, row: Row) -> list[Action]:
        return [each for each in self._actions if each.message and each.row.key == row.key]

    async def action_answer(self) -> None:
        self.on_data_table_row_highlighted()  # the selection may have only just moved
        row = self._row._replace(dialog=self._detail.output)
        box = AnswerBox(row)

        def decide(confirmed: bool | None) -> None:
            if confirmed and box.mode == "keys":
                self._act(row, "answering", partial(actions.press, box.line.value.split()))
            elif confirmed:
                typed = box.line.value if box.mode == "text" else None
                self._act(row, "answering", partial(actions.answer, box.choice, typed))

        await self.push_screen(box, decide)

    async def action_retry(self) -> None:
        row = self._row
        retry = partial(self._act, row, "retrying" if row.job else "resuming", actions.retry)
        if row.job is None or row.needs_person:
            retry()
        else:
            await self._confirm(f"Run job {row.job} again?", retry)

    async def action_diff(self) -> None:
        row, view = self._row, DiffView()

        def read() -> None:
            self.call_later(view.show, *preview.diff(self._clients[row.host], row, self._leaving))

        async def decide(merges: bool | None) -> None:
            if merges:
                await self._merge(row)

        await self.push_screen(view, decide)
        in_thread(read)

    async def action_merge(self) -> None:
        await self._merge(self._row)

    async def _merge(self, row: Row) -> None:
        """The question opens at once, and names the target as soon as the host has."""
        asked, target = f"Merge {row.branch or row.title} into", None
        question = Confirmation(f"{asked} its `merge` target, or the branch that it started from?")

        def name(found: str) -> None:
            nonlocal target
            question.reword(f"{asked} {(target := found)}?")

        def look_up() -> None:
            with contextlib.suppress(MuxcoreError):  # the merge then says what is wrong
                if found := self._clients[row.host].call(Diff(row.ref, stat=True)).target:
                    self.call_later(name, found)

        def decide(agreed: bool | None) -> None:
            if agreed:
                self._act(row, "merging", partial(actions.merge, target))

        await self.push_screen(question, decide)
        in_thread(look_up)

    async def action_abort(self) -> None:
        row = self._row
        abort = partial(self._act, row, "aborting", actions.abort)
        await self._confirm(f"Abort {row.kind} {row.title}?", abort)

    async def _confirm(self, question: str, then: Callable[[], None]) -> None:
        await self.push_screen(Confirmation(question), lambda agreed: then() if agreed else None)

    def _act(self, row: Row, doing: str, work: _Work) -> None:
        subject = f"{doing} {row.title}"
        self._start(Action(row, subject, ActionResult("waiting", f"Under way: {subject}")), work)

    def _start(self, action: Action, work: _Work) -> None:
        def perform() -> None:
            client = self._clients[action.row.host]
            action.perform(partial(work, client, action.row, self._leaving), self._leaving)
            self.call_later(self._announce, action)

        for earlier in self._actions:  # a success has been read by now, and the rest wait for Esc
            earlier.is_cleared |= earlier.outcome.state == "done"
        self._announce(action)
        in_thread(perform)

    def _announce(self, action: Action) -> None:
        self._actions = [action, *(each for each in self._actions if each is not action)]
        action.is_cleared = False
        self._show_outcomes()


def _row_of_host(snapshot: Snapshot) -> Row | None:
    host, is_down = snapshot.host, snapshot.state == "down"
    if not (is_down or (host and snapshot.state == "connecting")):
        return None
    stale = ["Its other rows show what was last known."] if snapshot.statuses else []
    row = Row("host", host, "", host or "this machine", snapshot.state, snapshot.error)
    return row._replace(is_live=True, needs_person=is_down, notes=tuple(stale))


@cache
def _nowhere() -> TextIO:
    """It is never closed, since a plugin may have kept it."""
    return open(os.devnull, "w", encoding="utf-8", errors="replace")
