"""The one mailbox. A message waits here for a launch or a job, and leaves at most once."""

import contextlib
from collections.abc import Iterator

from muxcore.journal import Journal, messages, writer
from muxcore.model.messages import MessageRecord
from muxcore.system.processes import ProcessId


def take(journal: Journal, message: MessageRecord) -> bool:
    """Commit to delivering it, so that it is never sent again. False if it is no longer waiting."""
    return _leave_queue(journal, message, state="unknown")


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
    """Whether no earlier message is waiting. One whose sender has died is dropped."""
    while (first := messages.next_waiting(journal, message.recipient)) and first.id != message.id:
        if first.sender and ProcessId.parse(first.sender).find():
            return False
        withdraw(journal, first)
    return True


def _leave_queue(journal: Journal, message: MessageRecord, **changes: object) -> bool:
    with journal.transaction():
        stored = journal.reread(message)
        if waiting := stored is not None and stored.state == "queued":
            writer.change(journal, message, **changes)
    return waiting
