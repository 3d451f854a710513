"""What the dashboard's keys ask of a host."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from muxcore import outcomes
from muxcore.client import Client
from muxcore.errors import TimedOut
from muxcore.model.rows import Row
from muxcore.outcomes import SEND_TIMEOUT, ActionResult
from muxcore.verbs.abort import Abort
from muxcore.verbs.answer import AnswerDialog
from muxcore.verbs.keys import Keys
from muxcore.verbs.merge import Merge
from muxcore.verbs.restore import Restore
from muxcore.verbs.resume import Resume
from muxcore.verbs.retry import Retry
from muxcore.verbs.send import Send
from muxcore.verbs.sleep import Sleep


@dataclass(eq=False)
class Action:
    """One thing that a person asked for. Its thread replaces `outcome` when it has ended."""

    row: Row
    subject: str  # worded to follow "Failed:"
    outcome: ActionResult
    message: str = ""  # what the person typed, if this sends a message
    is_cleared: bool = False  # from the screen
    ended: threading.Event = field(default_factory=threading.Event)

    def perform(self, work: Callable[[], ActionResult], leaving: threading.Event) -> None:
        try:
            self.outcome = work()
        except Exception as error:
            if isinstance(error, TimedOut) and self.message and leaving.is_set():
                self.outcome = ActionResult("withdrawn", f"Withdrawn: {self.subject}.")
            else:
                self.outcome = outcomes.of_error(error, self.subject)
        finally:
            self.ended.set()


def send(message: str, client: Client, row: Row, cancel: threading.Event) -> ActionResult:
    sent = client.call(Send(row.ref, message, timeout=SEND_TIMEOUT), cancel=cancel)
    return outcomes.of_message(sent, row.title)


def answer(
    choice: str | None, text: str | None, client: Client, row: Row, cancel: threading.Event
) -> ActionResult:
    request = AnswerDialog(row.launch or row.ref, choice, dialog=row.dialog_id, text=text)
    return ActionResult(
        "done", f"Answered {row.title}: {client.call(request, cancel=cancel).label}"
    )


def press(keys: Sequence[str], client: Client, row: Row, cancel: threading.Event) -> ActionResult:
    # `expect` keeps the keys from any dialog but the one that was shown.
    client.call(Keys(row.launch or row.ref, tuple(keys), expect=row.dialog), cancel=cancel)
    return ActionResult("done", f"Keys pressed in {row.title}: {' '.join(keys)}")


def retry(client: Client, row: Row, cancel: threading.Event) -> ActionResult:
    if row.job is None:
        client.call(Resume(row.ref, detach=True), cancel=cancel)
        return ActionResult("done", f"Resumed: {row.title}")
    client.call(Retry(row.job), cancel=cancel)
    return ActionResult("done", f"Retrying: {row.title}")


def merge(into: str | None, client: Client, row: Row, cancel: threading.Event) -> ActionResult:
    try:
        reports = client.call(Merge((row.ref,), into=into), cancel=cancel)
    except TimedOut:
        return ActionResult("unknown", f"Outcome unknown: merging {row.title} may be going on.")
    return outcomes.of_merge(reports, row.title)


def abort(client: Client, row: Row, cancel: threading.Event) -> ActionResult:
    [report] = client.call(Abort((row.ref,)), cancel=cancel)
    return outcomes.of_abort(report, row.title)


def sleep(client: Client, row: Row, cancel: threading.Event) -> ActionResult:
    client.call(Sleep((row.ref,)), cancel=cancel)
    return ActionResult("done", f"Asleep: {row.title}")


def restore(client: Client, row: Row, cancel: threading.Event) -> ActionResult:
    client.call(Restore((row.ref,)), cancel=cancel)
    return ActionResult("done", f"Back in its conversation: {row.title}")
