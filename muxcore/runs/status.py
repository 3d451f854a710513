"""A run as users see it: the queue summary, read from the journal."""

from dataclasses import dataclass

from muxcore.journal import Journal, launches, messages, runs
from muxcore.journal.launches import LaunchRecord, LaunchState
from muxcore.journal.messages import MessageKind, MessageState
from muxcore.journal.runs import AttemptRecord, JobRecord, JobState, Kind, RunRecord, RunState
from muxcore.launches.observing import settle
from muxcore.launches.status import status_of
from muxcore.runs import recovery
from muxcore.runs.ownership import Seat


@dataclass(frozen=True)
class AttemptStatus:
    step: str
    kind: Kind
    launch: str
    generation: int
    owner: int
    state: LaunchState | None = None
    pane: str | None = None
    exit_code: int | None = None
    started_at: float | None = None
    ended_at: float | None = None


@dataclass(frozen=True)
class MessageStatus:
    id: str
    state: MessageState
    kind: MessageKind


@dataclass(frozen=True)
class JobStatus:
    name: str
    state: JobState
    step: str | None  # the one it is at
    reason: str | None
    action: str | None
    attempts: tuple[AttemptStatus, ...]
    messages: tuple[MessageStatus, ...]


@dataclass(frozen=True)
class RunStatus:
    id: str
    plan: str
    state: RunState
    backend: str
    generation: int
    owner: int | None  # the live driver's pid
    created_at: float
    ended_at: float | None
    jobs: tuple[JobStatus, ...]


def run_status(journal: Journal, run: RunRecord) -> RunStatus:
    of_run = "WHERE id IN (SELECT launch FROM attempts WHERE run = ?)"
    for record in launches.select(journal, f"{of_run} AND ended_at IS NULL", run.id):
        settle(journal, record.id)
    seat = Seat(journal.root, run.plan)
    driven = seat.is_taken()  # on both sides of the reading, as a driver may be coming or going
    with journal.snapshot():
        run = runs.find_run(journal, run.id) or run
        driven = run.state == "running" and (driven or seat.is_taken())
        state = "interrupted" if run.state == "running" and not driven else run.state
        records = {record.id: record for record in launches.select(journal, of_run, run.id)}
        jobs = [_seen(job, driven) for job in runs.jobs(journal, run.id)]
        states = {job.name: job.state for job in jobs}
        shown = tuple(_job_status(journal, job, states, state, records) for job in jobs)
    owner = run.owner if driven else None
    return RunStatus(
        run.id,
        run.plan,
        state,
        run.backend,
        run.generation,
        owner,
        run.created_at,
        run.ended_at,
        shown,
    )


def _seen(job: JobRecord, driven: bool) -> JobRecord:
    if job.state in ("running", "interrupted") and not driven:
        reason = "its driver drained or died"
        return job._replace(state="interrupted", reason=reason, action=recovery.resume_advice(job))
    return job


def _job_status(
    journal: Journal,
    job: JobRecord,
    states: dict[str, JobState],
    run_state: RunState,
    records: dict[str, LaunchRecord],
) -> JobStatus:
    reason, action = job.reason, job.action
    if job.state == "not_started":
        reason, action = recovery.why_not_started(job, states, run_state)
    step = runs.current_step(journal, job)
    tried = tuple(
        _attempt_status(journal, a, records.get(a.launch)) for a in runs.attempts(journal, job)
    )
    mail = tuple(MessageStatus(*row) for row in messages.states(journal, job.ref))
    return JobStatus(job.name, job.state, step.name if step else None, reason, action, tried, mail)


def _attempt_status(
    journal: Journal, attempt: AttemptRecord, record: LaunchRecord | None
) -> AttemptStatus:
    dispatch = (attempt.step, attempt.kind, attempt.launch, attempt.generation, attempt.owner)
    if record is None:
        return AttemptStatus(*dispatch)
    seen = status_of(journal, record)
    return AttemptStatus(
        *dispatch, seen.state, seen.pane, seen.exit_code, seen.started_at, seen.ended_at
    )
