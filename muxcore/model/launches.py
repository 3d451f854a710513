"""What state a launch is in, given what can be seen of it."""

from typing import Literal, NamedTuple

from muxcore.model.records import StopReason
from muxcore.model.transitions import LaunchState

_WHY_STOPPED: dict[str | None, str] = {
    "timeout": "it ran past its timeout",
    "answered": "its turn was done",
    "unanswered": "its turn ended in an error",
    "limit": "it met a usage limit",
    "budget": "its budget was spent",
    "background": "its background commands did not end",
    "strayed": "it did not go on in its conversation, so it was ended",
    "unasked": "it went to work with no prompt, so it was ended",
}
Claim = Literal["open", "runner", "revoked", "missing"]


class Notes(NamedTuple):
    """What the runner has written."""

    process: str | None = None  # the command's ProcessId
    started_at: float | None = None
    failure: str | None = None
    exit_code: int | None = None
    ended_at: float | None = None
    signal: int | None = None  # the one that ended the command
    cut_off: bool = False  # it failed after a hang-up, or a SIGTERM to the runner
    hung_up: bool = False  # it exited with 0 after one of those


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
    # The claim is not synced, so after a reboot its absence proves nothing.
    if seen.rebooted and seen.stop_reason != "sleep":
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
    if seen.stop_reason == "sleep":
        return Verdict("asleep")
    return Verdict("aborted", _WHY_STOPPED.get(seen.stop_reason))
