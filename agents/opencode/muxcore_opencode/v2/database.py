"""The tables `session_v2`, `session_message`, `session_inbox` and `job`."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from muxcore_opencode.database import Fields, Unreadable, connected, locations, parsed, query

TAG = "v2:"  # in a transcript's name, since version 2 copies version 1's sessions with their ids


class Message(NamedTuple):
    number: int  # it rises through a session
    id: str
    type: str
    created: float  # seconds since the epoch
    changed: float
    fields: Fields  # empty if they cannot be read


class Session(NamedTuple):
    database: str
    id: str

    @classmethod
    def parse(cls, transcript: str) -> "Session":
        database, _, session = transcript.rpartition("#")
        return cls(database, session.removeprefix(TAG))

    def __str__(self) -> str:
        return f"{self.database}#{TAG}{self.id}"

    def created(self) -> float:
        match query(self.database, "SELECT time_created FROM session_v2 WHERE id = ?", self.id):
            case [[int(milliseconds)]]:
                return milliseconds / 1000
        raise Unreadable("there is no such session")

    def exists(self) -> bool:
        try:
            self.created()
        except Unreadable:
            return False
        return True

    def with_subagents(self) -> set[str]:
        sql = (
            "WITH RECURSIVE tree(id) AS (SELECT ? UNION SELECT session_v2.id FROM session_v2, tree"
            " WHERE parent_id = tree.id) SELECT id FROM tree"
        )
        return {name for (name,) in query(self.database, sql, self.id)}

    def messages(self, after: int) -> Iterator[Message]:
        """Oldest first, and one at a time."""
        with connected(self.database) as connection:
            for number, name, kind, created, changed, data in connection.execute(
                "SELECT seq, id, type, time_created, time_updated, data FROM session_message"
                " WHERE session_id = ? AND seq > ? ORDER BY seq",
                (self.id, after),
            ):
                yield Message(number, name, kind, created / 1000, changed / 1000, parsed(data))

    def last_step(self) -> int:
        """The number of the last prompt, answer or end. No message before it will change."""
        sql = "SELECT max(seq) FROM session_message WHERE session_id = ? AND type = ?"
        with connected(self.database) as connection:
            rows = (connection.execute(sql, (self.id, k)) for k in ("user", "assistant", "idle"))
            return max(int(row.fetchone()[0] or 0) for row in rows)

    def waiting_notes(self) -> list[Fields]:
        """OpenCode's own messages that the model has not been given yet."""
        sql = "SELECT payload FROM session_inbox WHERE session_id = ? AND type = 'synthetic'"
        return [parsed(payload) for (payload,) in query(self.database, sql, self.id)]


def background_work(env: Mapping[str, str]) -> set[str | None]:
    """The sessions of subagents whose end has not been reported yet, and None for a command."""
    found: set[str | None] = set()
    for path in locations(env):
        with contextlib.suppress(Unreadable):
            found.update(child for (child,) in query(path, "SELECT child_session_id FROM job"))
    return found
