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

from muxcore.model import wire
from muxcore.model.plans import JobDefinition, Plan
from muxcore.model.transitions import RunState

T = TypeVar("T")

# A history cannot be migrated, and those of 0.1 have these in each job. No plan could set them.
_FORMER_KEYS = ("key", "log", "backend", "place", "session")

WORKFLOW = "muxcore-run"
WORKFLOW_QUEUE = "muxcore-runs"  # every worker serves it, whatever its own queue
DEFAULT_QUEUE = "muxcore"
ENDED = "ended"  # the memo that tells a listing whether an open workflow's run is over
RUN_ID = re.compile(r"r([0-9a-f]{12})[0-9a-f]{6}")  # a hash of the plan's path, then a nonce

Ending = Literal["done", "parked", "aborted"]
Phase = Literal["waiting", "running", "stopping", "away", "done", "parked", "aborted"]


class Host(NamedTuple):
    name: str  # for `--host`
    journal: str  # random, and kept in its state directory

    def task_queue(self, queue: str) -> str:
        """With its name in it, so that machines cloned from one disk image are told apart."""
        return f"muxcore-host-{_digest(json.dumps([self.name, self.journal, queue]))[:24]}"


class Answer(NamedTuple):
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
    reason: str | None = None  # if it is not the host's own


class Order(NamedTuple):
    """What a host needs in order to drive a job."""

    run: str
    job: Job
    plan: Plan  # without its jobs
    definition: str
    backend: str | None
    silence: float  # after so many seconds without a heartbeat, the order is void
    most_attempts: int  # to report


class Outcome(NamedTuple):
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
    retries: int  # as its sender saw them, so that two at once count as one
    from_step: str | None
    anew: bool  # its host lacks that step
    definition: str | None  # if the plan's file has another by now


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
        """Those that have a host come first, as they may have a step in flight."""
        done = {job.name for job in self.jobs.values() if job.phase == "done"}
        waiting = (job for job in self.jobs.values() if job.phase == "waiting")
        ready = (job for job in waiting if not self.aborted and done.issuperset(job.needs))
        return sorted(ready, key=lambda job: job.host is None)

    def state(self) -> RunState:
        phases = {job.phase for job in self.jobs.values()}
        if phases & {"running", "stopping"} or self.startable():
            return "running"
        if phases & {"parked", "away"}:
            return "parked"
        return "done" if phases == {"done"} else "aborted"

    def hear(self, signal: Signal) -> None:
        if signal.run == self.id and isinstance(signal, AbortSignal):
            self._abort(signal)
        elif signal.run == self.id and isinstance(signal, RetrySignal):
            self._retry(signal)

    def cut_short(self, cause: str) -> None:
        """Its workflow was closed from outside, which aborts whatever was unfinished."""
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
            begun = job.host is not None or job.phase != "waiting"
            named = begun if signal.job is None else job.name == signal.job
            if named and job.phase not in ("done", "aborted", "stopping"):
                self.jobs[job.name] = _aborted(job)

    def _retry(self, signal: RetrySignal) -> None:
        job = self.jobs.get(signal.job)
        if not job or job.retries != signal.retries:
            return
        if job.phase not in ("parked", "away", "aborted", "done"):
            return
        self.aborted = False
        self.definitions[job.name] = signal.definition or self.definitions[job.name]
        job = job._replace(retries=job.retries + 1, retry_from=signal.from_step, retry_at=None)
        if job.host is None or job.phase == "away" or signal.anew:
            self.jobs[job.name] = unbound(job, signal.from_step)
        else:
            self.jobs[job.name] = job._replace(phase="waiting", retry_asked=True, reason=None)


def unbound(job: Job, first_step: str | None) -> Job:
    """Free for any host to claim."""
    return Job(job.name, job.queue, job.needs, first_step=first_step, retries=job.retries)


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
