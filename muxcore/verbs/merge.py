import contextlib
import functools
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY
from typing import Annotated, NamedTuple

from muxcore.agents.activity import observe
from muxcore.context import Context
from muxcore.errors import BadInput, Refused
from muxcore.hints import hint
from muxcore.journal import Journal, launches, requests, runs, writer
from muxcore.model import merges, plans, recovery
from muxcore.model.documents import Report
from muxcore.model.keys import digest, key_for
from muxcore.model.options import Option
from muxcore.model.plans import Argv, JobDefinition, Step
from muxcore.model.records import OUTLINE, JobRecord, LaunchRecord, Merging, RunRecord
from muxcore.plans import schema
from muxcore.plans.loader import is_branch
from muxcore.runs import admission, edits
from muxcore.runs.waits import WaitCondition, wait
from muxcore.verbs import refs
from muxcore.verbs.clean import worktrees_named
from muxcore.verbs.request import REFS, Key, Request, StrPath
from muxcore.verbs.status import report_on
from muxcore.worktrees import changes, merging, registry
from muxcore.worktrees.notes import Worktree


class Work(NamedTuple):
    """A worktree to merge, and the job that does it."""

    worktree: Worktree
    plan: str
    name: str
    backend: str | None = None
    is_bare: bool = False  # the job is only there to merge, and has no checks of its own


class Merge(Request[tuple[Report, ...]]):
    """Merge the work of jobs or launches into a branch, once it passes their checks.

    It returns when each has been merged or has parked. The merges go on if the caller leaves.
    """

    verb = "merge"
    task = "plans and queues"
    examples = ("plan.toml:fix", "fix docs --into main --verify 'make test'", "plan.toml --squash")
    tool = """Merge the worktrees of jobs or launches into a branch, one at a time, each only if
    its checks pass on the merged tree. A job whose `state` is parked was not merged."""

    refs: Annotated[Sequence[StrPath], REFS]
    _: KW_ONLY
    into: Annotated[
        str | None, Option("the target (default: its `merge`, or where it started)", "BRANCH")
    ] = None
    verify: Annotated[
        str | Sequence[str] | None, Option("a shell command that must pass too", "C", once=True)
    ] = None
    squash: Annotated[bool, Option("make one plain commit of each")] = False
    key: Key = None

    def perform(self, context: Context) -> tuple[Report, ...]:
        journal, check = context.journal, self._check()
        if not self.refs:
            raise BadInput("nothing was named. Give a job, a launch or a plan.")
        named = (work for ref in self.refs for work in _named(journal, os.fspath(ref)))
        works = list({work.worktree.path: work for work in named}.values())
        options = {"target": self.into, "check": check, "squash": self.squash}
        key = key_for("merge", self.key, refs=[str(w.worktree.path) for w in works], **options)
        by_plan: dict[str, dict[Work, Merging]] = {}
        for place, work in enumerate(works):
            is_repeat = key and requests.find(journal, key._replace(scope=work.plan))
            if not (is_repeat or _is_cleaned(journal, work)):
                _check_is_ready(context, work)
                order = self._order(journal, work, check)._replace(since=time.time() + place / 1e3)
                by_plan.setdefault(work.plan, {})[work] = order
        for plan, orders in by_plan.items():
            apply = functools.partial(_enqueue, journal, orders)
            backend = next(iter(orders)).backend
            admission.reopen(context, plan, apply, key and key._replace(scope=plan), backend)
        jobs = {job.ref: job for work in works if (job := _job_of(journal, work))}
        for ref, job in jobs.items():  # in turn, so that a long queue is not looked at whole
            wait(context, {ref: job}, False, WaitCondition(context, (), None, None))
        return tuple(report_on(context, ref, job) for ref, job in jobs.items())

    def _check(self) -> Argv | None:
        if self.verify is None:
            return None
        given = self.verify if isinstance(self.verify, str) else list(self.verify)
        check: Argv = schema.command.read(given, "verify")
        return check

    def _order(self, journal: Journal, work: Work, check: Argv | None) -> Merging:
        """What was asked for now, or else earlier: by this verb, by the plan, or by the base."""
        worktree, job = work.worktree, _job_of(journal, work)
        repository = worktree.repository
        definition = runs.definition(journal, job) if job else None
        squash = bool(definition and definition.squash)
        if job and job.merging:
            squash, check = job.merge.squash, check or job.merge.verify
        target = _target(journal, work) if self.into is None else self.into
        if not (target and is_branch(target)) or target == worktree.branch:
            raise BadInput(f"name another branch for {worktree.branch} to go into, with --into.")
        merging.check_target(repository, target)
        has_lost_checks = work.is_bare and not check and worktree.notes().has_checks
        if has_lost_checks and not changes.is_untouched(worktree):
            raise Refused(
                f"the job of {worktree.branch} had a `verify`, which is gone with that job, so "
                "nothing was merged. Give a check with --verify; `--verify true` checks nothing."
            )
        last_step = len(definition.steps) - 1 if definition else 0
        order = Merging(repository.cwd, target, squash or self.squash, last_step, 0)
        return order._replace(is_asked_for=True, verify=check)


def usual_target(journal: Journal, ref: str) -> str | None:
    """The branch that `merge REF` would choose, for a front end that asks first."""
    with contextlib.suppress(BadInput, Refused):
        return next((_target(journal, work) for work in _named(journal, ref)), None)
    return None


def _target(journal: Journal, work: Work) -> str | None:
    job, notes = _job_of(journal, work), work.worktree.notes()
    if job and job.merging:
        return job.merge.target
    planned = definition.merge if job and (definition := runs.definition(journal, job)) else None
    return planned or notes.target or notes.source or work.worktree.repository.checkouts()[0].branch


def _named(journal: Journal, ref: str) -> Iterator[Work]:
    """A job merges its own worktree. Any other gets a job in its repository's queue for merges."""
    worktrees, thing = worktrees_named(journal, ref), None
    with contextlib.suppress(BadInput):  # a branch, or something that has been pruned
        thing = refs.resolve(journal, ref)
    if isinstance(thing, LaunchRecord):
        thing = runs.job_of_launch(journal, thing.id) or thing
    if isinstance(thing, RunRecord):
        done = [job for job in runs.jobs(journal, thing.id) if job.state == "done" or job.merging]
        if not (done := [job for job in done if registry.of(journal, job)]):
            raise Refused(f"{ref} has no finished job with a worktree. See {hint('report', ref)}.")
        yield from (work for job in done for work in _named(journal, job.ref))
        return
    for worktree in worktrees:
        if job := _owner(journal, worktree, thing):
            yield Work(worktree, runs.stored_run(journal, job.run).plan, job.name)
        else:
            queue = f"merges-{digest(str(worktree.repository.git_dir))[:6]}"
            backend = thing.backend if isinstance(thing, LaunchRecord) else None
            yield Work(worktree, queue, worktree.branch, backend, is_bare=True)


def _owner(
    journal: Journal, worktree: Worktree, named: JobRecord | LaunchRecord | None
) -> JobRecord | None:
    """The job that was named, or else the last to use the worktree, as its checks must pass."""
    parts = (ref.partition(":") for ref in reversed(worktree.notes().refs))
    users = (runs.find_job(journal, run, name) for run, _, name in parts)
    jobs = filter(None, [named if isinstance(named, JobRecord) else None, *users])
    job = next((each for each in jobs if _can_be_driven(journal, each)), None)
    is_taken_over = isinstance(named, LaunchRecord) and job and job.state == "aborted"
    return None if is_taken_over else job


def _can_be_driven(journal: Journal, job: JobRecord) -> bool:
    run = runs.stored_run(journal, job.run)
    is_whole = job.version != OUTLINE and not plans.is_managed(run.plan)
    return is_whole and runs.is_newest(journal, run)


def _job_of(journal: Journal, work: Work) -> JobRecord | None:
    run = runs.newest_of_plan(journal, work.plan)
    return runs.find_job(journal, run.id, work.name) if run else None


def _is_cleaned(journal: Journal, work: Work) -> bool:
    """`clean` removes only what is merged, so a finished job has nothing left to do."""
    job = _job_of(journal, work)
    return work.worktree.notes().is_cleaned and job is not None and job.state == "done"


def _check_is_ready(context: Context, work: Work) -> None:
    journal, worktree = context.journal, work.worktree
    if job := _job_of(journal, work):
        _check_has_finished(journal, job)
    if worktree.notes().is_cleaned or not worktree.repository.tip(worktree.branch):
        raise Refused(f"the branch {worktree.branch} is gone, so there is nothing to merge.")
    for launch in launches.live(journal):
        if registry.is_within(launch.cwd, worktree) and not (job and job.has_work):
            activity = observe(context, launch.id).launch.activity
            if activity in ("starting", "working", "blocked", "limited"):
                raise Refused(
                    f"the agent in {worktree.path} is {activity}, so nothing was merged. "
                    f"Let it finish: {hint('wait', launch.id, '--until', 'idle')}"
                )


def _check_has_finished(journal: Journal, job: JobRecord) -> None:
    """A job that has stopped at its last step may have been finished by hand."""
    is_at_last_step = job.steps_done == len(runs.steps(journal, job)) - 1 and not job.is_serving
    has_stopped = not job.has_work and is_at_last_step and runs.step_has_started(journal, job)
    if not (job.state == "done" or job.merging or has_stopped):
        raise Refused(
            f"job {job.ref} is {job.state.replace('_', ' ')}, and has steps left, so nothing was "
            f"merged. See {hint('status', job.ref)}."
        )


def _enqueue(journal: Journal, orders: dict[Work, Merging], run: RunRecord) -> None:
    for work, order in orders.items():
        if (job := _job_of(journal, work)) is None:
            step = Step(recovery.MERGE_ONLY, ("true",))
            bare = JobDefinition(work.name, order.cwd, {}, (), (step,), added=True)
            edits.add_job(journal, run, bare._replace(worktree=work.worktree.branch))
            job = runs.job_and_needs(journal, run.id, work.name)[0]
            writer.replace(journal, job, merges.queued(job, order))
        elif job.has_work:
            _check_is_the_same(job, order)
        else:
            _check_has_finished(journal, job)
            writer.replace(journal, job, merges.asked_for(job, order))
            edits.remember(journal, job)


def _check_is_the_same(job: JobRecord, order: Merging) -> None:
    """A merge that is under way is only waited for."""
    asked = (order.target, order.squash, order.verify)
    if not job.merging or (job.merge.target, job.merge.squash, job.merge.verify) != asked:
        raise Refused(
            f"job {job.ref} is at work already, on other terms. Wait for it, or abort it first: "
            f"{hint('abort', job.ref)}"
        )
