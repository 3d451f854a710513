"""Readies a run for a new driver: checks its records, applies plan edits, takes a generation."""

import os
import shlex
import time
from collections.abc import Sequence

from muxcore import plugins
from muxcore.errors import BadInput, CorruptState
from muxcore.journal import Journal, launches, messages, new_id, runs
from muxcore.journal.runs import JobRecord, Phase, RunRecord, StepRecord
from muxcore.launches.folder import LaunchFolder
from muxcore.runs import aborting, recovery
from muxcore.runs.plan import Plan
from muxcore.system.processes import kernel


def admit(
    journal: Journal, plan: Plan, *, backend: str | None, fresh: bool, retry: Sequence[str]
) -> RunRecord:
    """The caller holds the plan's seat. A run that has ended comes back as it is."""
    run = runs.newest_of_plan(journal, plan.path)
    earlier = None if fresh else run
    if earlier and earlier.state in ("done", "aborted") and not retry:
        return earlier
    backend, asked = _usable_backend(plan, earlier, backend)
    if run and fresh:
        aborting.abort_run(journal, run.id)
    if earlier:
        check_records(journal, earlier)
        aborting.complete_aborts(journal, earlier.id)
    with journal.transaction(synced=True):
        if earlier is None:
            run = RunRecord(f"r{new_id()}", plan.path, "running", backend, False, 0, 0, time.time())
            journal.insert("runs", run._asdict())
        else:
            run = runs.find_run(journal, earlier.id) or earlier
            if run.state == "aborted" and not retry:
                return run
        for name in dict.fromkeys(retry):
            job = _job_to_retry(journal, run, plan, name)
            runs.save_job(journal, recovery.reopened(job, _phase_to_retry(journal, job, plan)))
        apply_plan(journal, run, plan)
        messages.wake_with_returned(journal, run.id)
        run = run._replace(
            state="running",
            backend=backend,
            backend_asked=asked,
            generation=run.generation + 1,
            owner=os.getpid(),
            ended_at=None,
        )
        journal.update("runs", run._asdict(), id=run.id)
    return run


def check_request(journal: Journal, plan: Plan, retry: Sequence[str]) -> None:
    """Refuse now, without the seat and without a write, what `admit` would refuse."""
    if run := runs.newest_of_plan(journal, plan.path):
        _usable_backend(plan, run, None)
        check_records(journal, run)
        with journal.snapshot():
            for job in runs.jobs(journal, run.id):
                _check_edit(journal, job, plan)
            for name in retry:
                _job_to_retry(journal, run, plan, name)


def _usable_backend(plan: Plan, earlier: RunRecord | None, asked: str | None) -> tuple[str, bool]:
    """Its name, and whether it was asked for on a command line, now or earlier."""
    asked = asked or (earlier.backend if earlier and earlier.backend_asked else None)
    backend = plugins.choose_backend(asked or plan.backend or (earlier and earlier.backend) or None)
    try:
        plugins.load_backend(backend)
    except BadInput as error:
        if backend != plan.backend:
            raise
        raise BadInput(f"{plan.path}: `backend`: {error}") from error
    return backend, bool(asked)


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


def apply_plan(journal: Journal, run: RunRecord, plan: Plan) -> None:
    stored = {job.name: job for job in runs.jobs(journal, run.id)}
    for job in stored.values():
        _check_edit(journal, job, plan)
        if job.name not in plan.jobs:
            journal.query("DELETE FROM jobs WHERE run = ? AND name = ?", run.id, job.name)
            journal.query("DELETE FROM messages WHERE recipient = ?", job.ref)
    journal.query("DELETE FROM steps WHERE run = ?", run.id)
    for position, planned in enumerate(plan.jobs.values()):
        place = (position, "\n".join(planned.needs))
        job = stored.get(planned.name) or JobRecord(run.id, planned.name, *place)
        job = job._replace(position=position, needs=place[1])
        if job.steps_done == len(planned.steps):
            job = job._replace(state="done", reason=None, action=None)
        elif job.state == "done":
            job = recovery.reopened(job)
        runs.save_job(journal, job)
        for number, step in enumerate(planned.steps):
            traits = (step.digest(), step.interactive, step.continue_with is not None)
            journal.insert(
                "steps", StepRecord(run.id, job.name, number, step.name, *traits)._asdict()
            )


def _check_edit(journal: Journal, job: JobRecord, plan: Plan) -> None:
    under_way = job.in_flight is not None or (job.has_work and job.phase != "command")
    steps = plan.jobs[job.name].steps if job.name in plan.jobs else ()
    for old in runs.steps(journal, job)[: job.steps_done + under_way]:
        if old.position >= len(steps) or steps[old.position].digest() != old.digest:
            state = "done" if old.position < job.steps_done else "in flight"
            raise BadInput(
                f"{plan.path}: job {job.name!r}, step {old.name!r} is already {state}, and has "
                "been changed, moved or removed. Undo that edit, or start again with --fresh."
            )


def _job_to_retry(journal: Journal, run: RunRecord, plan: Plan, name: str) -> JobRecord:
    job = runs.find_job(journal, run.id, name)
    if job is None or name not in plan.jobs or job.state not in ("parked", "aborted"):
        found = "is neither" if name in plan.jobs else "is not in the plan"
        raise BadInput(
            f"--retry takes a parked or aborted job, and {name!r} {found}. "
            f"See `muxcore status {run.id}`."
        )
    return job


def _phase_to_retry(journal: Journal, job: JobRecord, plan: Plan) -> Phase:
    """An abort undoes no launch that had succeeded, unless its step has been edited since."""
    step, planned = runs.current_step(journal, job), plan.jobs[job.name].steps[job.steps_done :]
    if job.state == "aborted" and step and planned and planned[0].digest() == step.digest:
        for last in runs.attempts(journal, job)[-1:]:
            launch = launches.find(journal, last.launch)
            if last.step == step.name and launch and launch.succeeded:
                return recovery.after_success(job, last.kind).phase
    return "command"
