"""How a request changes a run, whether or not that has a driver, and how the run gets one.

A live driver ends its run in the same transaction as its last look for work. So a change that is
written while the run is still `running` is seen by that driver. In any other case the request
waits for the lease, makes its change, and starts a driver of its own.
"""

import contextlib
import os
import shlex
import time
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from muxcore.context import Context
from muxcore.errors import BadInput, BadPlan, MuxcoreError, Refused, TimedOut
from muxcore.hints import hint
from muxcore.journal import Journal, messages, new_id, requests, runs, writer
from muxcore.model import plans, recovery
from muxcore.model.documents import RunStatus
from muxcore.model.keys import RequestKey
from muxcore.model.plans import JobDefinition, Plan
from muxcore.model.records import OUTLINE, JobRecord, RunRecord
from muxcore.plans.loader import load_plan
from muxcore.plugins import backends
from muxcore.runs import aborts, edits, steps, workplace
from muxcore.runs.damage import check_journal, check_records
from muxcore.runs.driver import Driver, detach
from muxcore.runs.lease import DEFAULT_GRACE, Control, DrivenRun, Lease
from muxcore.runs.status import record_ending, run_status, state_without_driver

_STUCK = ("parked", "aborted")
_CHANGING_HANDS = 120.0  # seconds for a driver to finish coming or going


class Change(NamedTuple):
    """What a request wants of the newest run of a plan or queue."""

    plan: str
    apply: Callable[[RunRecord], None]  # called inside a transaction
    backend: str | None = None  # asked for on a command line
    planned_backend: str | None = None
    ends_abort: bool = False  # it is meant to go on even if the run was aborted
    key: RequestKey | None = None
    job: str | None = None  # the job that the key is pruned with; by default, the run
    gives_way: bool = False  # a driver that it starts yields to `run` and `resume`

    def key_in(self, run: RunRecord) -> RequestKey | None:
        """Each run has its own keys for `add`, as it has its own names for jobs."""
        return self.key._replace(scope=run.id) if self.key and self.key.verb == "add" else self.key

    def is_repeat(self, journal: Journal, run: RunRecord | None) -> bool:
        return bool(run and requests.find(journal, self.key_in(run)))

    def apply_once(self, journal: Journal, run: RunRecord) -> bool:
        """False if an earlier request with the same key has made this change."""
        if self.is_repeat(journal, run):
            return False
        self.apply(run)
        requests.claim(journal, self.key_in(run), f"{run.id}:{self.job}" if self.job else run.id)
        return True


def check_jobs(context: Context, place: str, jobs: Collection[JobDefinition]) -> None:
    """Refuse what reading a plan cannot know to be wrong: its agents and its repositories."""
    steps.check_agents(context.plugins, place, jobs)
    workplace.check(context.journal, place, jobs)


def check_plan(context: Context, plan: Plan, *, fresh: bool = False) -> None:
    """Check the new jobs, and edited jobs with work. A finished job's branch may have moved."""
    run = None if fresh else runs.newest_of_plan(context.journal, plan.path)
    stored = {job.name: job for job in runs.jobs(context.journal, run.id)} if run else {}
    unchecked = [
        job
        for job in plan.jobs.values()
        if (old := stored.get(job.name)) is None or (old.has_work and old.version != job.digest())
    ]
    check_jobs(context, plan.path, unchecked)
    if plan.budget:
        steps.check_measurable(context.plugins, plan.path, plan.jobs.values())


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
        aborts.abort_run(context, newest)
    if earlier:
        check_records(journal, earlier)
        aborts.complete_aborts(context, earlier.id)
    with journal.transaction(synced=True):
        if earlier is None:
            run = RunRecord(
                f"r{new_id()}", change.plan, "running", backend, False, 0, 0, time.time()
            )
            writer.add(journal, run)
        elif (run := runs.stored_run(journal, earlier.id)).state == "running":
            record_ending(journal, run, "interrupted")  # its driver died unnoticed
        is_new = change.apply_once(journal, run)
        if run.state == "aborted" and not (is_new and change.ends_abort):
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


def usable_backend(context: Context, change: Change, earlier: RunRecord | None) -> tuple[str, bool]:
    """The backend's name, and whether it was asked for on a command line, now or earlier."""
    asked = change.backend or (earlier.backend if earlier and earlier.backend_asked else None)
    named = asked or change.planned_backend or (earlier.backend if earlier else None)
    backend = backends.choose(context.plugins, named)
    try:
        backends.create(context.plugins, backend)
    except BadInput as error:
        if backend != change.planned_backend:
            raise
        raise BadPlan(f"{change.plan}: `backend`: {error}") from error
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
            edits.stand_in_for_adder(journal, runs.job_and_needs(journal, run.id, name)[0])
            writer.change(journal, message, wakes=True)  # so that it gets another try


class Options(NamedTuple):
    backend: str | None = None
    fresh: bool = False
    retry: tuple[str, ...] = ()
    takeover: bool = False
    detach: bool = False
    killable: bool = False  # this process is a driver and nothing else
    from_step: str | None = None
    key: RequestKey | None = None  # the caller holds its turn


def drive(context: Context, plan: Plan | str, control: Control, options: Options) -> RunStatus:
    """Returns once the run has ended or been left, or has its detached driver.

    Given only a plan's path or name, it drives the jobs as the journal defines them.
    """
    journal, key = context.journal, options.key
    if earlier := requests.find(journal, key):
        run = runs.stored_run(journal, earlier.owner)
        has_driver = Lease(journal.root, run.plan).is_taken()  # which refuses one who would drive
        is_settled = options.detach if has_driver else earlier.outcome is not None
        if is_settled or not runs.is_newest(journal, run):
            return run_status(journal, run)
        # The earlier request made its change and was then cut off, so only the driving is left.
        options = options._replace(fresh=False, retry=(), takeover=False, key=None)
    status = _drive(context, plan, control, options)
    if key:
        with contextlib.suppress(MuxcoreError):  # an error would hide how the run has ended
            requests.finish(journal, key)
    return status


def _drive(context: Context, plan: Plan | str, control: Control, options: Options) -> RunStatus:
    journal, edited = context.journal, plan if isinstance(plan, Plan) else None
    change = _change(journal, plan if isinstance(plan, str) else plan.path, edited, options)
    lease = Lease(journal.root, change.plan)
    owner = lease.owner()
    if options.takeover or (owner and owner.gives_way):
        # A request that will be refused must not cost the run its driver.
        _check_request(context, change, edited, options)
    try:
        lease.take(context.deadline.clock, killable=options.killable, takeover=options.takeover)
        run = None if options.fresh else newest_run(journal, change.plan)
        if run is None or options.retry or not _is_over(journal, run, edited):
            if edited:
                check_plan(context, edited, fresh=options.fresh)
            run = admit(
                context, change, fresh=options.fresh, if_needed=plans.is_managed(change.plan)
            )
        if run.state == "running" and options.detach:
            detach(journal, run, lease, control.grace)
        elif run.state == "running":
            Driver(DrivenRun(context, run, lease, control)).drive()
        if runs.stored_run(journal, run.id).ended_at:
            return run_status(journal, run)  # while the lease keeps `prune` away
    finally:
        lease.leave()
    return run_status(journal, run)  # which records an interruption, if there was one


def _is_over(journal: Journal, run: RunRecord, plan: Plan | None) -> bool:
    if run.state == "done" and plan and plans.is_file(run.plan):
        return not edits.has_gained_work(journal, run, plan)
    return run.state in ("done", "aborted")


def resume(context: Context, run: RunRecord, control: Control, options: Options) -> RunStatus:
    if not options.retry and run.state in ("done", "aborted"):
        return run_status(context.journal, run)
    check_may_drive(context.journal, run)
    return drive(context, plan_of(context.journal, run) or run.plan, control, options)


def plan_of(journal: Journal, run: RunRecord) -> Plan | None:
    """The run's plan, read from its file. None if there is no file, and none is needed."""
    has_file = plans.is_file(run.plan) and os.path.exists(run.plan)
    return load_plan(run.plan) if has_file or runs.lacks_definitions(journal, run.id) else None


def check_may_drive(journal: Journal, run: RunRecord) -> None:
    if plans.is_managed(run.plan):
        raise Refused(
            f"run {run.id} is a job of a Temporal run, and only that starts it. Use "
            f"`muxcore retry {shlex.quote(run.plan)} --temporal ADDRESS`."
        )
    if not runs.is_newest(journal, run):
        raise Refused(f"run {run.id} was replaced by a fresh run. See {hint('status', run.plan)}.")


def resumable(journal: Journal, options: Options) -> dict[str, tuple[str, ...]]:
    """Every run with work to do and no driver, and which of the jobs to retry are in each."""
    begun = requests.scopes(journal, options.key) if options.key else []
    chosen = dict.fromkeys(begun, options.retry)  # by an earlier request with the same key
    for run in runs.unfinished_and_recent(journal, 0):
        stuck = [job.name for job in runs.jobs(journal, run.id) if job.state in _STUCK]
        retry = tuple(name for name in options.retry if name in stuck)
        free = options.takeover or not Lease(journal.root, run.plan).is_taken()
        has_work = run.state != "parked" or state_without_driver(journal, run.id) != "parked"
        if (retry or (free and has_work)) and not plans.is_managed(run.plan):
            chosen.setdefault(run.id, retry)
    if unknown := set(options.retry).difference(*chosen.values()):
        raise BadInput(
            f"no unfinished run has a parked job {min(unknown)!r}. See {hint('status')}."
        )
    return chosen


def _change(journal: Journal, path: str, plan: Plan | None, options: Options) -> Change:
    def apply(run: RunRecord) -> None:
        for name in dict.fromkeys(options.retry):
            if not plans.is_managed(path):
                _check_retry(journal, run, name)
            edited = plan.jobs.get(name) if plan else None
            edits.retry(journal, run, name, edits.Start(options.from_step), edited)
        if plan:
            edits.apply_plan(journal, run, plan)
        for name in options.retry:
            edits.forget(journal.root, run.id, name)  # this caller is the driver
        if options.retry:
            edits.ready_waiting_jobs(journal, run, plan)

    planned_backend = plan.backend if plan else None
    return Change(path, apply, options.backend, planned_backend, bool(options.retry), options.key)


def _check_request(context: Context, change: Change, plan: Plan | None, options: Options) -> None:
    """Refuse now, without the lease and without a write, what the admission would refuse."""
    journal = context.journal
    if run := runs.newest_of_plan(journal, change.plan):
        usable_backend(context, change, run)
        check_records(journal, run)
        for name in options.retry:
            _check_retry(journal, run, name)
        if plan:
            check_plan(context, plan)
            with journal.snapshot():
                edits.check_edits(journal, run, plan)


def _check_retry(journal: Journal, run: RunRecord, name: str) -> None:
    job = runs.find_job(journal, run.id, name)
    if job is None or job.state not in _STUCK:
        raise BadInput(
            f"--retry takes a parked or aborted job, and {name!r} "
            f"{'is neither' if job else 'is not in the run'}. See {hint('status', run.id)}."
        )


def up(context: Context, path: str, plan: Plan | None, backend: str | None) -> RunRecord:
    def apply(run: RunRecord) -> None:
        if plan:
            edits.apply_plan(context.journal, run, plan)

    if plan:
        check_plan(context, plan)
    change = Change(path, apply, backend, plan.backend if plan else None)
    return _hand_over(context, change, changes_backend=True)


def add(
    context: Context, path: str, job: JobDefinition, parallel: int | None, key: RequestKey | None
) -> RunRecord:
    """A plan that has no run yet starts too. Later edits of its file are left for `up`."""
    journal = context.journal
    earlier = runs.newest_of_plan(journal, path)
    is_stored = earlier and not runs.lacks_definitions(journal, earlier.id)
    plan = load_plan(path) if plans.is_file(path) and not is_stored else None

    def apply(run: RunRecord) -> None:
        if plan and (run.generation == 0 or runs.lacks_definitions(journal, run.id)):
            edits.apply_plan(journal, run, plan)
        edits.keep_aborted(journal, run)
        edits.add_job(journal, run, job)
        if parallel:
            writer.change(journal, run, parallel=parallel)

    backend = None if earlier or plan else job.steps[0].backend  # a queue takes its first job's
    planned_backend = plan.backend if plan else None
    change = Change(path, apply, backend, planned_backend, ends_abort=True, key=key, job=job.name)
    if not change.is_repeat(journal, earlier):
        check_jobs(context, path, [*(plan.jobs.values() if plan else ()), job])
    return _hand_over(context, change)


def retry(
    context: Context, jobs: Sequence[JobRecord], start: edits.Start, key: RequestKey | None
) -> RunRecord:
    """The jobs are of one run. Each is read again from the plan, where it may have been mended."""
    journal = context.journal
    run, stored = runs.stored_run(journal, jobs[0].run), [runs.definition(journal, j) for j in jobs]
    pruned = any(each.has_work and each.version == OUTLINE for each in runs.jobs(journal, run.id))
    are_added = all(each and each.added for each in stored)
    plan = None if are_added and not pruned else plan_of(journal, run)
    edited = [plan.jobs.get(job.name) if plan else None for job in jobs]

    def apply(newest: RunRecord) -> None:
        runs.stored_run(journal, run.id)  # if that was pruned meanwhile, `newest` is a new run
        for job, new in zip(jobs, edited, strict=True):
            edits.retry(journal, newest, job.name, start, new)
            if new and ([*new.needs], [*new.after]) != (job.needed, job.awaited):
                edits.check_stored_needs(journal, newest)
        if plan:
            edits.apply_budget(journal, newest, plan)
        if plan and runs.lacks_definitions(journal, newest.id):
            edits.apply_plan(journal, newest, plan)
        for job in jobs:
            edits.remember(journal, runs.job_and_needs(journal, newest.id, job.name)[0])
        edits.ready_waiting_jobs(journal, newest, plan)

    change = Change(run.plan, apply, ends_abort=True, key=key, job=jobs[0].name)
    if not change.is_repeat(journal, run):
        either = (new or old for new, old in zip(edited, stored, strict=True))
        check_jobs(context, run.plan, list(filter(None, either)))
    aborts.complete_aborts(context, run.id)  # so that no two tries overlap
    return _hand_over(context, change)


def reopen(
    context: Context,
    path: str,
    change_jobs: Callable[[RunRecord], None],
    key: RequestKey | None = None,
    backend: str | None = None,
) -> RunRecord:
    """Give some of a run's jobs more work, as they are stored. `backend` is for a new queue."""
    journal = context.journal
    earlier = runs.newest_of_plan(journal, path)
    plan = load_plan(path) if earlier and runs.lacks_definitions(journal, earlier.id) else None

    def apply(run: RunRecord) -> None:
        if plan:
            edits.apply_plan(journal, run, plan)
        edits.keep_aborted(journal, run)
        change_jobs(run)

    if earlier:
        aborts.complete_aborts(context, earlier.id)
    change = Change(
        path, apply, None if earlier else backend, ends_abort=True, key=key, gives_way=True
    )
    return _hand_over(context, change)


def _hand_over(context: Context, change: Change, *, changes_backend: bool = False) -> RunRecord:
    """Make the change under the run's live driver, or else start a driver in the background."""
    journal, limit = context.journal, context.deadline.within(_CHANGING_HANDS)
    lease = Lease(journal.root, change.plan)
    while not limit.over:
        if lease.try_to_take():
            return _start_driver(context, change, lease)
        if run := _driven_run(journal, lease):
            backend = (run.backend, run.backend_asked)
            if changes_backend:
                backend = usable_backend(context, change, run)
            with journal.transaction(synced=True):
                if run := _driven_run(journal, lease):
                    change.apply_once(journal, run)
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
        run = admit(context, change, if_needed=True)
        if run.state == "running":
            detach(context.journal, run, lease, DEFAULT_GRACE, gives_way=change.gives_way)
        return run
    finally:
        lease.leave()


def _driven_run(journal: Journal, lease: Lease) -> RunRecord | None:
    """The plan's run, if the lease's owner has been admitted to it and has not ended it."""
    run, owner = runs.newest_of_plan(journal, lease.plan), lease.owner()
    return run if run and owner and (run.state, run.owner) == ("running", owner.pid) else None
