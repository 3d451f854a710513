"""Records of runs, their jobs and steps, and each attempt at a step."""

from typing import Literal, NamedTuple, get_args

from muxcore.journal.database import Journal

RunState = Literal["running", "interrupted", "done", "parked", "aborted"]
JobState = Literal["not_started", "running", "interrupted", "done", "parked", "aborted"]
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
    transcript_mark: str | None = (
        None  # the transcript's last entry before the command or follow-up
    )
    reason: str | None = None
    action: str | None = None

    @property
    def ref(self) -> str:
        return f"{self.run}:{self.name}"

    @property
    def has_work(self) -> bool:
        return self.state in ("not_started", "running", "interrupted")


class StepRecord(NamedTuple):
    """Enough of a step to notice an edit and to accept a message. The plan file has the rest."""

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


def select_runs(journal: Journal, clause: str, *values: object) -> list[RunRecord]:
    sql = f"SELECT {', '.join(RunRecord._fields)} FROM runs {clause}"
    found = [RunRecord(*row) for row in journal.query(sql, *values)]
    for run in found:
        if run.state not in get_args(RunState):
            raise journal.corrupt(f"run {run.id} has the state {run.state!r}")
    return found


def find_run(journal: Journal, run_id: str) -> RunRecord | None:
    return next(iter(select_runs(journal, "WHERE id = ?", run_id)), None)


def newest_of_plan(journal: Journal, plan: str) -> RunRecord | None:
    clause = "WHERE plan = ? ORDER BY number DESC LIMIT 1"
    return next(iter(select_runs(journal, clause, plan)), None)


def unfinished_and_recent(journal: Journal, most: int) -> list[RunRecord]:
    """Oldest first. A negative `most` means all."""
    clause = """WHERE state NOT IN ('done', 'aborted')
        OR number IN (SELECT number FROM runs ORDER BY number DESC LIMIT ?) ORDER BY number"""
    return select_runs(journal, clause, most)


def jobs(journal: Journal, run_id: str) -> list[JobRecord]:
    sql = f"SELECT {', '.join(JobRecord._fields)} FROM jobs WHERE run = ? ORDER BY position"
    return [JobRecord(*row) for row in journal.query(sql, run_id)]


def find_job(journal: Journal, run_id: str, name: str) -> JobRecord | None:
    sql = f"SELECT {', '.join(JobRecord._fields)} FROM jobs WHERE run = ? AND name = ?"
    return next((JobRecord(*row) for row in journal.query(sql, run_id, name)), None)


def save_job(journal: Journal, job: JobRecord) -> None:
    if not journal.update("jobs", job._asdict(), run=job.run, name=job.name):
        journal.insert("jobs", job._asdict())


def steps(journal: Journal, job: JobRecord) -> list[StepRecord]:
    sql = f"SELECT {', '.join(StepRecord._fields)} FROM steps WHERE run = ? AND job = ?"
    return [
        StepRecord(*row) for row in journal.query(f"{sql} ORDER BY position", job.run, job.name)
    ]


def current_step(journal: Journal, job: JobRecord) -> StepRecord | None:
    sql = f"SELECT {', '.join(StepRecord._fields)} FROM steps WHERE run = ? AND job = ?"
    rows = journal.query(f"{sql} AND position = ?", job.run, job.name, job.steps_done)
    return StepRecord(*rows[0]) if rows else None


def select_attempts(journal: Journal, clause: str, *values: object) -> list[AttemptRecord]:
    sql = f"SELECT {', '.join(AttemptRecord._fields)} FROM attempts {clause}"
    return [AttemptRecord(*row) for row in journal.query(sql, *values)]


def attempts(journal: Journal, job: JobRecord) -> list[AttemptRecord]:
    return select_attempts(journal, "WHERE run = ? AND job = ? ORDER BY number", job.run, job.name)


def step_has_started(journal: Journal, job: JobRecord) -> bool:
    """Whether any launch of the current step may have run."""
    step = current_step(journal, job)
    clause = """WHERE run = ? AND job = ? AND step = ?
        AND (SELECT state FROM launches WHERE id = launch) != 'failed' LIMIT 1"""
    return bool(step and select_attempts(journal, clause, job.run, job.name, step.name))


def in_flight(journal: Journal, job: JobRecord) -> AttemptRecord | None:
    return next(iter(select_attempts(journal, "WHERE number = ?", job.in_flight)), None)


def forget(journal: Journal, run_id: str) -> None:
    journal.query("DELETE FROM messages WHERE recipient GLOB ?", f"{run_id}:*")
    for table in ("attempts", "steps", "jobs"):
        journal.query(f"DELETE FROM {table} WHERE run = ?", run_id)
    journal.query("DELETE FROM runs WHERE id = ?", run_id)
