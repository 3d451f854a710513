"""Records of runs, their jobs and steps, and each attempt at a step."""

from typing import Literal, NamedTuple

from muxcore.model.transitions import JobState, RunState
from muxcore.protocol import Place

# What the current step needs next. "feedback" is to be told why its last try failed, and "ready"
# is a service that needs nothing.
Phase = Literal["command", "continue", "feedback", "verify", "verified", "ready"]
Kind = Literal["command", "continue", "follow_up", "verify"]
Outcome = Literal["succeeded", "failed", "lost", "withdrawn", "aborted"]

OUTLINE = "outline"  # the version of a job whose definition has been pruned


class RunRecord(NamedTuple):
    id: str
    plan: str  # its path, or a queue's name
    state: RunState  # "running" holds only while the driver's lock is held
    backend: str
    backend_asked: bool
    generation: int
    owner: int  # the last driver's pid, for people to read
    created_at: float
    ended_at: float | None = None
    parallel: int = 1
    notify: str | None = None  # an argv, as JSON
    place: Place | None = None
    session: str | None = None
    pruned: bool = False  # only its outline is left: its jobs, their steps and how far they got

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
    version: str | None = None  # its definition's digest; None if version 0.1 wrote it
    service_step: int | None = None  # its position
    failed_at: str | None = None  # a moment, from which its retry is delayed
    conversation: str | None = None  # the id that its agent was last started with
    transcript: str | None = None  # the one that the mark is in, if a plugin found it
    passed: str = ""  # names, with spaces between, of variables that come from its caller

    @property
    def ref(self) -> str:
        return f"{self.run}:{self.name}"

    @property
    def has_work(self) -> bool:
        return self.state in ("not_started", "running", "interrupted")

    @property
    def needed(self) -> list[str]:
        return self.needs.splitlines()

    @property
    def meets_needs(self) -> bool:
        return self.state == "done" or (self.state == "running" and self.phase == "ready")

    @property
    def is_serving(self) -> bool:
        return self.steps_done == self.service_step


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
    typed: bool = False  # its message is typed after the start, and is no argument
