"""A run on a fleet, as Temporal's history holds it, and what requests do to it. No I/O.

Theory of operation
-------------------

A run is a workflow. It offers each job on a queue, and the worker that claims it answers with its
host's name and starts nothing. Only when that answer is in the history is the job sent to that
host's own task queue, where the worker drives it as a local run. Temporal may deliver that order
any number of times: the host's journal sees to it that each step runs once.

A worker drives a job only while the server confirms its heartbeats. It stops well before the job
can park, and only a parked job can be moved, so two hosts never start steps of one job at a time.

The history holds the whole run at its start, then each request and each changed job. The workflow
and its readers apply those with the same code, so `status` needs no worker.
"""

import dataclasses
import hashlib
import json
import re
import zlib
from typing import Any, Literal, NamedTuple, TypeVar

from muxcore.model import graph, wire
from muxcore.model.plans import JobDefinition, Plan
from muxcore.model.transitions import JobState, RunState

T = TypeVar("T")

# Each job in a history of version 0.1 has these keys, always at their defaults.
_FORMER_KEYS = ("key", "log", "backend", "place", "session")

WORKFLOW = "muxcore-run"
WORKFLOW_QUEUE = "muxcore-runs"  # every worker serves it, whatever its own queue
DEFAULT_QUEUE = "muxcore"
ENDED = "ended"  # the memo that tells a listing whether an open workflow's run is over
RUN_ID = re.compile(r"r([0-9a-f]{12})[0-9a-f]{6}")  # a hash of the plan's path, then a nonce

Ending = Literal["done", "parked", "aborted"]
Phase = Literal["waiting", "running", "stopping", "away", "done", "parked", "aborted"]


class Host(NamedTuple):
    name: str  # what `--host` calls the machine
    journal: str  # a random id, kept in the machine's state directory

    def task_queue(self, queue: str) -> str:
        """Includes the name, so that machines cloned from one disk image are told apart."""
        return f"muxcore-host-{_digest(json.dumps([self.name, self.journal, queue]))[:24]}"


class HostReply(NamedTuple):
    """A host, and the local run that it has for a job, if any."""

    host: Host
    run: str | None = None
    generation: int | None = None


class Job(NamedTuple):
    name: str
    queue: str
    needs: tuple[str, ...]
    phase: Phase = "waiting"
    host: Host | None = None
    first_step: str | None = None  # its host leaves out the steps before this one
    replaces: str | None = None  # a local run that an earlier stay on that host left behind
    retries: int = 0
    retry_asked: bool = False
    retry_at: int | None = None  # a generation of the local run, so that a retry is applied once
    retry_from: str | None = None
    seen: str | None = None  # the local run's status, as JSON
    reason: str | None = None  # shown in place of the reason in `seen`
    after: tuple[str, ...] = ()

    # The rest makes a job a `graph.Node`.

    @property
    def state(self) -> JobState:
        match self.phase:
            case "waiting":
                return "interrupted" if self.host else "not_started"
            case "stopping":
                return "running"
            case "away":
                return "parked"
        return self.phase

    @property
    def needed(self) -> tuple[str, ...]:
        return self.needs

    @property
    def awaited(self) -> tuple[str, ...]:
        return self.after

    @property
    def in_flight(self) -> bool:
        return self.phase in ("running", "stopping")

    @property
    def meets_needs(self) -> bool:
        return self.phase == "done"

    @property
    def is_serving(self) -> bool:
        return False  # a fleet refuses services


class Order(NamedTuple):
    """What a host needs in order to drive a job."""

    run: str
    job: Job
    plan: Plan  # without its jobs
    definition: str
    backend: str | None
    silence: float  # after so many seconds without a heartbeat, the order is void
    most_attempts: int  # how many of the job's newest attempts the host reports


class JobReport(NamedTuple):
    """What a host says of a job, in each heartbeat and when it has finished driving the job."""

    ending: Ending | None  # None if the host has started nothing, and gives the job back
    seen: str | None = None
    reason: str | None = None
    started: bool = True


class AbortSignal(NamedTuple):
    run: str
    job: str | None


class RetrySignal(NamedTuple):
    run: str
    job: str
    retries: int  # the count that the sender saw, so that two signals at once make one retry
    from_step: str | None
    anew: bool  # the job's host was never sent that step, so the job is offered again
    definition: str | None  # the job as the plan's file now has it, if it was edited


Signal = AbortSignal | RetrySignal


@dataclasses.dataclass
class Run:
    id: str
    plan: Plan  # without its jobs
    backend: str | None  # as asked for on the command line
    park_after: float
    created_at: float
    jobs: dict[str, Job]
    definitions: dict[str, str]  # as JSON, which only hosts need to read
    earlier: tuple[str, ...] = ()  # the runs that `--fresh` has replaced
    aborted: bool = False

    def startable(self) -> list[Job]:
        ready = [] if self.aborted else graph.startable(self.jobs.values())
        return [job for job in ready if not job.in_flight]

    def state(self) -> RunState:
        if any(job.in_flight for job in self.jobs.values()):
            return "running"
        ending = graph.ending(self.jobs.values(), aborted=self.aborted)
        return "running" if ending == "interrupted" else ending  # the workflow never leaves

    def hear(self, signal: Signal) -> None:
        if signal.run == self.id and isinstance(signal, AbortSignal):
            self._abort(signal)
        elif signal.run == self.id and isinstance(signal, RetrySignal):
            self._retry(signal)

    def cut_short(self, cause: str) -> None:
        """Abort the unfinished jobs, because the workflow was closed with Temporal's own tools."""
        before = dict(self.jobs)
        self.hear(AbortSignal(self.id, None))
        for name, job in self.jobs.items():
            if job.phase == "stopping" or job is not before[name]:
                reason = f"{cause}. Its worker stops any command as soon as it hears of that"
                self.jobs[name] = job._replace(phase="aborted", reason=reason)

    def has_heard(self, signal: Signal) -> bool:
        """True too if the signal would change nothing."""
        copy = dataclasses.replace(self, jobs={**self.jobs}, definitions={**self.definitions})
        copy.hear(signal)
        return copy == self

    def _abort(self, signal: AbortSignal) -> None:
        if self.state() == "done":
            return
        self.aborted |= signal.job is None
        for job in list(self.jobs.values()):
            named = job.state != "not_started" if signal.job is None else job.name == signal.job
            if named and job.phase not in ("done", "aborted", "stopping"):
                self.jobs[job.name] = _aborted(job)

    def _retry(self, signal: RetrySignal) -> None:
        job = self.jobs.get(signal.job)
        if not job or job.retries != signal.retries or not graph.may_retry(job):
            return
        self.aborted = False
        self.definitions[job.name] = signal.definition or self.definitions[job.name]
        job = job._replace(retries=job.retries + 1, retry_from=signal.from_step, retry_at=None)
        if job.host is None or job.phase == "away" or signal.anew:
            self.jobs[job.name] = unbound(job, signal.from_step)
        else:
            self.jobs[job.name] = job._replace(phase="waiting", retry_asked=True, reason=None)


def unbound(job: Job, first_step: str | None) -> Job:
    """The job without its host, so that any host may claim it."""
    anew = Job(job.name, job.queue, job.needs, after=job.after)
    return anew._replace(first_step=first_step, retries=job.retries)


def unconfirmed(job: Job, cause: str = "its host was away") -> Job:
    """Aborted, although its host has not said that its command has stopped."""
    reason = f"it was aborted while {cause}. Its worker stops it as soon as it hears of that"
    return job._replace(phase="aborted", reason=reason)


def _aborted(job: Job) -> Job:
    if job.phase == "running":
        return job._replace(phase="stopping")
    if job.phase == "away":
        return unconfirmed(job)
    return job._replace(phase="aborted", reason="it was aborted on request")


def workflow_id(run_or_path: str) -> str:
    """A plan's runs share one id, so that Temporal lets only one of them be open."""
    found = RUN_ID.fullmatch(run_or_path)
    return f"muxcore-{found[1] if found else _digest(run_or_path)[:12]}"


def drive_id(job: str) -> str:
    """The id of the activity that drives a job."""
    return f"drive-{_digest(job)[:24]}"


def to_json(value: object) -> str:
    return json.dumps(wire.to_plain(value), separators=(",", ":"))


def from_json(kind: type[T], text: str | bytes) -> T:
    value: T = wire.from_plain(kind, json.loads(text))
    return value


def is_understood(definition: str) -> bool:
    """False if a newer muxcore wrote it, with a key that this one would drop."""

    def is_kept(given: Any, kept: Any) -> bool:
        if isinstance(given, dict) and isinstance(kept, dict):
            return all(key in kept and is_kept(item, kept[key]) for key, item in given.items())
        if isinstance(given, list) and isinstance(kept, list):
            return all(map(is_kept, given, kept))
        return bool(given == kept)

    given = {key: item for key, item in json.loads(definition).items() if key not in _FORMER_KEYS}
    return is_kept(given, wire.to_plain(from_json(JobDefinition, definition)))


def pack(value: Any) -> bytes:
    """Compressed, because a large plan is repetitive and Temporal's payloads are small."""
    return zlib.compress(to_json(value).encode())


def unpack(kind: type[T], data: bytes) -> T:
    return from_json(kind, zlib.decompress(data))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()
