"""A quick read of what is live, for the status line. It never waits, writes or migrates.

It runs at every prompt, so it does without `Journal` and the records, which are slow to import.
"""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_BUSY_SECONDS = 0.05


class Launch(NamedTuple):
    id: str
    name: str | None  # its job's, if it has a job
    state: str
    process: str | None
    agent: str | None
    activity: str | None
    waiting_since: float | None


class Run(NamedTuple):
    """The newest run of a plan, if that is unfinished."""

    plan: str
    state: str
    parked: int  # jobs
    limited: int  # jobs that wait for a usage limit with no launch


class Glance(NamedTuple):
    launches: list[Launch]  # live or asleep, and those that have waited longest first
    runs: list[Run]


_LAUNCHES = """SELECT id, coalesce(job, name), state, process, agent, activity, waiting_since
    FROM launches LEFT JOIN attempts ON launch = id WHERE launches.number IN (
        SELECT number FROM launches WHERE state IN ('pending', 'running')
        UNION SELECT number FROM launches WHERE state = 'asleep' AND restored_as IS NULL
    ) ORDER BY waiting_since"""
_RUNS = """SELECT plan, runs.state, sum(jobs.state = 'parked'),
    sum(jobs.state = 'running' AND limited_agent IS NOT NULL AND in_flight IS NULL)
    FROM runs CROSS JOIN jobs ON run = id WHERE runs.state NOT IN ('done', 'aborted')
    AND number = (SELECT max(number) FROM runs AS later WHERE later.plan = runs.plan) GROUP BY id"""


def glance(root: Path) -> Glance:
    """Empty if there is no journal, or none that this version can read as it is."""
    for connection in _connections(root):
        with contextlib.suppress(sqlite3.Error), contextlib.closing(connection):
            launches = list(map(Launch._make, connection.execute(_LAUNCHES)))
            return Glance(launches, list(map(Run._make, connection.execute(_RUNS))))
    return Glance([], [])


def version(root: Path) -> int | None:
    for connection in _connections(root):
        with contextlib.suppress(sqlite3.Error), contextlib.closing(connection):
            return int(connection.execute("PRAGMA user_version").fetchone()[0])
    return None


def _connections(root: Path) -> Iterator[sqlite3.Connection]:
    """The ways to read it, best first. An immutable file needs no lock and gets no side files."""
    has_log = (root / "journal.db-wal").exists()
    for option in ("mode=ro", "mode=ro&immutable=1")[0 if has_log else 1 :]:
        address = f"{(root / 'journal.db').as_uri()}?{option}"
        with contextlib.suppress(sqlite3.Error):
            connection = sqlite3.connect(address, timeout=_BUSY_SECONDS, uri=True)
            connection.text_factory = os.fsdecode
            yield connection
