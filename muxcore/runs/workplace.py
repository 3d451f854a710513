"""Gets a worktree ready for a job or a launch: its base, its making and its `setup`."""

import contextlib
import functools
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Literal

from muxcore.agents import accounts
from muxcore.context import Context
from muxcore.errors import BadInput, MuxcoreError, StorageError, TimedOut
from muxcore.hints import hint
from muxcore.journal import Journal, launches, requests, runs, writer
from muxcore.launches import launcher
from muxcore.launches.evidence import reconcile
from muxcore.launches.launcher import Launcher, LaunchSpec
from muxcore.model import recovery
from muxcore.model.keys import digest
from muxcore.model.plans import Argv, JobDefinition
from muxcore.model.records import JobRecord, LaunchRecord
from muxcore.model.schemas import quoted, read_table
from muxcore.monitor import USUAL
from muxcore.plans import schema
from muxcore.plans.loader import is_branch
from muxcore.runs.steps import CurrentStep
from muxcore.worktrees import changes, making, merging, registry
from muxcore.worktrees.git import Git, GitFailed, Repository
from muxcore.worktrees.making import Start
from muxcore.worktrees.notes import Period, SetupLaunch, Worktree

Pinner = Callable[[JobRecord, JobDefinition | None, JobDefinition], None]


def check(journal: Journal, plan: str, jobs: Collection[JobDefinition]) -> None:
    """Refuse a worktree that could not be made or merged. It may name an earlier job's branch."""
    run = runs.newest_of_plan(journal, plan) if any(job.base or job.merge for job in jobs) else None
    others = list(filter(None, runs.branches(journal, run.id, None).values())) if run else []
    making.check(plan, jobs, others)
    merging.check(plan, jobs, {*others, *(job.worktree for job in jobs)})


def pinner(journal: Journal) -> Pinner:
    """Pins the base of a job that is added, or whose edit names another. All get one HEAD."""

    @functools.cache
    def commit(cwd: str, revision: str | None) -> str | None:
        with contextlib.suppress(GitFailed):
            return revision and Git(cwd).commit(revision)
        return None

    def pin(job: JobRecord, old: JobDefinition | None, new: JobDefinition) -> None:
        wanted = (new.cwd, making.revision_to_pin(new))
        if old is None or wanted != (old.cwd, making.revision_to_pin(old)):
            writer.change(journal, job, head=commit(*wanted))

    return pin


class Setup:
    """A worktree's `setup` command. It passes once, whichever job or launch runs it."""

    def __init__(self, journal: Journal, worktree: Worktree, command: Argv | None) -> None:
        self._journal, self._worktree, self._command = journal, worktree, command

    def state(self) -> Literal["passed", "running", "due"]:
        launch = self._settle()
        if self._command is None or digest(self._command) in self._worktree.notes().set_up:
            return "passed"
        return "running" if launch and launch.is_live else "due"

    def note_start(self, launch_id: str) -> None:
        """Before the launch is recorded, and with the worktree's `in_use` lock held until it is."""
        started = SetupLaunch(digest(self._command), str(self._journal.root), launch_id)
        self._worktree.note(setting_up=started)

    def _settle(self) -> LaunchRecord | None:
        """The launch of the last `setup`, whose starter may have died. Its ending is noted."""
        worktree, notes = self._worktree, self._worktree.notes()
        if not (last := notes.setting_up) or last.command in notes.set_up:
            return None
        journal = registry.journal_at(last.state_dir, self._journal)
        if not journal or not launches.find(journal, last.id):
            return None
        launch = reconcile(journal, last.id)
        worktree.note_more(prepared=_periods([launch]))
        if launch.succeeded:
            git = worktree.repository.git.at(worktree.path)
            with contextlib.suppress(GitFailed):
                if not notes.worked and git.commit("HEAD") == notes.base:
                    worktree.note(tree_after_setup=changes.snapshot(git, skip_faults=True))
            worktree.note_more(set_up=[last.command])
        return launch


class Workplace:
    """The worktree of one job, as its worker sees it."""

    def __init__(self, context: Context, definition: JobDefinition) -> None:
        self._context, self._definition = context, definition
        self._is_claimed = False  # its notes name this job

    @functools.cached_property
    def worktree(self) -> Worktree:
        return Worktree(Repository(self._definition.cwd), self._definition.worktree or "")

    @property
    def setup(self) -> Setup:
        return Setup(self._context.journal, self.worktree, self._definition.setup)

    def around(self, current: CurrentStep) -> CurrentStep:
        with contextlib.suppress(BadInput):  # `make` says what is wrong
            return current._replace(directory=str(self.worktree.path), worktree=self.worktree)
        return current

    def is_whole(self) -> bool:
        return self._is_claimed and making.is_whole(self.worktree)

    def make(self, job: JobRecord) -> None:
        """It gives up if the driver must leave. Raises `BadInput` if it cannot be done."""
        context, definition = self._context, self._definition
        plan = runs.stored_run(context.journal, job.run).plan
        refs = (job.run, plan, job.ref, f"{plan}:{job.name}", job.name)
        start = Start(job.head, definition.base, definition.merge)
        try:
            making.make(context, self.worktree, start, refs)
            if not job.merging:
                self.worktree.note(has_checks=any(step.verify for step in definition.steps))
        except TimedOut:
            return
        except StorageError as error:  # the repository's, which must not stop other jobs
            raise BadInput(f"its worktree cannot be made: {error.__cause__ or error}.") from None
        if not (self._is_claimed or job.merging):
            context.report(f"{job.name}: its worktree is {self.worktree.path}")
        self._is_claimed = True

    def note_launches(self, job: JobRecord) -> None:
        """Note when the job's commands ran, so that `clean` can tell their files from others'."""
        journal = self._context.journal
        of_setup = {each.launch for each in runs.attempts(journal, job) if each.kind == "setup"}
        found = (each for each in launches.belonging_to(journal, job) if each.id not in of_setup)
        with contextlib.suppress(BadInput, StorageError):  # `clean` then only keeps more
            if self.worktree.exists:
                self.setup.state()
                self.worktree.note_more(worked=_periods(found))


def setup_failure(context: Context, launch: LaunchRecord) -> str:
    """It follows "its setup"."""
    if launch.state == "lost" or launch.stop_reason == "abort":
        return f"was {launch.state}"
    return recovery.failure_of("command", launch) + accounts.last_words(context, launch)


def for_launch(
    directory: str, options: Mapping[str, Any]
) -> tuple[str, Callable[[Context, LaunchSpec], LaunchRecord]]:
    """Where a launch with these options will run, and the function that starts it."""
    given = read_table(options, schema.JOB, "the launch")
    if not is_branch(branch := given["worktree"]):
        raise BadInput(f"git allows no branch called {quoted(branch)}. Choose another.")
    worktree = Worktree(Repository(directory), branch)
    start = functools.partial(_launch, worktree, given.get("base"), given.get("setup"))
    return str(worktree.path), start


def _launch(
    worktree: Worktree, base: str | None, setup: Argv | None, context: Context, spec: LaunchSpec
) -> LaunchRecord:
    """Make the worktree, see its `setup` through, and start the launch there."""
    spec.check()
    with worktree.repository.locked(worktree.in_use, context.deadline):
        if requests.find(context.journal, spec.key):
            return launcher.launch(context, spec)  # a repeat, which makes nothing
        if namesake := spec.name and launches.newest_named(context.journal, spec.name):
            reconcile(context.journal, namesake.id)
            launcher.check_name_is_free(context.journal, spec.name)
        if base:
            making.Survey(worktree.repository).commit(base)  # even if its branch has one already
        making.make(context, worktree, Start(base=base), [spec.name] if spec.name else [])
        spec = spec._replace(cwd=os.fspath(worktree.path), env={**worktree.env(), **spec.env})
        spec = spec._replace(recipe=spec.recipe and spec.recipe._replace(env=worktree.env()))
        if setup:
            _set_up(context, worktree, spec, setup)
        record = launcher.launch(context, spec)
    with contextlib.suppress(MuxcoreError):  # it has started, whatever goes wrong now
        worktree.note_more(refs=[record.id])
    return record


def _set_up(context: Context, worktree: Worktree, spec: LaunchSpec, command: Argv) -> None:
    journal = context.journal
    setup, own = Setup(journal, worktree, command), None
    while (state := setup.state()) != "passed":
        if context.deadline.over:
            raise TimedOut("the launch was cancelled, and has not started. Its setup goes on.")
        if state == "running":
            context.deadline.pause(USUAL)
        elif own:
            cause = setup_failure(context, reconcile(journal, own)).rstrip(".")
            raise MuxcoreError(
                f"the command was not started, as its setup {cause}. "
                f"Look at {hint('logs', own)}, fix the cause, then launch it again."
            )
        else:
            title = f"{spec.name or worktree.branch} (setup)"
            plain = LaunchSpec(command, spec.cwd, spec.env, spec.options, title=title)
            with Launcher(context, plain._replace(timeout=spec.timeout, close=True)) as starting:
                setup.note_start(own := starting.id)
                starting.record()
                starting.start()
            context.report(f"running its setup, as launch {own}")


def _periods(found: Iterable[LaunchRecord]) -> list[Period]:
    """A lost launch is left out, as it may have ended long before anyone noticed."""
    return [
        Period(each.created_at, each.ended_at)
        for each in found
        if each.ended_at and each.started_at and each.state != "lost"
    ]
