"""Readies a run for a new driver: checks its records, applies a change, takes a generation."""

import contextlib
import os
import time
from collections.abc import Callable, Collection
from typing import NamedTuple

from muxcore.context import Context
from muxcore.errors import BadInput, Refused
from muxcore.journal import Journal, messages, new_id, runs, writer
from muxcore.model import recovery
from muxcore.model.plans import JobDefinition, Plan
from muxcore.model.runs import RunRecord
from muxcore.model.transitions import RunState
from muxcore.plugins import backends
from muxcore.runs import aborting, callers, conversations, worktrees
from muxcore.runs.checking import check_journal, check_records
from muxcore.runs.status import record_ending


class Change(NamedTuple):
    """What a request wants of the newest run of a plan or queue."""

    plan: str
    apply: Callable[[RunRecord], None]  # called inside a transaction
    backend: str | None = None  # asked for on a command line
    planned_backend: str | None = None
    ends_abort: bool = False  # it is meant to go on even if the run was aborted


def check_jobs(context: Context, place: str, jobs: Collection[JobDefinition]) -> None:
    """Refuse what reading a plan cannot know to be wrong: its agents and its repositories."""
    conversations.check_agents(context.plugins, place, jobs)
    worktrees.check(place, jobs)


def check_plan(context: Context, plan: Plan, *, fresh: bool = False) -> None:
    """Only what is new or edited, and has work: a finished job's branch may have moved since."""
    run = None if fresh else runs.newest_of_plan(context.journal, plan.path)
    stored = {job.name: job for job in runs.jobs(context.journal, run.id)} if run else {}
    unchecked = [
        job
        for job in plan.jobs.values()
        if (old := stored.get(job.name)) is None or (old.has_work and old.version != job.digest())
    ]
    check_jobs(context, plan.path, unchecked)


def admit(
    context: Context, change: Change, *, fresh: bool = False, if_needed: bool = False
) -> RunRecord:
    """The caller holds the lease, and is to drive the run if that comes back `running`.

    With `if_needed`, a run that the change leaves with no work gets no driver.
    """
    journal = context.journal
    check_journal(journal)
    newest = newest_run(journal, change.plan)
    earlier = None if fresh else newest
    backend, asked = usable_backend(context, change, earlier)
    if newest and fresh:
        aborting.abort_run(context, newest)
    if earlier:
        check_records(journal, earlier)
        aborting.complete_aborts(context, earlier.id)
    with journal.transaction(synced=True):
        if earlier is None:
            run = RunRecord(
                f"r{new_id()}", change.plan, "running", backend, False, 0, 0, time.time()
            )
            writer.add(journal, run)
        elif (run := runs.stored_run(journal, earlier.id)).state == "running":
            record_ending(journal, run, "interrupted")  # its driver died, and nobody has noticed
        change.apply(run)
        if run.state == "aborted" and not change.ends_abort:
            return runs.stored_run(journal, run.id)
        if not if_needed or (state := state_without_driver(journal, run.id)) == "interrupted":
            _take_generation(journal, run, backend, asked)
        elif run.state != "aborted":
            record_ending(journal, run, state)
        return runs.stored_run(journal, run.id)


def newest_run(journal: Journal, plan: str) -> RunRecord | None:
    """For the holder of the plan's lease, from whom `prune` takes nothing.

    A prune may have found the lease free just before. The transaction waits for that prune.
    """
    with journal.transaction():
        return runs.newest_of_plan(journal, plan)


def state_without_driver(journal: Journal, run_id: str) -> RunState:
    """A parked job that a message is to wake counts as work."""
    jobs, mail = runs.jobs(journal, run_id), messages.jobs_with_mail(journal, run_id)
    woken = any(job.state == "parked" and mail.get(job.name) for job in jobs)
    return "interrupted" if woken else recovery.ending(jobs)


def usable_backend(context: Context, change: Change, earlier: RunRecord | None) -> tuple[str, bool]:
    """Its name, and whether it was asked for on a command line, now or earlier."""
    asked = change.backend or (earlier.backend if earlier and earlier.backend_asked else None)
    named = asked or change.planned_backend or (earlier.backend if earlier else None)
    backend = backends.choose(context.plugins, named)
    try:
        backends.create(context.plugins, backend)
    except BadInput as error:
        if backend != change.planned_backend:
            raise
        raise BadInput(f"{change.plan}: `backend`: {error}") from error
    return backend, bool(asked)


def _take_generation(journal: Journal, run: RunRecord, backend: str, asked: bool) -> None:
    writer.change(
        journal,
        run,
        state="running",
        backend=backend,
        backend_asked=asked,
        generation=run.generation + 1,
        owner=os.getpid(),
        ended_at=None,
    )
    for job in runs.jobs(journal, run.id):
        if job.in_flight is not None:
            writer.replace(journal, job, recovery.adopted(job))
    for message in messages.returned(journal, run.id):
        with contextlib.suppress(Refused):  # it waits for a caller that has the job's variables
            name = message.recipient.partition(":")[2]
            callers.stand_in_for_adder(journal, runs.job_and_needs(journal, run.id, name)[0])
            writer.change(journal, message, wakes=True)  # so that it gets another try
