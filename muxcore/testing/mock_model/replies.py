"""What the mock model is asked and can reply, in no agent's own terms."""

import dataclasses
import json
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

Json = dict[str, Any]


@dataclasses.dataclass
class Request:
    prompts: list[
        str
    ]  # all that the user has said in the conversation, without the agent's additions
    after_tool: bool  # it ends in a tool's result, with no new prompt
    body: Json
    side_reply: str | None = None  # the answer, if the agent asks for itself, as for a title
    is_compaction: bool = False  # that side request is for a summary, whose tokens count


def event(data: Json, name: str | None = None) -> str:
    """One server-sent event."""
    return (f"event: {name}\n" if name else "") + f"data: {json.dumps(data)}\n\n"


class Tokens(NamedTuple):
    """As muxcore counts them. A wire format that cannot report cache writes reports none."""

    input: int = 0  # without cached tokens
    output: int = 0  # with reasoning
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0


@dataclasses.dataclass
class Reply:
    """With `hold=True`, a reply waits for `release()`. `reached` is set once it is asked for."""

    hold: bool = dataclasses.field(default=False, kw_only=True)
    thought: str = dataclasses.field(default="Let me think this over.", kw_only=True)
    late: float = dataclasses.field(default=0.15, kw_only=True)  # seconds until the stream ends
    tokens: Tokens | None = dataclasses.field(default=None, kw_only=True)  # or the model's choice
    fills_context: bool = dataclasses.field(default=False, kw_only=True)  # so the agent compacts

    def __post_init__(self) -> None:
        self.reached = threading.Event()
        self._released = threading.Event()

    def release(self) -> None:
        self._released.set()

    def wait(self) -> None:
        if self.hold:
            self._released.wait()


@dataclasses.dataclass
class Say(Reply):
    """A text. If it is held, its first half is sent at once."""

    text: str
    seconds: float = 0.0  # between the halves
    is_cut: bool = False  # by the limit on output tokens

    def pieces(self) -> Iterator[str]:
        middle = len(self.text) // 2
        if middle:
            yield self.text[:middle]
        self.wait()
        time.sleep(self.seconds)
        yield self.text[middle:]


@dataclasses.dataclass
class Run(Reply):
    """A call of the agent's shell tool, in a form for which it asks permission."""

    command: str
    preface: str = ""  # a text before the call


@dataclasses.dataclass
class Background(Reply):
    """A call that starts a command in the background."""

    command: str


@dataclasses.dataclass
class Delegate(Reply):
    """A call that starts a subagent, in the background if the agent can."""

    prompt: str


@dataclasses.dataclass
class Write(Reply):
    """A call of the agent's tool for making a file."""

    path: str  # absolute
    content: str


@dataclasses.dataclass
class Ask(Reply):
    """A call of the agent's tool for putting a question to the user."""

    question: str
    options: Sequence[str] = ("Red", "Blue")


@dataclasses.dataclass
class Call(Reply):
    """A call of any tool, by the name that the agent gives it."""

    name: str
    arguments: Json


@dataclasses.dataclass
class Fail(Reply):
    """An HTTP error, which is repeated if the agent tries again."""

    message: str = "The model is out of order"
    status: int = 400


@dataclasses.dataclass
class Refuse(Fail):
    """A usage limit, with the headers of a real one; with status 529, an outage."""

    message: str = "You have reached your usage limit"
    status: int = 429
    until: float | None = None  # seconds since the epoch


@dataclasses.dataclass
class LockOut(Fail):
    """A failed log-in, or with `balance` an empty account, as each provider reports it."""

    message: str = "Your key is not accepted"
    status: int = 401
    balance: bool = False
