"""A launch's record, and what state it is in, given what can be seen of it."""

from typing import Literal, NamedTuple

from muxcore.agent_protocol import Activity
from muxcore.model.transitions import LaunchState

NO_AGENT = "none"  # the caller has said that the command is not to be treated as an agent

# A driver ends an interactive agent once its turn is over, with an answer or without.
StopReason = Literal["abort", "timeout", "answered", "unanswered"]
_WHY_STOPPED: dict[str | None, str] = {
    "timeout": "it ran past its timeout",
    "answered": "its turn was done",
    "unanswered": "its turn ended in an error",
}
Claim = Literal["open", "runner", "revoked", "missing"]


class LaunchRecord(NamedTuple):
    id: str
    name: str | None
    state: LaunchState
    backend: str
    command: str  # for display, shortened
    cwd: str
    boot: str
    created_at: float
    deadline: float  # on the kernel's steady clock; past this, anyone may revoke
    close_on_success: bool = False
    pane: str | None = None  # a Pane, as JSON
    pane_closed: bool = False
    sends: int = 0
    process: str | None = None  # the command's ProcessId
    stop_reason: StopReason | None = None
    stop_asked_at: float | None = None
    exit_code: int | None = None
    error: str | None = None
    started_at: float | None = None
    ended_at: float | None = None
    agent: str | None = None  # its plugin's name; NO_AGENT; or None while none is recognised
    activity: Activity | None = None
    dialog: str | None = None
    transcript: str | None = None  # the agent's, as last seen
    prompt_pending: bool = False  # its command holds a prompt that the agent is yet to take
    parent: str | None = None
    key: str | None = None  # for display; `journal/requests.py` is what recognises a repeat

    @property
    def ref(self) -> str:
        return self.id

    @property
    def is_live(self) -> bool:
        return self.state in ("pending", "running")

    @property
    def succeeded(self) -> bool:
        return self.state == "exited" and self.exit_code == 0


class Notes(NamedTuple):
    """What the runner has written."""

    process: str | None = None  # the command's ProcessId
    started_at: float | None = None
    failure: str | None = None
    exit_code: int | None = None
    ended_at: float | None = None
    cut_off: bool = False  # it failed after a hang-up, or a SIGTERM to the runner


class Evidence(NamedTuple):
    claim: Claim
    notes: Notes = Notes()
    runner_lives: bool = False
    command_lives: bool = False
    rebooted: bool = False
    stop_reason: StopReason | None = None


class Verdict(NamedTuple):
    state: LaunchState
    error: str | None = None


def judge(seen: Evidence) -> Verdict:
    notes = seen.notes
    if notes.failure:
        return Verdict("failed", notes.failure)
    if notes.ended_at is not None:
        if seen.stop_reason:  # a launch that has ended is never asked to stop
            return _stopped(seen)
        if notes.cut_off:
            return Verdict("lost", "its pane was closed or its runner terminated")
        return Verdict("exited")
    if seen.claim == "runner" and seen.runner_lives:
        return Verdict("pending" if notes.started_at is None else "running")
    if seen.command_lives:
        return Verdict("running")
    if seen.rebooted:  # the claim is not synced, so its absence proves nothing
        return Verdict("lost", "the machine rebooted")
    if seen.claim == "open":
        return Verdict("pending")
    if seen.stop_reason:
        return _stopped(seen)
    if seen.claim == "revoked":
        return Verdict("failed", "its launcher died or ran out of time before the shell ran it")
    if seen.claim == "missing":
        return Verdict("lost", "its directory was removed")
    return Verdict("lost", "it and its runner ended without an exit status")


def _stopped(seen: Evidence) -> Verdict:
    return Verdict("aborted", _WHY_STOPPED.get(seen.stop_reason))
