"""How the dashboard and the web page word what came of an action. `title` names its subject."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from muxcore.errors import MuxcoreError, Unreachable
from muxcore.feed import explained
from muxcore.model.documents import Message, Report, RunStatus

SEND_TIMEOUT = "10m"


class ActionResult(NamedTuple):
    state: Literal["waiting", "done", "queued", "unknown", "failed", "withdrawn"]
    text: str


def of_error(error: Exception, subject: str) -> ActionResult:
    if isinstance(error, MuxcoreError) and not isinstance(error, Unreachable):
        return ActionResult("failed", f"Failed: {subject}: {error}")
    return ActionResult("unknown", f"Outcome unknown: {subject}: {explained(error)}")


def of_message(message: Message, title: str) -> ActionResult:
    if message.state == "delivered":
        return ActionResult("done", f"Message delivered: {title}")
    if message.state == "queued":
        fate = "It stays queued if you quit, and needs the run to have a driver."
        return ActionResult("queued", f"Message queued: {title}. {fate}")
    fate = "The program was not seen to read it. Look at the output before you send it again."
    return ActionResult("unknown", f"Outcome unknown: message to {title}. {fate}")


def of_merge(reports: Sequence[Report], title: str) -> ActionResult:
    [job] = (each.status.jobs[0] for each in reports if isinstance(each.status, RunStatus))
    if job.state in ("parked", "aborted"):
        return ActionResult("failed", f"Failed: merging {title}: {job.reason}")
    if job.state != "done":
        return ActionResult("queued", f"Merge queued: {title}. Its run needs a driver.")
    remark = f" ({job.reason})" if job.reason else ""
    if job.merged is None:
        return ActionResult("done", f"Nothing to merge: {title}{remark}")
    return ActionResult("done", f"Merged: {title} as {job.merged[:10]}{remark}")


def of_abort(report: Report, title: str) -> ActionResult:
    status = report.status
    jobs = status.jobs if report.kind == "job" and isinstance(status, RunStatus) else ()
    state = jobs[0].state if jobs else status.state
    if state != "aborted":
        return ActionResult("done", f"Not aborted: {title} is already {state.replace('_', ' ')}.")
    return ActionResult("done", f"Aborted: {title}")
