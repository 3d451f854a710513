"""Readies a run for a new driver: checks its records, applies plan edits, takes a generation."""

import os
import time
from collections.abc import Sequence

from muxcore.context import Context
from muxcore.errors import BadInput
from muxcore.journal import Journal, launches, messages, new_id, runs, writer
from muxcore.model import recovery
from muxcore.model.plans import Plan
from muxcore.model.runs import JobRecord, Phase, RunRecord
from muxcore.plugins import backends
from muxcore.runs import aborting
from muxcore.runs.checking import check_records
from muxcore.runs.status import record_ending


def admit(
    context: Context, plan: Plan, *, backend: str | None, fresh: bool, retry: Sequence[str]
) -> RunRecord:
    """The caller holds the plan's lease. A run that has ended comes back as it is."""
    journal = context.journal
    newest = runs.newest_of_plan(journal, plan.path)
    earlier = None if fresh else newest
    if earlier and earlier.state in ("done", "aborted") and not retry:
        return earlier
    backend, asked = _usable_backend(context, plan, earlier, backend)
    if newest and fresh:
        aborting.abort_run(context, newest)
    if earlier:
        check_records(journal, earlier)
        aborting.complete_aborts(context, earlier.id)
    with journal.transaction(synced=True):
        if earlier is None:
            run = RunRecord(f"r{new_id()}", plan.path, "running", backend, False, 0, 0, time.time())
            writer.add(journal, run)
        elif (run := runs.stored_run(journal, earlier.id)).state == "running":
            record_ending(journal, run, "interrupted")  # its driver died, and nobody has noticed
        elif run.state == "aborted" and not retry:
            return run
        writer.change(
            journal,
            run,
            state="running",
            backend=backend,
            backend_asked=asked,
            generation=run.generation + 1,
            owner=os.getpid(),
            ended_at=None,
            parallel=plan.parallel,
        )
        for name in dict.fromkeys(retry):
            job = _job_to_retry(journal, run, plan, name)
            writer.replace(
                journal, job, recovery.reopened(job, _phase_to_retry(journal, job, plan))
            )
        _apply_plan(journal, run, plan)
        for message in messages.returned(journal, run.id):
            writer.change(journal, message, wakes=True)  # so that it gets another try
        return runs.stored_run(journal, run.id)


def check_request(context: Context, plan: Plan, retry: Sequence[str]) -> None:
    """Refuse now, without the lease and without a write, what `admit` would refuse."""
    journal = context.journal
    if run := runs.newest_of_plan(journal, plan.path):
        _usable_backend(context, plan, run, None)
        check_records(journal, run)
        with journal.snapshot():
            for job in runs.jobs(journal, run.id):
                _check_edit(journal, job, plan)
            for name in retry:
                _job_to_retry(journal, run, plan, name)


def _usable_backend(
    context: Context, plan: Plan, earlier: RunRecord | None, asked: str | None
) -> tuple[str, bool]:
    """Its name, and whether it was asked for on a command line, now or earlier."""
    asked = asked or (earlier.backend if earlier and earlier.backend_asked else None)
    named = asked or plan.backend or (earlier.backend if earlier else None)
    backend = backends.choose(context.plugins, named)
    try:
        backends.create(context.plugins, backend)
    except BadInput as error:
        if backend != plan.backend:
            raise
        raise BadInput(f"{plan.path}: `backend`: {error}") from error
    return backend, bool(asked)


def _apply_plan(journal: Journal, run: RunRecord, plan: Plan) -> None:
    stored = {job.name: job for job in runs.jobs(journal, run.id)}
    for job in stored.values():
        _check_edit(journal, job, plan)
        if job.name not in plan.jobs:
            writer.forget_job(journal, job)
    for position, planned in enumerate(plan.jobs.values()):
        needs = "\n".join(planned.needs)
        if planned.name not in stored:
            writer.add(journal, job := JobRecord(run.id, planned.name, position, needs))
        else:
            job = stored[planned.name]._replace(position=position, needs=needs)
            writer.replace(journal, stored[job.name], recovery.readmitted(job, len(planned.steps)))
        writer.define(journal, job, planned)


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
