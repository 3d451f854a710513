"""What a REF names."""

import contextlib
import os

from muxcore.errors import BadInput, Refused
from muxcore.journal import Journal, launches, runs
from muxcore.launches.observing import settle
from muxcore.model.launches import LaunchRecord
from muxcore.model.runs import JobRecord, RunRecord

Named = LaunchRecord | RunRecord | JobRecord


def resolve(journal: Journal, ref: str) -> Named:
    """An id, else the newest launch of that name, else a plan's path. RUN:JOB names one job."""
    by_id = launches.find(journal, ref) or runs.find_run(journal, ref)
    if found := by_id or launches.newest_named(journal, ref) or _run(journal, ref):
        return found
    run_ref, _, job = ref.rpartition(":")
    if job and (run := _run(journal, run_ref)):
        return _one_job(journal, run, job)
    raise BadInput(f"no launch, run or job is called {ref!r}. `muxcore status --all` lists them.")


def launch_or_job(journal: Journal, ref: str) -> LaunchRecord | JobRecord:
    """A run stands for its only job, or its only one under way."""
    found = resolve(journal, ref)
    return _one_job(journal, found) if isinstance(found, RunRecord) else found


def one_launch(journal: Journal, ref: str) -> LaunchRecord:
    """A job stands for its newest launch."""
    found = launch_or_job(journal, ref)
    if isinstance(found, LaunchRecord):
        return settle(journal, found.id)
    if not (attempts := runs.attempts(journal, found)):
        raise Refused(f"job {found.ref} has started nothing. See `muxcore status {found.run}`.")
    return settle(journal, attempts[-1].launch)


def one_run(journal: Journal, ref: str) -> RunRecord:
    found = resolve(journal, ref)
    if isinstance(found, LaunchRecord):
        raise BadInput(f"{ref} is a launch, not a run. Give a run's id, or its plan's path.")
    return found if isinstance(found, RunRecord) else runs.stored_run(journal, found.run)


def _run(journal: Journal, ref: str) -> RunRecord | None:
    record = runs.find_run(journal, ref)
    with contextlib.suppress(OSError, ValueError):  # not every text is a path
        record = record or runs.newest_of_plan(journal, os.path.realpath(ref))
    return record


def _one_job(journal: Journal, run: RunRecord, name: str | None = None) -> JobRecord:
    if name and (job := runs.find_job(journal, run.id, name)):
        return job
    jobs = runs.jobs(journal, run.id)
    found = [job for job in jobs if job.state in ("running", "interrupted", "parked")] or jobs
    if name or len(found) != 1:
        fault = f"no job {name!r}" if name else "several jobs"
        names = ", ".join(job.ref for job in (jobs if name else found)[:10])
        raise BadInput(f"run {run.id} has {fault}. Name one of: {names}")
    return found[0]
