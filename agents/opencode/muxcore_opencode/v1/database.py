"""The tables `session`, `message` and `part`."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from muxcore_opencode.database import Fields, Unreadable, connected, parsed, query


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
        rows = query(
            self.database,
            "WITH RECURSIVE line(id, parent) AS (SELECT id, parent_id FROM session WHERE id = ?"
            " UNION SELECT session.id, parent_id FROM session, line WHERE session.id = parent)"
            " SELECT id FROM line WHERE parent IS NULL",
            self.id,
        )
        return self._replace(id=rows[0][0]) if rows else self

    def created(self) -> int:
        match query(self.database, "SELECT time_created FROM session WHERE id = ?", self.id):
            case [[int(milliseconds)]]:
                return milliseconds
        raise Unreadable("there is no such session")

    def messages(self, after: Sequence[object]) -> Iterator[Message]:
        """Those after a message's time and id, oldest first, and one at a time."""
        with connected(self.database) as connection:
            for created, name, fields in connection.execute(
                "SELECT time_created, id, data FROM message WHERE session_id = ?"
                " AND (time_created, id) > (?, ?) ORDER BY time_created, id",
                (self.id, *after),
            ):
                sql = "SELECT id, data FROM part WHERE message_id = ? ORDER BY id"
                parts = {part: parsed(data) for part, data in connection.execute(sql, [name])}
                yield Message(created, name, parsed(fields), parts)

    def last_fields(self) -> Fields:
        sql = "SELECT data FROM message WHERE session_id = ? ORDER BY time_created DESC LIMIT 1"
        rows = query(self.database, sql, self.id)
        return parsed(rows[0][0]) if rows else {}
