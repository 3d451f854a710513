"""The rules that relate a run's jobs to each other, on one machine and on a fleet alike.

A fleet's workflow replays these decisions from its history. They must depend on their arguments
alone, and a change to `startable` or `ending` must still replay the histories of earlier releases.
"""

from collections.abc import Collection, Container, Mapping
from typing import Protocol, TypeVar

from muxcore.errors import BadInput, Refused
from muxcore.model.transitions import JobState, RunState

_WITH_WORK = ("not_started", "running", "interrupted")


class Node(Protocol):
    """What the rules need to know of a job."""

    @property
    def name(self) -> str: ...
    @property
    def state(self) -> JobState: ...
    @property
    def needed(self) -> Collection[str]: ...
    @property
    def awaited(self) -> Collection[str]: ...  # the jobs in its `after`
    @property
    def in_flight(self) -> int | None: ...
    @property
    def meets_needs(self) -> bool: ...
    @property
    def is_serving(self) -> bool: ...


N = TypeVar("N", bound=Node)


def startable(jobs: Collection[N], done: Container[str] = ()) -> list[N]:
    """The jobs that may be driven now: those that have begun first, then in the order given.

    `done` names finished jobs that the caller has left out of `jobs`.
    """
    met = {job.name for job in jobs if job.meets_needs}
    by_name = {job.name: job for job in jobs}

    def is_free(job: Node) -> bool:
        needs_are_met = all(need in met or need in done for need in job.needed)
        return needs_are_met and all(has_ended(name, by_name) for name in job.awaited)

    ready = [job for job in jobs if job.state in _WITH_WORK and (job.in_flight or is_free(job))]
    return sorted(ready, key=lambda job: (not job.in_flight, job.state == "not_started"))


def has_ended(name: str, jobs: Mapping[str, Node]) -> bool:
    """Whether that job meets an `after`: nothing more will come of it until a person steps in.

    A job that can never start has ended once the jobs before it have. So those come first too.
    """
    waiting, seen = [name], {name}
    while waiting:
        if (job := jobs.get(waiting.pop())) is None or job.meets_needs:
            continue
        if job.state in _WITH_WORK and (job.in_flight or not _unmet_needs(job, jobs)):
            return False
        waiting += (earlier := {*job.needed, *job.awaited} - seen)
        seen |= earlier
    return True


def earlier_than(job: Node, jobs: Mapping[str, Node]) -> set[str]:
    """The jobs that are sure to come before this job."""
    waiting, found = [job], set[str]()
    while waiting:
        job = waiting.pop()
        found |= (earlier := {*job.needed, *job.awaited} - found)
        waiting += (jobs[name] for name in earlier if name in jobs)
    return found


def ending(jobs: Collection[Node], *, aborted: bool = False) -> RunState:
    """The state of a run if nothing drives it any further. An aborted run starts no more jobs."""
    if not aborted and startable(jobs):
        return "interrupted"
    states = {job.state for job in jobs}
    return "parked" if "parked" in states else "done" if states <= {"done"} else "aborted"


def only_job(run_id: str, jobs: Collection[N]) -> N:
    """The job that a run stands for, where a verb needs one job and was given the run."""
    under_way = [job for job in jobs if job.state in ("running", "interrupted", "parked")]
    found = under_way or [job for job in jobs if job.state == "aborted"] or list(jobs)
    if len(found) != 1:
        raise BadInput(f"run {run_id} has several jobs. Name one of: {_refs(run_id, found)}")
    return found[0]


def no_such_job(run_id: str, name: str, jobs: Collection[Node]) -> BadInput:
    return BadInput(f"run {run_id} has no job {name!r}. Name one of: {_refs(run_id, jobs)}")


def waiting_for_needs(job: Node, jobs: Mapping[str, Node]) -> tuple[str, str] | None:
    """The reason and the action to show, if other jobs keep this job from starting."""
    if job.in_flight:
        return None
    if not (unmet := _unmet_needs(job, jobs)):
        if not (going := [jobs[name] for name in job.awaited if not has_ended(name, jobs)]):
            return None
        return f"comes after {', '.join(map(_with_state, going))}", "None: it starts by itself"
    names = " and ".join(need.name for need in unmet)
    outcome = "is ready" if all(need.is_serving for need in unmet) else "can finish"
    return f"needs {', '.join(map(_with_state, unmet))}", f"It starts once {names} {outcome}"


def may_retry(job: Node) -> bool:
    return job.state not in _WITH_WORK


def check_may_retry(run_id: str, job: Node, next_step: str) -> None:
    if not may_retry(job):
        raise Refused(
            f"job {run_id}:{job.name} is {job.state.replace('_', ' ')}, and only a parked, aborted "
            f"or done job can be retried. {next_step}"
        )


def _unmet_needs(job: Node, jobs: Mapping[str, Node]) -> list[Node]:
    return [jobs[name] for name in job.needed if name in jobs and not jobs[name].meets_needs]


def _refs(run_id: str, jobs: Collection[Node]) -> str:
    return ", ".join(f"{run_id}:{job.name}" for job in list(jobs)[:10])


def _with_state(need: Node) -> str:
    is_starting = need.is_serving and need.state == "running"
    return f"{need.name} ({'not ready' if is_starting else need.state.replace('_', ' ')})"
