"""What state a launch is in, given what can be seen of it. Pure; `settling` does the looking."""

from typing import Literal, NamedTuple

from muxcore.journal.launches import LaunchState, StopReason
from muxcore.system.processes import ProcessId

Claim = Literal["open", "runner", "revoked", "missing"]


class Events(NamedTuple):
    """What the runner has written."""

    process: ProcessId | None = None
    started_at: float | None = None
    failure: str | None = None
    exit_code: int | None = None
    ended_at: float | None = None
    cut_off: bool = False  # it failed after a hang-up, or a SIGTERM to the runner


class Evidence(NamedTuple):
    claim: Claim
    events: Events = Events()
    runner_lives: bool = False
    command_lives: bool = False
    rebooted: bool = False
    stop_reason: StopReason | None = None
    stop_asked_at: float | None = None


class Verdict(NamedTuple):
    state: LaunchState
    error: str | None = None


def judge(seen: Evidence) -> Verdict:
    events = seen.events
    if events.failure:
        return Verdict("failed", events.failure)
    if events.ended_at is not None:
        if seen.stop_asked_at is not None and seen.stop_asked_at <= events.ended_at:
            return _stopped(seen)
        if events.cut_off:
            return Verdict("lost", "its pane was closed or its runner terminated")
        return Verdict("exited")
    if seen.claim == "runner" and seen.runner_lives:
        return Verdict("pending" if events.started_at is None else "running")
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
    return Verdict("aborted", "it ran past its timeout" if seen.stop_reason == "timeout" else None)
