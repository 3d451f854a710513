"""Finds what no crash can have left in a run's records."""

from muxcore.errors import CorruptState
from muxcore.journal import Journal, launches, runs
from muxcore.launches.folder import LaunchFolder
from muxcore.model import advice, recovery
from muxcore.model.records import JobRecord, LaunchRecord, RunRecord
from muxcore.system.locks import is_locked
from muxcore.system.processes import rebooted_since

PRUNE_LOCK = "prune.lock"  # held while a prune is at work


def check_journal(journal: Journal) -> None:
    """Check the whole journal. A driver does this at its start; it is too slow for a request."""
    journal.check_pages()
    if journal.files.mark():
        return
    # With no mark to show a loss, only the launch directories can.
    for path in journal.root.glob("launches/*"):
        folder = LaunchFolder(journal.root, path.name)
        if folder.claim() == "runner" and not launches.find(journal, folder.id):
            if is_locked(journal.root / PRUNE_LOCK) or not path.exists():
                continue  # a prune deletes the record first, and then the directory
            raise journal.corrupt(f"it has lost the record of launch {folder.id}, which ran")


def check_records(journal: Journal, run: RunRecord) -> None:
    with journal.snapshot():
        if fault := fault_in(journal, runs.stored_run(journal, run.id)):
            raise damaged(run, fault)


def fault_in(journal: Journal, run: RunRecord) -> str:
    """What is wrong with the run's records, or nothing. Call it in a snapshot or a transaction."""
    if not (jobs := runs.jobs(journal, run.id)):
        return "it has no jobs"
    if not isinstance(run.generation, int):
        return "its generation is not a number"
    steps, attempts = runs.step_names_by_job(journal, run.id), runs.attempts_by_job(journal, run.id)
    for job in jobs:
        fault = recovery.inconsistency(job, steps[job.name], attempts[job.name])
        if fault := fault or _missing_launch(journal, job):
            return f"job {job.name!r} {fault}"
    return ""


def fault_in_job(journal: Journal, job: JobRecord) -> str:
    steps = [step.name for step in runs.steps(journal, job)]
    fault = recovery.inconsistency(job, steps, runs.attempts(journal, job))
    return fault or _missing_launch(journal, job)


def damaged(run: RunRecord, fault: str) -> CorruptState:
    return CorruptState(
        f"the records of run {run.id} are corrupt: {fault}. No crash can cause that, so nothing "
        f"was changed. Restore the state directory, or {advice.to_start_anew(run)}"
    )


def _missing_launch(journal: Journal, job: JobRecord) -> str:
    if job.in_flight is not None and (attempt := runs.in_flight(journal, job)):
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
