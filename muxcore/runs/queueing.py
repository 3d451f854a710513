"""`add`, `up` and `retry`: change a run, whether or not it has a driver, and see that it gets one.

A live driver ends its run in the same transaction as its last look for work. So a change that is
written while the run is still `running` is seen by that driver. In any other case the request
waits for the lease, makes its change, and starts a driver of its own.
"""

from muxcore.context import Context
from muxcore.errors import Refused, TimedOut
from muxcore.journal import Journal, runs, writer
from muxcore.model import plans
from muxcore.model.plans import JobDefinition, Plan
from muxcore.model.runs import OUTLINE, JobRecord, RunRecord
from muxcore.runs import aborting, admission, callers, editing
from muxcore.runs.admission import Change
from muxcore.runs.control import DEFAULT_GRACE
from muxcore.runs.detaching import detach
from muxcore.runs.driving import plan_of
from muxcore.runs.lease import Lease
from muxcore.runs.plan import load_plan

_CHANGING_HANDS = 120.0  # seconds for a driver to finish coming or going


def up(context: Context, path: str, plan: Plan | None, backend: str | None) -> RunRecord:
    def apply(run: RunRecord) -> None:
        if plan:
            editing.apply_plan(context.journal, run, plan)

    if plan:
        admission.check_plan(context, plan)
    change = Change(path, apply, backend, plan.backend if plan else None)
    return _hand_over(context, change, changes_backend=True)


def add(context: Context, path: str, job: JobDefinition, parallel: int | None) -> RunRecord:
    """A plan that has no run yet starts too. Later edits of its file are left for `up`."""
    journal = context.journal
    earlier = runs.newest_of_plan(journal, path)
    is_stored = earlier and not runs.tally(journal, earlier.id).undefined
    plan = load_plan(path) if plans.is_file(path) and not is_stored else None

    def apply(run: RunRecord) -> None:
        if plan and (run.generation == 0 or runs.tally(journal, run.id).undefined):
            editing.apply_plan(journal, run, plan)
        editing.add_job(journal, run, job)
        if parallel:
            writer.change(journal, run, parallel=parallel)

    admission.check_jobs(context, path, [*(plan.jobs.values() if plan else ()), job])
    backend = None if earlier or plan else job.backend  # a queue's first job sets the queue's
    planned_backend = plan.backend if plan else None
    return _hand_over(context, Change(path, apply, backend, planned_backend, ends_abort=True))


def retry(
    context: Context, run: RunRecord, job: JobRecord, from_step: str | None, key: str | None
) -> RunRecord:
    """The job is read again from its plan, where its fault may have been mended."""
    journal = context.journal
    stored = runs.definition(journal, job)
    pruned = any(each.has_work and each.version == OUTLINE for each in runs.jobs(journal, run.id))
    plan = None if stored and stored.added and not pruned else plan_of(journal, run)
    edited = plan.jobs.get(job.name) if plan else None

    def apply(newest: RunRecord) -> None:
        runs.stored_run(journal, run.id)  # if that was pruned meanwhile, `newest` is a new run
        if key and (journal.reread(job) or job).retry_key == key:
            return
        editing.retry(journal, newest, job.name, from_step, edited)
        writer.change(journal, job, retry_key=key)
        if plan and runs.tally(journal, newest.id).undefined:
            editing.apply_plan(journal, newest, plan)
        elif edited and list(edited.needs) != job.needed:
            editing.check_stored_needs(journal, newest)
        callers.remember(journal, runs.job_and_needs(journal, newest.id, job.name)[0])
        editing.ready_waiting_jobs(journal, newest, plan)

    if definition := edited or stored:
        admission.check_jobs(context, run.plan, [definition])
    aborting.complete_aborts(context, run.id)  # so that no two tries overlap
    return _hand_over(context, Change(run.plan, apply, ends_abort=True))


def _hand_over(context: Context, change: Change, *, changes_backend: bool = False) -> RunRecord:
    journal, limit = context.journal, context.deadline.within(_CHANGING_HANDS)
    lease = Lease(journal.root, change.plan)
    while not limit.over:
        if lease.try_to_take():
            return _start_driver(context, change, lease)
        if run := _driven_run(journal, lease):
            backend = (run.backend, run.backend_asked)
            if changes_backend:
                backend = admission.usable_backend(context, change, run)
            with journal.transaction(synced=True):
                if run := _driven_run(journal, lease):
                    _check_driver_is_current(journal, run)
                    change.apply(run)
                    writer.change(journal, run, backend=backend[0], backend_asked=backend[1])
                    return run
        limit.pause(0.05)
    if limit.cancelled:
        raise TimedOut("the request was cancelled, so nothing was changed.")
    raise Refused(
        f"a process holds the lease of {change.plan} without driving it, so nothing was changed. "
        "Look for a suspended muxcore process, resume or end it, then try again."
    )


def _start_driver(context: Context, change: Change, lease: Lease) -> RunRecord:
    try:
        run = admission.admit(context, change, if_needed=True)
        if run.state == "running":
            detach(context.journal, run, lease, DEFAULT_GRACE)
        return run
    finally:
        lease.leave()


def _driven_run(journal: Journal, lease: Lease) -> RunRecord | None:
    """The plan's run, if the lease's owner has been admitted to it and has not ended it."""
    run, owner = runs.newest_of_plan(journal, lease.plan), lease.owner()
    return run if run and owner and (run.state, run.owner) == ("running", owner.pid) else None


def _check_driver_is_current(journal: Journal, run: RunRecord) -> None:
    if runs.tally(journal, run.id).undefined:
        raise Refused(
            f"run {run.id} has a driver of an earlier muxcore, which takes no changes. Replace "
            f"it with `muxcore resume --takeover --detach {run.id}`, then try again."
        )
