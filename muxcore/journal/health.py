"""SQLite's own view of a journal, for `doctor`."""

import sqlite3

from muxcore.journal.database import Journal

SQLITE_VERSION = sqlite3.sqlite_version


def check(journal: Journal) -> None:
    """Read every page, and take the write lock. Raises what a launch would meet."""
    [(verdict,), *_] = journal.query("PRAGMA integrity_check(1)")
    if verdict != "ok":
        raise journal.corrupt(verdict.rpartition("\n")[2])
    with journal.transaction():
        pass
