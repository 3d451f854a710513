"""Records of runs, their jobs and steps, and each attempt at a step."""

from typing import Literal, NamedTuple

from muxcore.model.transitions import JobState, RunState

Phase = Literal["command", "continue", "verify", "verified"]  # what the current step needs next
Kind = Literal["command", "continue", "follow_up", "verify"]
Outcome = Literal["succeeded", "failed", "lost", "withdrawn", "aborted"]


class RunRecord(NamedTuple):
    id: str
    plan: str
    state: RunState  # "running" holds only while the driver's lock is held
    backend: str
    backend_asked: bool
    generation: int
    owner: int  # the last driver's pid, for people to read
    created_at: float
    ended_at: float | None = None
    parallel: int = 1

    @property
    def ref(self) -> str:
        return self.id


class JobRecord(NamedTuple):
    run: str
    name: str
    position: int
    needs: str  # names, one to a line
    state: JobState = "not_started"
    steps_done: int = 0
    phase: Phase = "command"
    in_flight: int | None = None  # an attempt's number
    failures: int = 0  # of the current step
    losses: int = 0  # of the current step, under a live driver
    transcript_mark: str | None = None  # where it ended before the last command or follow-up
    reason: str | None = None
    action: str | None = None

    @property
    def ref(self) -> str:
        return f"{self.run}:{self.name}"

    @property
    def has_work(self) -> bool:
        return self.state in ("not_started", "running", "interrupted")


class StepRecord(NamedTuple):
    """Enough of a step to notice an edit and to accept a message. Its job's definition has all."""

    run: str
    job: str
    position: int
    name: str
    digest: str
    interactive: bool
    continues: bool


class AttemptRecord(NamedTuple):
    number: int | None  # given by the journal
    run: str
    job: str
    step: str
    kind: Kind
    launch: str
    generation: int
    owner: int
    message: str | None = None  # the one passed as its last argument
    outcome: Outcome | None = None  # None while in flight
