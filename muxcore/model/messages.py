"""A message's record, and what text it may hold."""

from typing import Literal, NamedTuple

from muxcore.errors import BadInput
from muxcore.model.transitions import MessageState

LARGEST_MESSAGE = 128_000  # bytes; a follow-up becomes one argument, and Linux allows 128 KiB

MessageKind = Literal["steer", "follow_up"]


class MessageRecord(NamedTuple):
    id: str
    recipient: str  # a launch's id, or RUN:JOB
    kind: MessageKind
    text: str
    state: MessageState = "queued"
    when_ready: bool = False
    sender: str | None = None  # the process that is to type it, if it is for a launch
    wakes: bool = False  # sent when its job had no command running, so it ends a parking
    finished: bool = False  # nobody is trying to deliver it any more
    refusal: str | None = None  # why it will never be typed
    literal: bool = False  # none of an agent's prefixes may act on it
    force: bool = False  # it is typed as for an unknown program
    transcript: str | None = None  # the agent's, with its mark, just before this was typed
    mark: str | None = None

    @property
    def ref(self) -> str:
        return self.id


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
