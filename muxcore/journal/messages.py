"""Queries about messages."""

from muxcore.journal.database import Journal
from muxcore.model.records import MessageRecord

_WAITING = "state = 'queued' AND NOT finished"


def find(journal: Journal, message_id: str) -> MessageRecord | None:
    return next(iter(journal.select(MessageRecord, "WHERE id = ?", message_id)), None)


def next_waiting(journal: Journal, recipient: str) -> MessageRecord | None:
    """Steering comes before follow-ups, and each kind in the order it was sent."""
    clause = f"WHERE recipient = ? AND {_WAITING} ORDER BY kind != 'steer', number LIMIT 1"
    return next(iter(journal.select(MessageRecord, clause, recipient)), None)


def jobs_with_mail(journal: Journal, run_id: str) -> dict[str, bool]:
    """The jobs that have messages waiting, and whether any of its messages wakes each job."""
    sql = f"SELECT recipient, max(wakes) FROM messages WHERE recipient GLOB ? AND {_WAITING}"
    rows = journal.query(f"{sql} GROUP BY recipient", f"{run_id}:*")
    return {recipient.partition(":")[2]: bool(wakes) for recipient, wakes in rows}


def returned(journal: Journal, run_id: str) -> list[MessageRecord]:
    """The messages of jobs that parked because the command to take them could not start."""
    passed = """SELECT message FROM attempts JOIN jobs ON jobs.run = attempts.run AND name = job
        WHERE jobs.run = ? AND jobs.state = 'parked'"""
    return journal.select(MessageRecord, f"WHERE {_WAITING} AND id IN ({passed})", run_id)


def accepted(journal: Journal, recipient: str) -> list[MessageRecord]:
    """Oldest first, without those whose senders were told that nothing was sent."""
    clause = "WHERE recipient = ? AND state != 'withdrawn' AND refusal IS NULL ORDER BY number"
    return journal.select(MessageRecord, clause, recipient)
