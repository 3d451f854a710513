"""`run` and `resume`: become a run's driver, or start a detached one."""

import os
import shlex
from typing import NamedTuple

from muxcore.context import Context
from muxcore.errors import BadInput, Refused
from muxcore.journal import Journal, runs
from muxcore.model import plans
from muxcore.model.documents import RunStatus
from muxcore.model.plans import Plan
from muxcore.model.runs import RunRecord
from muxcore.runs import admission, callers, editing
from muxcore.runs.checking import check_records
from muxcore.runs.control import Control
from muxcore.runs.detaching import detach
from muxcore.runs.lease import Lease
from muxcore.runs.plan import load_plan
from muxcore.runs.status import run_status

_STUCK = ("parked", "aborted")


class Options(NamedTuple):
    backend: str | None = None
    fresh: bool = False
    retry: tuple[str, ...] = ()
    takeover: bool = False
    detach: bool = False
    killable: bool = False  # this process is a driver and nothing else
    from_step: str | None = None


def drive(context: Context, plan: Plan | str, control: Control, options: Options) -> RunStatus:
    """Returns once the run has ended or been left, or has its detached driver.

    Given only a plan's path or name, it drives the jobs as the journal defines them.
    """
    journal, edited = context.journal, plan if isinstance(plan, Plan) else None
    change = _change(journal, plan if isinstance(plan, str) else plan.path, edited, options)
    lease = Lease(journal.root, change.plan)
    if options.takeover:  # a request that will be refused must not cost the run its driver
        _check_request(context, change, edited, options)
    try:
        lease.take(context.deadline.clock, killable=options.killable, takeover=options.takeover)
        run = None if options.fresh else admission.newest_run(journal, change.plan)
        if run is None or options.retry or not _is_over(journal, run, edited):
            if edited:
                admission.check_plan(context, edited, fresh=options.fresh)
            run = admission.admit(
                context, change, fresh=options.fresh, if_needed=plans.is_managed(change.plan)
            )
        if run.state == "running" and options.detach:
            detach(journal, run, lease, control.grace)
        elif run.state == "running":
            from muxcore.runs.driven import DrivenRun
            from muxcore.runs.driver import Driver

            Driver(DrivenRun(context, run, lease, control)).drive()
        if runs.stored_run(journal, run.id).ended_at:
            return run_status(journal, run)  # while the lease keeps `prune` away
    finally:
        lease.leave()
    return run_status(journal, run)  # which records an interruption, if there was one


def _is_over(journal: Journal, run: RunRecord, plan: Plan | None) -> bool:
    if run.state == "done" and plan and plans.is_file(run.plan):
        return not editing.has_gained_work(journal, run, plan)
    return run.state in ("done", "aborted")


def resume(context: Context, run: RunRecord, control: Control, options: Options) -> RunStatus:
    if not options.retry and run.state in ("done", "aborted"):
        return run_status(context.journal, run)
    check_may_drive(context.journal, run)
    return drive(context, plan_of(context.journal, run) or run.plan, control, options)


def plan_of(journal: Journal, run: RunRecord) -> Plan | None:
    """From its file. None if it has no file, and the journal has all that one would say."""
    has_file = plans.is_file(run.plan) and os.path.exists(run.plan)
    return load_plan(run.plan) if has_file or runs.tally(journal, run.id).undefined else None


def check_may_drive(journal: Journal, run: RunRecord) -> None:
    if plans.is_managed(run.plan):
        raise Refused(
            f"run {run.id} is a job of a Temporal run, and only that starts it. Use "
            f"`muxcore retry {shlex.quote(run.plan)} --temporal ADDRESS`."
        )
    if not runs.is_newest(journal, run):
        raise Refused(
            f"run {run.id} was replaced by a fresh run. "
            f"See `muxcore status {shlex.quote(run.plan)}`."
        )


def resumable(journal: Journal, options: Options) -> dict[str, tuple[str, ...]]:
    """Every run with work to do and no driver, and which of the jobs to retry are in each."""
    chosen = {}
    for run in runs.unfinished_and_recent(journal, 0):
        stuck = [job.name for job in runs.jobs(journal, run.id) if job.state in _STUCK]
        retry = tuple(name for name in options.retry if name in stuck)
        free = options.takeover or not Lease(journal.root, run.plan).is_taken()
        has_work = (
            run.state != "parked" or admission.state_without_driver(journal, run.id) != "parked"
        )
        if (retry or (free and has_work)) and not plans.is_managed(run.plan):
            chosen[run.id] = retry
    if unknown := set(options.retry).difference(*chosen.values()):
        raise BadInput(
            f"no unfinished run has a parked job {min(unknown)!r}. See `muxcore status`."
        )
    return chosen


def _change(journal: Journal, path: str, plan: Plan | None, options: Options) -> admission.Change:
    def apply(run: RunRecord) -> None:
        for name in dict.fromkeys(options.retry):
            if not plans.is_managed(path):
                _check_retry(journal, run, name)
            editing.retry(
                journal, run, name, options.from_step, plan.jobs.get(name) if plan else None
            )
        if plan:
            editing.apply_plan(journal, run, plan)
        for name in options.retry:
            callers.forget(journal.root, run.id, name)  # this caller is the driver
        if options.retry:
            editing.ready_waiting_jobs(journal, run, plan)

    planned_backend = plan.backend if plan else None
    return admission.Change(path, apply, options.backend, planned_backend, bool(options.retry))


def _check_request(
    context: Context, change: admission.Change, plan: Plan | None, options: Options
) -> None:
    """Refuse now, without the lease and without a write, what the admission would refuse."""
    journal = context.journal
    if run := runs.newest_of_plan(journal, change.plan):
        admission.usable_backend(context, change, run)
        check_records(journal, run)
        for name in options.retry:
            _check_retry(journal, run, name)
        if plan:
            admission.check_plan(context, plan)
            with journal.snapshot():
                editing.check_edits(journal, run, plan)


def _check_retry(journal: Journal, run: RunRecord, name: str) -> None:
    job = runs.find_job(journal, run.id, name)
    if job is None or job.state not in _STUCK:
        raise BadInput(
            f"--retry takes a parked or aborted job, and {name!r} "
            f"{'is neither' if job else 'is not in the run'}. See `muxcore status {run.id}`."
        )
