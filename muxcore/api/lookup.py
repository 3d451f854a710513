"""Finding, listing and forgetting what is in the journal."""

from __future__ import annotations

import contextlib
import os
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from muxcore.api.launching import Launch, StrPath
from muxcore.errors import BackendError, BadInput
from muxcore.journal import Journal, launches, open_journal, runs
from muxcore.journal.launches import LaunchRecord
from muxcore.launches import panes
from muxcore.launches.folder import LaunchFolder
from muxcore.launches.observing import settle
from muxcore.launches.status import LaunchStatus, status_of
from muxcore.model.durations import Duration, seconds
from muxcore.system.locks import is_locked

if TYPE_CHECKING:
    from muxcore.api.running import Job, Run
    from muxcore.runs.status import RunStatus

RECENT_LAUNCHES, RECENT_RUNS = 50, 10


@dataclass(frozen=True)
class Index:
    launches: tuple[LaunchStatus, ...]
    runs: tuple[RunStatus, ...]


def get(ref: StrPath) -> Launch | Run | Job:
    """An id, else the newest launch of that name, else a plan's path. RUN:JOB names one job."""
    journal, ref = open_journal(), os.fspath(ref)
    if record := launches.find(journal, ref):
        return Launch(journal, record.id)
    if not runs.find_run(journal, ref) and (record := launches.newest_named(journal, ref)):
        return Launch(journal, record.id)
    if run := _find_run(journal, ref):
        return run
    run_ref, _, job = ref.rpartition(":")
    if job and (run := _find_run(journal, run_ref)):
        return run.job(job)
    raise BadInput(f"no launch, run or job is called {ref!r}. `muxcore status --all` lists them.")


def index(*, all: bool = False) -> Index:
    """What is live or unfinished, and what is recent."""
    journal = open_journal()
    for record in launches.live(journal):
        settle(journal, record.id)
    found = launches.live_and_recent(journal, -1 if all else RECENT_LAUNCHES)
    launch_statuses = tuple(status_of(journal, record) for record in found)
    if not (run_records := runs.unfinished_and_recent(journal, -1 if all else RECENT_RUNS)):
        return Index(launch_statuses, ())
    from muxcore.runs.status import run_status

    return Index(launch_statuses, tuple(run_status(journal, run) for run in run_records))


def prune(older_than: Duration = 0) -> list[str]:
    """Forget ended launches and runs whose panes are gone. Returns their ids."""
    journal = open_journal()
    cutoff = time.time() - seconds(older_than, "age")
    for record in launches.live(journal):
        settle(journal, record.id)
    forgotten = []
    ended = "WHERE state IN ('done', 'aborted') AND ended_at <= ? ORDER BY number"
    for run in runs.select_runs(journal, ended, cutoff):
        clause = "WHERE id IN (SELECT launch FROM attempts WHERE run = ?)"
        # While an earlier run of the plan is kept, it must not become the newest.
        oldest = runs.select_runs(journal, "WHERE plan = ? ORDER BY number LIMIT 1", run.plan)
        if oldest == [run] and all(map(_is_over, launches.select(journal, clause, run.id))):
            with journal.transaction():
                if runs.find_run(journal, run.id) == run:
                    runs.forget(journal, run.id)
                    forgotten.append(run.id)
            (journal.root / "drivers" / f"{run.id}.log").unlink(missing_ok=True)
    clause = "WHERE ended_at <= ? AND id NOT IN (SELECT launch FROM attempts)"
    over = [record.id for record in launches.select(journal, clause, cutoff) if _is_over(record)]
    with journal.transaction():
        for launch_id in over:
            journal.query("DELETE FROM launches WHERE id = ?", launch_id)
            journal.query("DELETE FROM messages WHERE recipient = ?", launch_id)
    _remove_unrecorded_folders(journal, set(over))
    return forgotten + over


def _find_run(journal: Journal, ref: str) -> Run | None:
    record = runs.find_run(journal, ref)
    with contextlib.suppress(OSError, ValueError):  # not every text is a path
        record = record or runs.newest_of_plan(journal, os.path.realpath(ref))
    if record is None:
        return None
    from muxcore.api.running import Run

    return Run(journal, record.id)


def _is_over(record: LaunchRecord) -> bool:
    try:
        return not record.is_live and not panes.exists(record)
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
