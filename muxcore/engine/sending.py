"""Messages to a launch: stored first, then delivered in order."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from muxcore.engine.folder import LaunchFolder
from muxcore.engine.settling import settle
from muxcore.engine.steering import LineTooLong, NotListening, Steerer
from muxcore.errors import BadInput, PaneGone, Refused
from muxcore.journal import Journal, messages, new_id
from muxcore.journal.launches import LaunchRecord
from muxcore.journal.messages import MessageKind, MessageRecord, MessageState
from muxcore.locks import file_lock

LARGEST_MESSAGE = 128_000  # bytes; a follow-up becomes one argument, and Linux allows 128 KiB


@dataclass(frozen=True)
class Message:
    id: str
    state: MessageState
    kind: MessageKind
    deferred: bool = False  # it was never meant to be delivered at once


def check_text(text: str) -> None:
    if not text.strip():
        raise BadInput("the message is empty. Give some text, or - to read it from standard input.")
    if len(text) > LARGEST_MESSAGE or len(text.encode(errors="replace")) > LARGEST_MESSAGE:
        raise BadInput(
            f"the message is over {LARGEST_MESSAGE:,} bytes. Put it in a file, and send its name."
        )
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise BadInput("the message is not valid UTF-8. Convert it, and send it again.")


def send(
    journal: Journal,
    launch_id: str,
    text: str,
    when_ready: bool,
    deadline: float,
    cancelled: Callable[[], bool],
) -> Message:
    def give_up() -> bool:
        return time.monotonic() >= deadline or cancelled()

    check_text(text)
    while (record := settle(journal, launch_id)).state == "pending" and not give_up():
        time.sleep(0.02)
    if record.state != "running":
        raise Refused(f"launch {launch_id} is {record.state}, so there is nothing to send to.")
    mine = MessageRecord(new_id(), launch_id, "steer", text, when_ready=when_ready)
    try:
        messages.add(journal, mine)
        with file_lock(LaunchFolder(journal.root, launch_id) / "send.lock", deadline):
            # Those whose senders were killed come first.
            while (stored := messages.find(journal, mine.id)) and not stored.finished:
                if stored.state != "queued" or not (
                    due := messages.next_waiting(journal, launch_id)
                ):
                    break
                steer(journal, record, due, give_up, lambda: journal.transaction(synced=True))
    finally:
        messages.withdraw(journal, mine.id)  # a caller who was told "not sent" will send it again
    return receipt(stored or mine)


def steer(
    journal: Journal,
    record: LaunchRecord,
    message: MessageRecord,
    give_up: Callable[[], bool],
    transaction: Callable[[], AbstractContextManager[None]],
) -> None:
    """Deliver one message and record what became of it. If this raises, it is still queued."""

    def commit() -> bool:
        with transaction():
            return messages.take(journal, message.id)

    try:
        steerer = Steerer(LaunchFolder(journal.root, record.id), record, give_up)
        outcome: dict[str, object] = {"state": steerer.deliver(message, commit)}
    except PaneGone as error:
        raise NotListening(f"{error}, so nothing was sent.") from None
    except LineTooLong as error:
        outcome = {"refusal": str(error)}
    if outcome.get("state") != "queued":
        with transaction():
            messages.change(journal, message.id, finished=True, **outcome)


def receipt(message: MessageRecord, deferred: bool = False) -> Message:
    if message.refusal:
        raise Refused(message.refusal)
    return Message(message.id, message.state, message.kind, deferred)
