"""What the dashboard's keys ask of a host, and how each outcome is worded."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from muxcore.client import Client
from muxcore.errors import MuxcoreError, TimedOut, Unreachable
from muxcore.model.documents import RunStatus
from muxcore.verbs.abort import Abort
from muxcore.verbs.answer import AnswerDialog
from muxcore.verbs.keys import Keys
from muxcore.verbs.merge import Merge
from muxcore.verbs.resume import Resume
from muxcore.verbs.retry import Retry
from muxcore.verbs.send import Send
from muxcore.watch.feed import explained
from muxcore.watch.rows import Row

_SEND_TIMEOUT = "10m"


class ActionResult(NamedTuple):
    state: Literal["waiting", "done", "queued", "unknown", "failed", "withdrawn"]
    text: str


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
            elif isinstance(error, MuxcoreError) and not isinstance(error, Unreachable):
                self.outcome = ActionResult("failed", f"Failed: {self.subject}: {error}")
            else:  # it may have taken effect
                text = f"Outcome unknown: {self.subject}: {explained(error)}"
                self.outcome = ActionResult("unknown", text)
        finally:
            self.ended.set()


def send(message: str, client: Client, row: Row, cancel: threading.Event) -> ActionResult:
    state = client.call(Send(row.ref, message, timeout=_SEND_TIMEOUT), cancel=cancel).state
    if state == "delivered":
        return ActionResult("done", f"Message delivered: {row.title}")
    if state == "queued":
        fate = "It stays queued if you quit, and needs the run to have a driver."
        return ActionResult("queued", f"Message queued: {row.title}. {fate}")
    fate = "The program was not seen to read it. Look at the output before you send it again."
    return ActionResult("unknown", f"Outcome unknown: message to {row.title}. {fate}")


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


def merge(client: Client, row: Row, cancel: threading.Event) -> ActionResult:
    try:
        reports = client.call(Merge((row.ref,)), cancel=cancel)
    except TimedOut:
        return ActionResult("unknown", f"Outcome unknown: merging {row.title} may be going on.")
    [job] = (each.status.jobs[0] for each in reports if isinstance(each.status, RunStatus))
    if job.state in ("parked", "aborted"):
        return ActionResult("failed", f"Failed: merging {row.title}: {job.reason}")
    if job.state != "done":
        return ActionResult("queued", f"Merge queued: {row.title}. Its run needs a driver.")
    remark = f" ({job.reason})" if job.reason else ""
    if job.merged is None:
        return ActionResult("done", f"Nothing to merge: {row.title}{remark}")
    return ActionResult("done", f"Merged: {row.title} as {job.merged[:10]}{remark}")


def abort(client: Client, row: Row, cancel: threading.Event) -> ActionResult:
    [report] = client.call(Abort((row.ref,)), cancel=cancel)
    if row.kind == "launch" and report.status.state != "aborted":
        return ActionResult("done", f"Not aborted: {row.title} is already {report.status.state}.")
    return ActionResult("done", f"Aborted: {row.title}")
