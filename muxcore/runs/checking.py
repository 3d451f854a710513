"""Finds what no crash can have left in a run's records."""

import shlex

from muxcore.errors import CorruptState
from muxcore.journal import Journal, launches, runs
from muxcore.launches.folder import LaunchFolder
from muxcore.model import recovery
from muxcore.model.runs import JobRecord, RunRecord
from muxcore.system.processes import kernel


def check_records(journal: Journal, run: RunRecord) -> None:
    with journal.snapshot():
        jobs = runs.jobs(journal, run.id)
        if not jobs:
            raise damaged(run, "it has no jobs")
        if not isinstance(run.generation, int):
            raise damaged(run, "its generation is not a number")
        for job in jobs:
            steps = [step.name for step in runs.steps(journal, job)]
            fault = recovery.inconsistency(job, steps, runs.attempts(journal, job))
            if fault := fault or _missing_launch(journal, job):
                raise damaged(run, f"job {job.name!r} {fault}")


def damaged(run: RunRecord, fault: str) -> CorruptState:
    return CorruptState(
        f"the records of run {run.id} are corrupt: {fault}. No crash can cause that, so nothing "
        "was changed. Restore the state directory, or start again: "
        f"muxcore run --fresh {shlex.quote(run.plan)}"
    )


def _missing_launch(journal: Journal, job: JobRecord) -> str:
    if attempt := runs.in_flight(journal, job):
        launch = launches.find(journal, attempt.launch)
        if launch is None:
            return f"was dispatched as launch {attempt.launch}, of which there is no record"
        folder = LaunchFolder(journal.root, launch.id)
        if launch.boot == kernel.boot_id() and not folder.path.exists():
            return f"is in flight, and its directory {folder.path} is missing"
    return ""
