"""The environments that callers leave for their jobs, each in a private file beside the journal.

They hold secrets, so a file rests only while its job may still start something.
"""

import contextlib
import json
import os
from collections.abc import Mapping
from pathlib import Path

from muxcore.journal.database import Journal
from muxcore.system.paths import storage_errors

_JOBS_THAT_MAY_START = """SELECT name FROM jobs JOIN runs ON id = run
    WHERE run = ? AND runs.state != 'aborted' AND (
        jobs.state IN ('not_started', 'running', 'interrupted')
        OR jobs.state = 'parked' AND EXISTS (SELECT 1 FROM messages
            WHERE recipient = run || ':' || name AND state = 'queued' AND wakes AND NOT finished)
    )"""


def path_of(root: Path, run: str, job: str) -> Path:
    import hashlib  # slow to import, and most commands hash nothing

    return root / "drivers" / f"{run}.{hashlib.sha256(os.fsencode(job)).hexdigest()[:16]}.env"


def write(root: Path, run: str, job: str, env: Mapping[str, str]) -> None:
    """Inside the transaction that gives the job its work, so that nobody erases it first."""
    path, flags = path_of(root, run, job), os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    with storage_errors(), open(os.open(path, flags, 0o600), "w") as file:
        json.dump(env, file)


def read(root: Path, run: str, job: str) -> dict[str, str] | None:
    """None if the job has no stored environment, or its file cannot be read."""
    with contextlib.suppress(OSError, ValueError, AttributeError):
        stored = json.loads(path_of(root, run, job).read_bytes())
        return {name: str(value) for name, value in stored.items()}
    return None


def erase_if_unneeded(journal: Journal, run: str, job: str) -> None:
    if (path := path_of(journal.root, run, job)).exists():
        with journal.transaction():
            if not journal.query(f"{_JOBS_THAT_MAY_START} AND name = ?", run, job):
                _erase(path)


def erase_unneeded(journal: Journal, run: str = "*") -> None:
    """Erase the unneeded environments of one run, or of every run."""
    if paths := set(journal.root.glob(f"drivers/{run}.*.env")):
        with journal.transaction():
            for each in {path.name.partition(".")[0] for path in paths}:
                needed = journal.query(_JOBS_THAT_MAY_START, each)
                paths -= {path_of(journal.root, each, job) for (job,) in needed}
            for path in paths:
                _erase(path)


def _erase(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()
