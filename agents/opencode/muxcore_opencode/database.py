"""Reads the SQLite database that all of a user's OpenCode processes share. Never writes to it."""

import contextlib
import json
import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

Fields = dict[str, Any]


class Unreadable(Exception):
    """The database is missing or damaged, or is not laid out as expected."""


class Message(NamedTuple):
    created: int  # milliseconds since the epoch
    id: str
    fields: Fields  # empty if they cannot be read
    parts: dict[str, Fields]  # by their ids


class Session(NamedTuple):
    database: str
    id: str

    @classmethod
    def parse(cls, transcript: str) -> "Session":
        database, _, session = transcript.rpartition("#")
        return cls(database, session)

    def __str__(self) -> str:
        return f"{self.database}#{self.id}"

    def root(self) -> "Session":
        """The conversation that this one is part of, if it is a subagent's."""
        rows = _query(
            self.database,
            "WITH RECURSIVE line(id, parent) AS (SELECT id, parent_id FROM session WHERE id = ?"
            " UNION SELECT session.id, parent_id FROM session, line WHERE session.id = parent)"
            " SELECT id FROM line WHERE parent IS NULL",
            self.id,
        )
        return self._replace(id=rows[0][0]) if rows else self

    def created(self) -> int:
        match _query(self.database, "SELECT time_created FROM session WHERE id = ?", self.id):
            case [[int(milliseconds)]]:
                return milliseconds
        raise Unreadable("there is no such session")

    def messages(self, after: Sequence[object]) -> Iterator[Message]:
        """Those after a message's time and id, oldest first, and one at a time."""
        with _connected(self.database) as connection:
            for created, name, fields in connection.execute(
                "SELECT time_created, id, data FROM message WHERE session_id = ?"
                " AND (time_created, id) > (?, ?) ORDER BY time_created, id",
                (self.id, *after),
            ):
                sql = "SELECT id, data FROM part WHERE message_id = ? ORDER BY id"
                parts = {part: _object(data) for part, data in connection.execute(sql, [name])}
                yield Message(created, name, _object(fields), parts)

    def last_fields(self) -> Fields:
        sql = "SELECT data FROM message WHERE session_id = ? ORDER BY time_created DESC LIMIT 1"
        rows = _query(self.database, sql, self.id)
        return _object(rows[0][0]) if rows else {}


def folder(env: Mapping[str, str]) -> Path:
    home = env.get("HOME") or os.path.expanduser("~")
    return Path(env.get("XDG_DATA_HOME") or os.path.join(home, ".local/share"), "opencode")


def locations(env: Mapping[str, str]) -> list[str]:
    """A build from source has a database of its own, which is named after its channel."""
    if name := env.get("OPENCODE_DB"):
        return [str(folder(env) / name)]
    return sorted(map(str, folder(env).glob("opencode*.db")))


def sessions(env: Mapping[str, str], directory: str, since: float) -> dict[Session, str]:
    """A directory's conversations that have changed since then, newest first, with their titles."""
    found: dict[Session, str] = {}
    for database in locations(env):
        with contextlib.suppress(Unreadable):
            rows = _query(
                database,
                "SELECT id, title FROM session WHERE directory = ? AND parent_id IS NULL"
                " AND time_updated >= ? ORDER BY time_updated DESC",
                *(os.path.realpath(directory), int(since * 1000)),
            )
            found |= {Session(database, name): str(title) for name, title in rows}
    return found


@contextlib.contextmanager
def _connected(database: str) -> Iterator[sqlite3.Connection]:
    address = f"file:{quote(os.fsencode(database))}?mode=ro"
    try:
        with contextlib.closing(sqlite3.connect(address, uri=True, timeout=1)) as connection:
            connection.text_factory = lambda data: data.decode(errors="replace")
            yield connection
    except (sqlite3.Error, ValueError, OverflowError) as error:
        raise Unreadable(error) from error


def _query(database: str, sql: str, *parameters: object) -> list[Any]:
    with _connected(database) as connection:
        return connection.execute(sql, parameters).fetchall()


def _object(text: str) -> Fields:
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    return {}
