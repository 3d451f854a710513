"""Reads the SQLite database that all of a user's OpenCode processes share. Never writes to it."""

import contextlib
import json
import os
import sqlite3
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import quote


class Unreadable(Exception):
    """The database is missing or damaged, or is not laid out as expected."""


class Message(NamedTuple):
    created: float  # seconds since the epoch
    fields: dict[str, Any]
    parts: list[dict[str, Any]]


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

    def last_time(self) -> int | None:
        sql = "SELECT max(time_created) FROM message WHERE session_id = ?"
        [[milliseconds]] = _query(self.database, sql, self.id)
        return milliseconds if isinstance(milliseconds, int) else None

    def messages(self, after: int = 0, last: int = -1) -> list[Message]:
        """Messages, oldest first: those `after` a time in milliseconds, or the `last` few."""
        rows = _query(
            self.database,
            "SELECT chosen.id, chosen.time_created / 1000.0, chosen.data, part.data"
            " FROM (SELECT * FROM message"
            " WHERE session_id = ? AND time_created > ? ORDER BY time_created DESC, id DESC"
            " LIMIT ?) AS chosen LEFT JOIN part ON part.message_id = chosen.id"
            " ORDER BY chosen.time_created, chosen.id, part.id",
            *(self.id, after, last),
        )
        found: dict[str, Message] = {}
        for name, created, fields, part in rows:
            if name not in found:
                found[name] = Message(created, _object(fields), [])
            if part is not None:
                found[name].parts.append(_object(part))
        return list(found.values())


def location(env: Mapping[str, str]) -> str:
    home = env.get("HOME") or os.path.expanduser("~")
    data = env.get("XDG_DATA_HOME") or os.path.join(home, ".local/share")
    return os.path.join(data, "opencode", env.get("OPENCODE_DB") or "opencode.db")


def sessions(database: str, directory: str, since: float) -> dict[Session, str]:
    """A directory's conversations that have changed since then, newest first, with their titles."""
    rows = _query(
        database,
        "SELECT id, title FROM session WHERE directory = ? AND parent_id IS NULL"
        " AND time_updated >= ? ORDER BY time_updated DESC",
        *(os.path.realpath(directory), since * 1000),
    )
    return {Session(database, name): str(title) for name, title in rows}


def _query(database: str, sql: str, *parameters: object) -> list[Any]:
    address = f"file:{quote(os.fsencode(database))}?mode=ro"
    try:
        with contextlib.closing(sqlite3.connect(address, uri=True, timeout=1)) as connection:
            return connection.execute(sql, parameters).fetchall()
    except (sqlite3.Error, ValueError, OverflowError) as error:
        raise Unreadable(error) from error


def _object(text: str) -> dict[str, Any]:
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    raise Unreadable("a message is not a JSON object")
