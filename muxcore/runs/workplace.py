"""Gets a worktree ready for a job or a launch: its base, its making and its `setup`."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Literal

from muxcore.context import Context
from muxcore.errors import BadInput, MuxcoreError, TimedOut
from muxcore.hints import hint
from muxcore.journal import Journal, launches, runs, writer
from muxcore.launches import launcher
from muxcore.launches.evidence import reconcile
from muxcore.launches.launcher import Launcher, LaunchSpec
from muxcore.model import recovery
from muxcore.model.keys import digest
from muxcore.model.plans import Argv, JobDefinition
from muxcore.model.records import JobRecord, LaunchRecord
from muxcore.monitor import RELAXED, Monitor
from muxcore.worktrees import changes, making, registry
from muxcore.worktrees.git import Git, GitFailed, Repository
from muxcore.worktrees.making import Start
from muxcore.worktrees.notes import Period, SetupLaunch, Worktree

Pinner = Callable[[JobRecord, JobDefinition | None, JobDefinition], None]


def pinner(journal: Journal) -> Pinner:
    """Pins the base of a job that is added, or whose edit names another. All get one HEAD."""

    @functools.cache
    def commit(cwd: str, revision: str | None) -> str | None:
        with contextlib.suppress(GitFailed):
            return revision and Git(cwd).commit(revision)
        return None

    def pin(job: JobRecord, old: JobDefinition | None, new: JobDefinition) -> None:
        wanted = (new.cwd, making.revision_to_pin(new))
        if wanted != ((old.cwd, making.revision_to_pin(old)) if old else (new.cwd, None)):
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

    def __init__(self, context: Context, definition: JobDefinition, branch: str) -> None:
        self._context, self._definition = context, definition
        self.worktree = Worktree(Repository(definition.cwd), branch)
        self.setup = Setup(context.journal, self.worktree, definition.setup)
        self._is_claimed = False

    def is_ready(self) -> bool:
        return self._is_claimed and making.is_whole(self.worktree)

    def make(self, job: JobRecord) -> None:
        """It gives up if the driver must leave. Raises `BadInput` if git refuses."""
        context, definition = self._context, self._definition
        plan = runs.stored_run(context.journal, job.run).plan
        refs = (job.run, plan, job.ref, f"{plan}:{job.name}", job.name)
        with contextlib.suppress(TimedOut):
            start = Start(job.head, definition.base, definition.merge)
            making.make(context, self.worktree, start, refs)
            if not self._is_claimed:
                context.report(f"{job.name}: its worktree is {self.worktree.path}")
            self._is_claimed = True

    @contextlib.contextmanager
    def turn_to_set_up(self) -> Iterator[bool]:
        """False if `setup` is not for this job to start now."""
        with contextlib.ExitStack() as held:
            try:
                at_once = self._context.deadline.within(0)
                held.enter_context(self.worktree.repository.locked(self.worktree.in_use, at_once))
            except TimedOut:
                is_free = False
            else:
                is_free = True
            yield is_free and self.setup.state() == "due"

    def note_launches(self, job: JobRecord) -> None:
        """Note when the job's commands ran, so that `clean` can tell their files from others'."""
        journal = self._context.journal
        of_setup = {each.launch for each in runs.attempts(journal, job) if each.kind == "setup"}
        found = (each for each in launches.belonging_to(journal, job) if each.id not in of_setup)
        self.setup.state()
        self.worktree.note_more(worked=_periods(found))


def for_launch(directory: str, branch: str, base: str | None) -> Worktree:
    """Refuses a worktree that could not be made."""
    survey = making.Survey(repository := Repository(directory))
    if branch.startswith("-") or branch in ("HEAD", "@") or "\0" in branch or not repository.git.holds("check-ref-format", f"refs/heads/{branch}"):
        raise BadInput(f"git allows no branch called {branch[:200]!r}. Choose another.")
    survey.check(branch, base)
    if base is not None and branch not in survey.begun:
        survey.commit(base)
    return Worktree(repository, branch)


def launch_in(
    context: Context, worktree: Worktree, spec: LaunchSpec, base: str | None, setup: Argv | None
) -> LaunchRecord:
    """Make the worktree, see its `setup` through, and start the launch there."""
    with worktree.repository.locked(worktree.in_use, context.deadline):
        making.make(context, worktree, Start(base=base), [spec.name] if spec.name else [])
        spec = spec._replace(cwd=os.fspath(worktree.path), env={**worktree.env(), **spec.env})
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
            context.deadline.pause(RELAXED)
        elif own:
            raise MuxcoreError(
                f"the command was not started, as its setup {_fate(reconcile(journal, own))}. "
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
            Monitor(context, own).until_record(lambda record: not record.is_live)


def _fate(launch: LaunchRecord) -> str:
    if launch.state in ("lost", "aborted"):
        return f"was {launch.state}"
    return recovery.failure_of("command", launch)


def _periods(found: Iterable[LaunchRecord]) -> list[Period]:
    """A lost launch is left out, as it may have ended long before anyone noticed."""
    return [
        Period(each.created_at, each.ended_at)
        for each in found
        if each.ended_at and each.started_at and each.state != "lost"
    ]
