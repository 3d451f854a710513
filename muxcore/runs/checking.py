"""Finds what no crash can have left in a run's records."""

from muxcore.errors import CorruptState
from muxcore.journal import Journal, launches, runs
from muxcore.launches.folder import LaunchFolder
from muxcore.model import advice, recovery
from muxcore.model.launches import LaunchRecord
from muxcore.model.runs import JobRecord, RunRecord
from muxcore.system.processes import rebooted_since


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
        f"was changed. Restore the state directory, or {advice.to_start_anew(run)}"
    )


def _missing_launch(journal: Journal, job: JobRecord) -> str:
    if attempt := runs.in_flight(journal, job):
        launch = launches.find(journal, attempt.launch)
        if launch is None:
            return f"was dispatched as launch {attempt.launch}, of which there is no record"
        return missing_folder(journal, launch)
    return ""


def missing_folder(journal: Journal, launch: LaunchRecord) -> str:
    """Without its directory, a launch that succeeded would pass for lost, and be run again."""
    folder = LaunchFolder(journal.root, launch.id)
    if not rebooted_since(launch.boot) and not (folder / "events").exists():
        return f"is in flight, and its directory {folder.path} is missing or has been emptied"
    return ""
