"""`prune`.

The newest run of a plan leaves an outline behind: which steps were done. Without the outline,
`up` would run the whole plan again.
"""

import contextlib
import math
import os
import time
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated

from muxcore.context import Context
from muxcore.errors import BackendError, BadInput, Refused
from muxcore.hints import hint
from muxcore.journal import Journal, environments, launches, requests, runs, writer
from muxcore.launches import panes, waiters
from muxcore.launches.evidence import reconcile
from muxcore.launches.folder import LaunchFolder
from muxcore.model import plans
from muxcore.model.documents import Kept, Pruned, WhyKept
from muxcore.model.options import Duration, Option, seconds
from muxcore.model.records import JobRecord, LaunchRecord, RunRecord
from muxcore.protocol import ReportsCommand
from muxcore.runs import edits
from muxcore.runs.damage import PRUNE_LOCK
from muxcore.runs.lease import Lease
from muxcore.system.locks import file_lock, is_locked
from muxcore.verbs import refs
from muxcore.verbs.request import REFS, Request, StrPath

Prunable = LaunchRecord | RunRecord | JobRecord
_OTHER_PRUNE = 600.0  # seconds to wait for another prune
_LEAVING = 5.0  # seconds for a driver to leave a run that has ended
_READING = 2.0  # seconds for those who wait for launches to read how they ended
_BACK_AT_PROMPT = 3.0  # seconds for a shell to take over from a command that has ended


class Prune(Request[Pruned]):
    """Delete the records and logs of what has ended.

    Launches whose panes are open are kept, unless `refs` names them or `close` is set.
    """

    verb = "prune"
    task = "start and stop"
    examples = ("tests", "--close --older-than 7d")
    makes_room = True

    older_than: Annotated[Duration, Option("keep those that ended more recently", "T")] = 0
    _: KW_ONLY
    refs: Annotated[Sequence[StrPath] | None, REFS] = None
    close: Annotated[bool, Option("close the panes of ended commands, so that those go too")] = (
        False
    )

    @property
    def is_safe_to_repeat(self) -> bool:
        """Once a launch is pruned, its name stands for an older launch."""
        return not self.refs

    def perform(self, context: Context) -> Pruned:
        journal, age = context.journal, seconds(self.older_than, "age")
        # With no age, also what is only now found to have ended.
        ended_by = time.time() - age if age else math.inf
        named = [
            each for ref in self.refs or () for each in _with_earlier_runs(journal, os.fspath(ref))
        ]
        with file_lock(journal.root / PRUNE_LOCK, context.deadline.within(_OTHER_PRUNE)):
            for record in launches.live(journal):
                reconcile(journal, record.id)
            pruner = _Pruner(context, ended_by, close=self.close, by_name=self.refs is not None)
            if self.refs is None:
                pruner.prune_everything()
            else:
                pruner.prune_these(named)
            environments.erase_unneeded(journal)
            with journal.transaction():
                for verb in ("clean", "restore", "sleep"):  # their keys belong to no launch or run
                    requests.forget(journal, verb)
            requests.remove_old_turns(journal.root)
            _remove_unrecorded_folders(journal)
            journal.scrub(rewrite=bool(pruner.forgotten))
        return Pruned(tuple(pruner.forgotten), tuple(pruner.kept))


class _Pruner:
    def __init__(self, context: Context, ended_by: float, *, close: bool, by_name: bool) -> None:
        self._context, self._journal, self._ended_by = context, context.journal, ended_by
        self._closes, self._by_name = close or by_name, by_name
        self._for_waiters = context.deadline.within(_READING)
        self.forgotten: list[str] = []
        self.kept: list[Kept] = []

    def prune_everything(self) -> None:
        for run in runs.ended(self._journal, self._ended_by):
            self._prune_run(run)
        self._prune_launches(launches.ended_outside_runs(self._journal, self._ended_by))
        left = runs.unfinished_and_recent(self._journal, 0)
        self.kept += [Kept(run.id, "unfinished") for run in left if run.state != "running"]

    def prune_these(self, named: Sequence[Prunable]) -> None:
        """If any of them has not ended, nothing is deleted."""
        journal = self._journal
        for thing in named:
            _check_has_ended(journal, thing)
        for thing in named:
            if isinstance(thing, RunRecord):
                self._await_driver(thing)
                if (run := journal.reread(thing)) and self._is_old_enough(run):
                    self._prune_run(run)
            else:
                found = filter(None, map(journal.reread, launches.belonging_to(journal, thing)))
                self._prune_launches(list(filter(self._is_old_enough, found)), _job(journal, thing))

    def _is_old_enough(self, thing: LaunchRecord | RunRecord) -> bool:
        return thing.ended_at is not None and thing.ended_at <= self._ended_by

    def _is_let_go(self, record: LaunchRecord) -> bool:
        """A launch that was named goes even if its waiter is slow."""
        folder = LaunchFolder(self._journal.root, record.id)
        self._for_waiters.until(lambda: not waiters.is_awaited(folder), every=0.02)
        return self._by_name or not waiters.is_awaited(folder)

    def _await_driver(self, run: RunRecord) -> None:
        limit = self._context.deadline.within(_LEAVING)
        limit.until(lambda: not self._is_driven(run), every=0.02)

    def _is_driven(self, run: RunRecord) -> bool:
        """A driver holds the lease from before it first reads the run until after it last does."""
        return runs.is_newest(self._journal, run) and Lease(self._journal.root, run.plan).is_taken()

    def _prune_run(self, run: RunRecord) -> None:
        journal, records = self._journal, launches.of_run(self._journal, run.id)
        if any(record.is_live for record in records) or self._is_driven(run):
            return
        if reasons := list(filter(None, map(self._why_keep, records))):
            self.kept.append(Kept(run.id, reasons[0]))
            return
        with journal.transaction():
            if journal.reread(run) != run or self._is_driven(run):
                return
            oldest, *_, newest = runs.of_plan(journal, run.plan) * 2
            if run == newest and self._leaves_outline(run):
                if run.pruned:
                    return
                for job in runs.jobs(journal, run.id):
                    edits.note_phase_to_retry(journal, job)
                writer.reduce_to_outline(journal, run)
            elif run == newest != oldest:
                return  # an earlier run is kept, and must not become the newest
            else:
                writer.forget_run(journal, run)
            writer.forget_launches(journal, [record.id for record in records])
            for path in journal.root.glob(f"drivers/{run.id}.*"):  # its log and environments
                path.unlink(missing_ok=True)
        if self._by_name or not run.pruned:
            self.forgotten.append(run.id)
        self._remove_folders(records)

    def _leaves_outline(self, run: RunRecord) -> bool:
        """A missing file may come back, as with a git branch, so its run goes only by name."""
        return plans.is_file(run.plan) and (not self._by_name or os.path.exists(run.plan))

    def _prune_launches(self, records: list[LaunchRecord], job: JobRecord | None = None) -> None:
        """The launches of an agent that was restored or woken go together, once it has ended."""
        journal, lines = self._journal, []
        for record in {record.first_id: record for record in records}.values():
            line, now = launches.line_of(journal, record), launches.current(journal, record)
            if now.state == "asleep":
                self.kept.append(Kept(now.id, "asleep"))
            elif all(map(self._is_old_enough, line)):
                awaited = [Kept(each.id, "awaited") for each in line if not self._is_let_go(each)]
                reasons = awaited or [Kept(e.id, why) for e in line if (why := self._why_keep(e))]
                self.kept += reasons[-1:]
                lines += [] if reasons else [line]
        with journal.transaction():
            unchanged = (
                line
                for line in lines
                if line and len(launches.line_of(journal, line[0])) == len(line)
            )
            over = [record for line in unchanged for record in line]
            if job:
                _check_has_ended(journal, job)  # it may have been retried meanwhile
                edits.note_phase_to_retry(journal, job)
            writer.forget_launches(journal, [record.id for record in over])
        self._remove_folders(over)

    def _remove_folders(self, records: list[LaunchRecord]) -> None:
        for record in records:
            folder = LaunchFolder(self._journal.root, record.id)
            if not is_locked(folder / "launcher.lock"):
                folder.remove()
            self.forgotten.append(record.id)

    def _why_keep(self, record: LaunchRecord) -> WhyKept | None:
        """What was named goes in any case, and a pane that could not be closed is left alone."""
        why = self._clear_pane(record)
        return None if self._by_name else why

    def _clear_pane(self, record: LaunchRecord) -> WhyKept | None:
        try:
            if not panes.exists(self._context, record):
                return None
            if not self._closes:
                return "pane_open"
            if self._is_in_use(record):
                return "pane_in_use"
            panes.close(self._context, record)
        except (BackendError, BadInput):
            return "backend_failed"  # so the pane may still be there
        return None

    def _is_in_use(self, record: LaunchRecord) -> bool:
        """A person may have gone on to run something else in the pane, such as this very prune."""
        backend, pane = panes.locate(self._context, record)

        def is_free() -> bool:
            holder = backend.current_command(pane) if isinstance(backend, ReportsCommand) else None
            return holder is None or holder.idle_shell

        since_end = max(0.0, time.time() - (record.ended_at or 0))
        patience = self._context.deadline.within(max(0.2, _BACK_AT_PROMPT - since_end))
        return not patience.until(is_free, every=0.02)


def _job(journal: Journal, thing: LaunchRecord | JobRecord) -> JobRecord | None:
    return thing if isinstance(thing, JobRecord) else runs.job_of_launch(journal, thing.id)


def _check_has_ended(journal: Journal, thing: Prunable) -> None:
    """A job that is parked or under way still needs the output of its launches."""
    owner = thing if isinstance(thing, RunRecord) else _job(journal, thing)
    owner = owner and journal.reread(owner)
    found = filter(None, map(journal.reread, launches.belonging_to(journal, thing)))
    going_on = (record for record in found if record.is_live or record.state == "asleep")
    unended: Prunable | None = next(going_on, None)
    if owner and owner.state not in ("done", "aborted"):
        unended = owner
    if unended:
        ref, state = unended.ref, unended.state.replace("_", " ")
        raise Refused(
            f"{unended.ref} is {state}, so nothing was pruned. Let it finish, or give it up: "
            f"{hint('abort', ref, then=['prune', ref])}"
        )


def _remove_unrecorded_folders(journal: Journal) -> None:
    """The folders that a killed launcher, or a killed prune, has left."""
    for path in journal.root.glob("launches/*"):
        with contextlib.suppress(FileNotFoundError):
            if (
                path.stat().st_mtime < time.time() - 3600
                and not is_locked(path / "launcher.lock")
                and not launches.find(journal, path.name)
            ):
                LaunchFolder(journal.root, path.name).remove()


def _with_earlier_runs(journal: Journal, ref: str) -> list[refs.Named]:
    """A plan's path stands for all its runs, and an id for that run alone."""
    found = refs.resolve(journal, ref)
    if isinstance(found, RunRecord) and ref != found.id:
        return list(runs.of_plan(journal, found.plan))
    return [found]
