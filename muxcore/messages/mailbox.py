"""The one mailbox. A message waits here for a launch or a job, and leaves at most once."""

import contextlib
import itertools
from collections.abc import Iterator

from muxcore.context import Context
from muxcore.errors import Refused, TimedOut
from muxcore.journal import Journal, messages, writer
from muxcore.messages.input import NotListening
from muxcore.model.messages import MessageRecord
from muxcore.system.processes import ProcessId


def take(journal: Journal, message: MessageRecord) -> bool:
    """Mark the message as sent, so that it never is again. False if it is no longer waiting."""
    return _leave_queue(journal, message, state="unknown")


def commit(journal: Journal, message: MessageRecord) -> None:
    """Take the message, durably, as the last thing before typing."""
    with journal.transaction(synced=True):
        if not take(journal, message):
            raise NotListening(f"message {message.id} was withdrawn, so nothing was sent.")


def put_back(journal: Journal, message: MessageRecord) -> None:
    """Undo `commit`, if not a key has been typed since."""
    writer.change(journal, message, state="queued")


def withdraw(journal: Journal, message: MessageRecord) -> bool:
    """False if it is too late."""
    return _leave_queue(journal, message, state="withdrawn", finished=True, text="")


def refuse(journal: Journal, message: MessageRecord, reason: str) -> None:
    _leave_queue(journal, message, state="refused", finished=True, refusal=reason)


@contextlib.contextmanager
def withdrawn_on_error(journal: Journal, message: MessageRecord) -> Iterator[None]:
    """A sender that gets an error may send again, so the message must not arrive after all."""
    try:
        yield
    except BaseException:
        withdraw(journal, message)
        raise


def is_next(journal: Journal, message: MessageRecord) -> bool:
    """Whether no earlier message is waiting. A message whose sender has died is dropped."""
    while (first := messages.next_waiting(journal, message.recipient)) and first.id != message.id:
        if first.sender and ProcessId.parse(first.sender).find():
            return False
        withdraw(journal, first)
    return True


def under_key(
    context: Context, key: str, recipient: str, text: str
) -> tuple[str, MessageRecord | None]:
    """The id for a message with this key, and the message if it has been sent already."""
    import hashlib

    journal = context.journal
    for attempt in itertools.count():  # one that was never typed leaves the key free
        message_id = hashlib.sha256(f"{attempt} {key}".encode(errors="replace")).hexdigest()[:10]
        while (found := messages.find(journal, message_id)) and _is_being_sent(found):
            if context.deadline.over:
                raise TimedOut(f"message {message_id} is still being sent by another process.")
            context.deadline.pause(0.05)
        if found and found.sender and withdraw(journal, found):
            continue
        if not found or found.state not in ("withdrawn", "refused"):
            break
    # The text of a password is not kept.
    if found and (found.recipient, found.text or text) != (recipient, text):
        other = "of another text" if found.recipient == recipient else f"to {found.recipient}"
        raise Refused(
            f"the key belongs to message {message_id}, {other}, so nothing was sent. "
            "Choose another."
        )
    return message_id, found


def _is_being_sent(message: MessageRecord) -> bool:
    return not message.finished and bool(message.sender and ProcessId.parse(message.sender).find())


def _leave_queue(journal: Journal, message: MessageRecord, **changes: object) -> bool:
    with journal.transaction():
        stored = journal.reread(message)
        if waiting := stored is not None and stored.state == "queued":
            writer.change(journal, message, **changes)
    return waiting
