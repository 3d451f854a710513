"""Forgets launches and runs that have ended, once their panes are gone."""

import contextlib
import time

from muxcore.context import Context
from muxcore.errors import BackendError, BadInput
from muxcore.journal import Journal, launches, runs, writer
from muxcore.launches import panes
from muxcore.launches.folder import LaunchFolder
from muxcore.launches.observing import settle
from muxcore.model.launches import LaunchRecord
from muxcore.runs.lease import Lease
from muxcore.system.locks import is_locked


def prune(context: Context, ended_by: float) -> list[str]:
    journal, forgotten = context.journal, []
    for record in launches.live(journal):
        settle(journal, record.id)
    for run in runs.ended(journal, ended_by):
        oldest, *later = runs.of_plan(journal, run.plan) or [run]
        # While an earlier run of the plan is kept, it must not become the newest. And a driver
        # that is just leaving still has its summary to read.
        if oldest != run or (not later and Lease(journal.root, run.plan).is_taken()):
            continue
        if all(_is_over(context, record) for record in launches.of_run(journal, run.id)):
            with journal.transaction():
                if journal.reread(run) == run:
                    writer.forget_run(journal, run)
                    forgotten.append(run.id)
                    for path in journal.root.glob(f"drivers/{run.id}.*"):  # log and environments
                        path.unlink(missing_ok=True)
    ended = launches.ended_outside_runs(journal, ended_by)
    over = [record.id for record in ended if _is_over(context, record)]
    writer.forget_launches(journal, over)
    _remove_unrecorded_folders(journal, set(over))
    return forgotten + over


def _is_over(context: Context, record: LaunchRecord) -> bool:
    try:
        return not record.is_live and not panes.exists(context, record)
    except (BackendError, BadInput):
        return False  # its backend cannot say, so the pane may still be there


def _remove_unrecorded_folders(journal: Journal, forgotten: set[str]) -> None:
    """Those just forgotten, and those of launchers that died before they recorded anything."""
    for path in journal.root.glob("launches/*"):
        with contextlib.suppress(FileNotFoundError):
            old = path.name in forgotten or path.stat().st_mtime < time.time() - 3600
            if (
                old
                and not is_locked(path / "launcher.lock")
                and not launches.find(journal, path.name)
            ):
                LaunchFolder(journal.root, path.name).remove()
