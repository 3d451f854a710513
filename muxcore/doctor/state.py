"""The health of the state directory, and what its launch directories show by themselves."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from muxcore.doctor.findings import Check, Trace, from_error, without_secrets
from muxcore.errors import CorruptState, MuxcoreError
from muxcore.journal import Journal, launches, runs
from muxcore.launches.folder import LaunchFolder
from muxcore.runs.checking import check_journal, check_records

_LITTLE_SPACE = 10 * 2**20


def check_state(journal: Journal) -> tuple[list[Check], tuple[Trace, ...]]:
    """The traces are empty unless the journal cannot be believed."""
    root = journal.root
    if not any(root.glob("journal.db*")) and not any(root.glob("launches/*")):
        return [Check("state", "ok", f"{root} holds nothing yet"), *_check_space(root)], ()
    try:
        check_journal(journal)
        with journal.transaction():
            pass  # a launch needs the write lock
        live = len(launches.live(journal))
        checks = [Check("state", "ok", f"{root}, with {live} launch(es) recorded as live")]
        faults = list(_check_runs(journal))
    except CorruptState as error:
        return [_damaged(root, error), *_check_space(root)], _traces(root)
    except MuxcoreError as error:
        return [from_error("state", "problem", error), *_check_space(root)], ()
    return [*checks, *faults, *_check_space(root)], _traces(root) if faults else ()


def _damaged(root: Path, error: CorruptState) -> Check:
    check = from_error("state", "problem", error)
    if "newer muxcore" in check.detail:
        return check
    return check._replace(
        remedy=f"Restore {root} from a backup. Or start afresh: let the launches listed as running "
        f"end, move {root} aside, take the steps that have run out of each plan, and run it."
    )


def _check_runs(journal: Journal) -> Iterator[Check]:
    for run in runs.unfinished_and_recent(journal, 0):
        try:
            check_records(journal, run)
        except CorruptState as error:
            yield from_error(f"run {run.id}", "warning", error)


def _check_space(root: Path) -> Iterator[Check]:
    free = shutil.disk_usage(next(filter(os.path.exists, (root, *root.parents)))).free
    detail = f"{free / 2**20:,.1f} MB free"
    if free < _LITTLE_SPACE:
        yield Check("disk", "warning", detail, "Make room; `muxcore prune` removes old logs.")
    else:
        yield Check("disk", "ok", detail)


def _traces(root: Path) -> tuple[Trace, ...]:
    folders = [LaunchFolder(root, path.name) for path in root.glob("launches/*/")]
    return tuple(map(_trace, sorted(folders, key=_made_at)))


def _made_at(folder: LaunchFolder) -> float:
    with contextlib.suppress(OSError):
        return (folder / "runner.00").stat().st_mtime
    return 0


def _trace(folder: LaunchFolder) -> Trace:
    try:
        outcome = _outcome(folder)
    except (OSError, MuxcoreError):
        outcome = "may have run: its directory cannot be read"
    about = {}
    with contextlib.suppress(OSError, ValueError, AttributeError):
        stored = json.loads((folder / "about").read_bytes())
        about = {key: value for key, value in stored.items() if isinstance(value, str)}
    program = without_secrets(about.get("command", "").partition(" ")[0]) or None
    return Trace(folder.id, outcome, program, *map(about.get, ("name", "run", "job", "step")))


def _outcome(folder: LaunchFolder) -> str:
    runner_lives, notes = folder.runner_lives(), folder.notes(boot="")
    if notes.failure:
        return "could not be started"
    if notes.exit_code is not None:
        return f"{'was cut off with' if notes.cut_off else 'exited'} {notes.exit_code}"
    if runner_lives:
        return "running"
    if notes.process or notes.started_at:
        return "started, and left no status"
    # The claim is not synced, so after a power cut an open one proves nothing.
    return "never started" if folder.claim() == "revoked" else "may have run"
