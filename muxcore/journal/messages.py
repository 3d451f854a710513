"""Message records."""

from typing import Literal, NamedTuple

from muxcore.journal.database import Journal

MessageKind = Literal["steer", "follow_up"]
MessageState = Literal["queued", "unknown", "delivered"]
_WAITING = "state = 'queued' AND NOT finished"


class MessageRecord(NamedTuple):
    id: str
    recipient: str  # a launch's id, or RUN:JOB
    kind: MessageKind
    text: str
    state: MessageState = "queued"
    when_ready: bool = False
    sender: str | None = None  # the process that is to type it, if it is for a launch
    wakes: bool = False  # sent when its job had no command running, so it ends a parking
    finished: bool = False  # its state will not change again
    refusal: str | None = None  # why its job's driver will never type it


def _select(journal: Journal, clause: str, *values: object) -> list[MessageRecord]:
    sql = f"SELECT {', '.join(MessageRecord._fields)} FROM messages {clause}"
    return [MessageRecord(*row) for row in journal.query(sql, *values)]


def add(journal: Journal, message: MessageRecord) -> None:
    journal.insert("messages", message._asdict())


def change(journal: Journal, message_id: str, **changes: object) -> None:
    journal.update("messages", changes, id=message_id)


def take(journal: Journal, message_id: str) -> bool:
    """Commit to delivering it, so that it is never sent again. False if it is no longer waiting."""
    waiting = {"id": message_id, "state": "queued", "finished": False}
    return journal.update("messages", {"state": "unknown"}, **waiting)


def withdraw(journal: Journal, message_id: str) -> None:
    """Forget it, unless it has been taken."""
    journal.query(f"DELETE FROM messages WHERE id = ? AND {_WAITING}", message_id)


def find(journal: Journal, message_id: str) -> MessageRecord | None:
    return next(iter(_select(journal, "WHERE id = ?", message_id)), None)


def next_waiting(journal: Journal, recipient: str) -> MessageRecord | None:
    """Steering comes before follow-ups, and each kind in the order it was sent."""
    clause = f"WHERE recipient = ? AND {_WAITING} ORDER BY kind != 'steer', number LIMIT 1"
    return next(iter(_select(journal, clause, recipient)), None)


def jobs_with_mail(journal: Journal, run_id: str) -> dict[str, bool]:
    """The jobs that have messages waiting, and whether one of those wakes it."""
    sql = f"SELECT recipient, max(wakes) FROM messages WHERE recipient GLOB ? AND {_WAITING}"
    rows = journal.query(f"{sql} GROUP BY recipient", f"{run_id}:*")
    return {recipient.partition(":")[2]: bool(wakes) for recipient, wakes in rows}


def wake_with_returned(journal: Journal, run_id: str) -> None:
    """Give another try to those that were to be passed to a command that could not start."""
    returned = """SELECT message FROM attempts JOIN jobs ON jobs.run = attempts.run AND name = job
        WHERE jobs.run = ? AND jobs.state = 'parked'"""
    journal.query(f"UPDATE messages SET wakes = 1 WHERE {_WAITING} AND id IN ({returned})", run_id)


def states(journal: Journal, recipient: str) -> list[tuple[str, MessageState, MessageKind]]:
    sql = "SELECT id, state, kind FROM messages WHERE recipient = ? AND refusal IS NULL"
    return journal.query(f"{sql} ORDER BY number", recipient)
