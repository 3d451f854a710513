"""The one mailbox. A message waits here for a launch or a job, and leaves at most once."""

import contextlib
import hashlib
import itertools
from collections.abc import Iterator

from muxcore.journal import Journal, launches, messages, new_id, requests, writer
from muxcore.messages.input import NotListening
from muxcore.model.keys import RequestKey
from muxcore.model.records import MessageRecord
from muxcore.system.processes import ProcessId

_UNSENT = ("withdrawn", "refused")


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
    journal: Journal, key: RequestKey | None, recipient: str, text: str
) -> tuple[str, MessageRecord | None]:
    """The id for a message with this key, and the message if it has been sent already.

    The caller holds a lock, such as the key's turn, until it has sent the message. The key's claim
    names the message, and counts only while that is stored and is not known to be unsent.
    """
    if key is None:
        return new_id(), None
    with journal.transaction():
        claim = requests.peek(journal, key)
        sent = messages.find(journal, claim.message or "") if claim else _sent_by_0_1(journal, key)
        if sent and sent.sender and withdraw(journal, sent):
            sent = None  # its sender died before it had typed anything
        if sent is None or sent.state in _UNSENT:
            requests.release(journal, key)
            requests.claim(journal, key, recipient, message_id := new_id())
            return message_id, None
        if _line(journal, sent.recipient) != _line(journal, recipient):
            raise requests.misused(key, sent.recipient, "recipient")
        # The text is in no fingerprint, as it may be a password. A password's text is erased.
        if sent.text and sent.text != text:
            raise requests.misused(key, sent.recipient, "text")
        requests.find(journal, key)  # which compares the rest
        return sent.id, sent


def _line(journal: Journal, recipient: str) -> str:
    """An agent that has been woken since is still the same recipient."""
    return launch.first_id if (launch := launches.find(journal, recipient)) else recipient


def _sent_by_0_1(journal: Journal, key: RequestKey) -> MessageRecord | None:
    """Version 0.1 made a message's id from its key, and stored no key that could be migrated."""
    for attempt in itertools.count():
        name = f"{attempt} {key.text}".encode(errors="replace")
        found = messages.find(journal, hashlib.sha256(name).hexdigest()[:10])
        if found is None or found.state not in _UNSENT:
            break
    return found


def _leave_queue(journal: Journal, message: MessageRecord, **changes: object) -> bool:
    with journal.transaction():
        stored = journal.reread(message)
        if waiting := stored is not None and stored.state == "queued":
            writer.change(journal, message, **changes)
    return waiting
