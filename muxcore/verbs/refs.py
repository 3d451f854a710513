"""What a REF names, and the request that finds out."""

import contextlib
import os
import re
import time
from typing import Literal, NamedTuple

from muxcore.context import Context
from muxcore.errors import BadInput, NotFound, Refused
from muxcore.hints import hint
from muxcore.journal import Journal, launches, runs
from muxcore.launches.evidence import current, reconcile
from muxcore.model import graph
from muxcore.model.records import JobRecord, LaunchRecord, RunRecord
from muxcore.verbs.request import Request

Named = LaunchRecord | RunRecord | JobRecord
_LONGEST_REF, _MOST_COLONS = 8192, 50
_LAST_NIGHT = 24 * 3600.0


class Target(NamedTuple):
    kind: Literal["launch", "run", "job"]
    ref: str  # one that always names this very thing
    plan: str = ""


class Find(Request[Target]):
    verb = "refs.find"
    only_reads = True

    ref: str
    narrow_to: Literal["job", "launch"] | None = None

    def perform(self, context: Context) -> Target:
        find = {None: resolve, "job": launch_or_job, "launch": one_launch}
        found = find[self.narrow_to](context.journal, self.ref)
        if isinstance(found, LaunchRecord):
            return Target("launch", found.id)
        if isinstance(found, RunRecord):
            return Target("run", found.id, found.plan)
        return Target("job", found.ref, runs.stored_run(context.journal, found.run).plan)


def resolve(journal: Journal, ref: str) -> Named:
    """An id, else the newest launch of that name, else a plan's path; or RUN:JOB[:STEP]."""
    by_id = launches.find(journal, ref) or runs.find_run(journal, ref)
    if found := by_id or launches.newest_named(journal, ref) or find_run(journal, ref):
        return _as_it_stands(journal, found) if isinstance(found, LaunchRecord) else found
    # A path or a step may hold a colon, though a job's name may not.
    parts = ref[:_LONGEST_REF].split(":")
    for cut in reversed(range(1, min(len(parts), _MOST_COLONS))):
        if parts[cut] and (run := find_run(journal, ":".join(parts[:cut]))):
            if cut == 2 and runs.find_job(journal, run.id, parts[1]) and run.plan[0] != "/":
                cut = 1  # a fleet's job is a run here, named RUN:JOB, so a step follows
            job, step = _one_job(journal, run, parts[cut]), ":".join(parts[cut + 1 :])
            return _launch_of_step(journal, job, step) if step else job
    if of_step := launches.newest_of_step(journal, ref):
        if owner := runs.job_of_launch(journal, of_step.id):
            _job_called(journal, owner.name)  # which refuses a job's name that plans share
        return of_step
    if called := _job_called(journal, ref):
        return called
    similar = " It may have been pruned." if re.fullmatch("r?[0-9a-f]{10}", parts[0]) else ""
    raise NotFound(
        f"no launch, run or job is called {ref!r}.{similar} {hint('status', '--all')} lists them."
    )


def _as_it_stands(journal: Journal, launch: LaunchRecord) -> LaunchRecord:
    """A launch stands for the newest of its line, unless it is one that failed to come back."""
    if launch.resumes and not launch.is_live:
        return launch
    found = launches.current(journal, launch)
    return current(journal, found) if found.resumes else found


def launch_or_job(journal: Journal, ref: str) -> LaunchRecord | JobRecord:
    """A run stands for its only job, or its only one under way."""
    found = resolve(journal, ref)
    return _one_job(journal, found) if isinstance(found, RunRecord) else found


def one_launch(journal: Journal, ref: str) -> LaunchRecord:
    """A job stands for its newest launch."""
    found = launch_or_job(journal, ref)
    if isinstance(found, LaunchRecord):
        return reconcile(journal, found.id)
    if not (attempts := runs.attempts(journal, found)):
        raise Refused(f"job {found.ref} has started nothing. See {hint('status', found.run)}.")
    return reconcile(journal, attempts[-1].launch)


def one_run(journal: Journal, ref: str) -> RunRecord:
    found = resolve(journal, ref)
    if isinstance(found, LaunchRecord):
        raise BadInput(f"{ref} is a launch, not a run. Give a run's id, or its plan's path.")
    return found if isinstance(found, RunRecord) else runs.stored_run(journal, found.run)


def find_run(journal: Journal, ref: str) -> RunRecord | None:
    record = runs.find_run(journal, ref) or runs.newest_of_plan(journal, ref)
    with contextlib.suppress(OSError, ValueError):  # not every text is a path
        record = record or runs.newest_of_plan(journal, os.path.realpath(ref))
        # No shell has seen a REF that came through ssh, MCP or Python.
        record = record or runs.newest_of_plan(journal, os.path.realpath(os.path.expanduser(ref)))
    return record


def _one_job(journal: Journal, run: RunRecord, name: str | None = None) -> JobRecord:
    if name and (job := runs.find_job(journal, run.id, name)):
        return job
    jobs = runs.jobs(journal, run.id)
    runs.stored_run(journal, run.id)  # it may have been pruned since it was found
    if name:
        raise graph.no_such_job(run.id, name, jobs)
    return graph.only_job(run.id, jobs)


def _launch_of_step(journal: Journal, job: JobRecord, step: str) -> LaunchRecord:
    """STEP is the newest launch of the step's command, and STEP:verify that of its verify.

    `setup` is that of the job's setup, unless a step has that name.
    """
    names, tried = [each.name for each in runs.steps(journal, job)], runs.attempts(journal, job)
    if step == "setup" not in names and (setups := [a for a in tried if a.kind == "setup"]):
        return reconcile(journal, setups[-1].launch)
    tried = [attempt for attempt in tried if attempt.kind != "setup"]
    of_verify = step.endswith(":verify") and step not in names
    step = step.removesuffix(":verify") if of_verify else step
    for attempt in reversed(tried):
        if attempt.step == step and (attempt.kind == "verify") == of_verify:
            return reconcile(journal, attempt.launch)
    if step in names:
        fault = "has started no verify" if of_verify else "has not started"
        raise Refused(f"step {job.ref}:{step} {fault}. See {hint('status', job.run)}.")
    raise BadInput(f"job {job.ref} has no step {step!r}. Name one of: {', '.join(names[:10])}")


def is_current(run: RunRecord) -> bool:
    """Whether it is unfinished, or ended within a day."""
    return run.state not in ("done", "aborted") or (run.ended_at or 0) > time.time() - _LAST_NIGHT


def _job_called(journal: Journal, name: str) -> JobRecord | None:
    """In the newest run of each plan that has it. Old runs count only if no current one has it."""
    found = {
        run.plan: (run, job)
        for run in runs.unfinished_and_recent(journal, -1)
        if (job := runs.find_job(journal, run.id, name))
    }
    likely = [(run, job) for run, job in found.values() if is_current(run)] or [*found.values()]
    if len(likely) > 1:
        choices = ", ".join(f"{job.ref} (of {run.plan})" for run, job in likely[-10:])
        raise BadInput(f"{len(likely)} runs have a job called {name!r}. Name one of: {choices}")
    return likely[0][1] if likely else None
