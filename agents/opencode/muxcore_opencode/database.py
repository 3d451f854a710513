"""Reads the SQLite database that all of a user's OpenCode processes share. Never writes to it."""

import contextlib
import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

Fields = dict[str, Any]


class Unreadable(Exception):
    """The database is missing or damaged, or is not laid out as expected."""


def home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or os.path.expanduser("~"))


def folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("XDG_DATA_HOME") or home(env) / ".local/share", "opencode")


def locations(env: Mapping[str, str]) -> list[str]:
    """A build from source has a database of its own, which is named after its channel."""
    if name := env.get("OPENCODE_DB"):
        return [str(folder(env) / name)]
    return sorted(map(str, folder(env).glob("opencode*.db")))


def sessions(
    env: Mapping[str, str], table: str, directory: str, since: float
) -> Iterator[tuple[str, str, str]]:
    """The database, id and title of a directory's conversations that have changed since then."""
    for database in locations(env):
        with contextlib.suppress(Unreadable):
            rows = query(
                database,
                f"SELECT id, title FROM {table} WHERE directory = ? AND parent_id IS NULL"
                " AND time_updated >= ? ORDER BY time_updated DESC",
                *(os.path.realpath(directory), int(since * 1000)),
            )
            yield from ((database, name, str(title)) for name, title in rows)


@contextlib.contextmanager
def connected(database: str) -> Iterator[sqlite3.Connection]:
    try:
        with contextlib.closing(_open(database)) as connection:
            connection.text_factory = lambda data: data.decode(errors="replace")
            yield connection
    except (sqlite3.Error, ValueError, OverflowError) as error:
        raise Unreadable(error) from error


def _open(database: str) -> sqlite3.Connection:
    """An ordinary reader that is alone locks the log to index it, and a starting OpenCode exits.

    With `readonly_shm` it takes no such lock. That fails if there is no index, and so no log.
    """
    address = f"file:{quote(os.fsencode(database))}?mode=ro"
    connection = sqlite3.connect(f"{address}&readonly_shm=1", uri=True, timeout=1)
    try:
        connection.execute("PRAGMA schema_version")
    except sqlite3.Error:
        connection.close()
        return sqlite3.connect(address, uri=True, timeout=1)
    return connection


def query(database: str, sql: str, *parameters: object) -> list[Any]:
    with connected(database) as connection:
        return connection.execute(sql, parameters).fetchall()


def parsed(text: str) -> Fields:
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    return {}
