"""Messages to a launch: stored first, then typed in order, each by its own sender."""

import contextlib
import os
import time
from collections.abc import Callable
from dataclasses import dataclass

from muxcore.errors import BadInput, MuxcoreError, Refused
from muxcore.journal import Journal, messages, new_id
from muxcore.journal.launches import LaunchRecord
from muxcore.journal.messages import MessageKind, MessageRecord, MessageState
from muxcore.launches.folder import LaunchFolder
from muxcore.launches.observing import settle
from muxcore.messages.keyboard import LineTooLong, NotListening, Steerer
from muxcore.system.processes import ProcessId

LARGEST_MESSAGE = 128_000  # bytes; a follow-up becomes one argument, and Linux allows 128 KiB

Transaction = Callable[[], contextlib.AbstractContextManager[None]]


@dataclass(frozen=True)
class Message:
    id: str
    state: MessageState
    kind: MessageKind
    deferred: bool = False  # it was never meant to be delivered at once


def checked(text: str) -> str:
    """The text as it is stored. No argument can hold a NUL, so that becomes its picture."""
    if not isinstance(text, str):
        raise BadInput(f"the message must be a string, not {type(text).__name__}.")
    text = text.replace("\0", "\u2400")
    if len(text.encode(errors="replace")) > LARGEST_MESSAGE:
        raise BadInput(
            f"the message is over {LARGEST_MESSAGE:,} bytes. Put it in a file, and send its name."
        )
    if not text.strip():
        raise BadInput("the message is empty. Give some text, or - to read it from standard input.")
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise BadInput("the message is not valid UTF-8. Convert it, and send it again.")
    return text


def send(
    journal: Journal,
    launch_id: str,
    text: str,
    when_ready: bool,
    deadline: float,
    cancelled: Callable[[], bool],
) -> Message:
    """If this raises one of muxcore's errors, nothing was typed and nothing will be."""

    def give_up() -> bool:
        return time.monotonic() >= deadline or cancelled()

    text = checked(text)
    while (record := settle(journal, launch_id)).state == "pending" and not give_up():
        time.sleep(0.02)
    if record.state != "running":
        raise Refused(
            f"launch {launch_id} is {record.state}, so there is nothing to send to. "
            f"See `muxcore status {launch_id}`."
        )
    steerer = Steerer(LaunchFolder(journal.root, launch_id), record, give_up)
    sender = str(ProcessId.of(os.getpid()))
    message = MessageRecord(
        new_id(), launch_id, "steer", text, when_ready=when_ready, sender=sender
    )
    messages.add(journal, message)
    try:
        while _must_wait(journal, message):
            steerer.pause()
        state = _deliver(journal, steerer, message, lambda: journal.transaction(synced=True))
    except BaseException:
        messages.withdraw(journal, message.id)  # its sender is about to hear that it was not sent
        raise
    with contextlib.suppress(MuxcoreError):  # it was typed, and an error would invite a repeat
        messages.change(journal, message.id, state=state, finished=True)
    return Message(message.id, state, message.kind)


def steer(
    journal: Journal,
    record: LaunchRecord,
    message: MessageRecord,
    give_up: Callable[[], bool],
    transaction: Transaction,
) -> None:
    """Type a job's message into its launch, and record the outcome for its sender to find."""
    steerer = Steerer(LaunchFolder(journal.root, record.id), record, give_up)
    try:
        state = _deliver(journal, steerer, message, transaction)
    except LineTooLong as error:
        with transaction():
            messages.change(journal, message.id, refusal=str(error), finished=True)
        raise
    with transaction():
        messages.change(journal, message.id, state=state, finished=True)


def _must_wait(journal: Journal, message: MessageRecord) -> bool:
    """Whether an earlier message is waiting. One whose sender has died is dropped."""
    while (first := messages.next_waiting(journal, message.recipient)) and first.id != message.id:
        if first.sender and ProcessId.parse(first.sender).find():
            return True
        messages.withdraw(journal, first.id)
    return False


def _deliver(
    journal: Journal, steerer: Steerer, message: MessageRecord, transaction: Transaction
) -> MessageState:
    def commit() -> None:
        with transaction():
            if not messages.take(journal, message.id):
                raise NotListening(f"message {message.id} was withdrawn, so nothing was sent.")

    return "delivered" if steerer.deliver(message, commit) else "unknown"
