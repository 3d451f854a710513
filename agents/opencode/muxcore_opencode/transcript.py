"""Reads a conversation. A transcript is "DATABASE#SESSION", and a mark is a message's time."""

import contextlib
from collections.abc import Iterable

from muxcore.agent_protocol import Judgement, Turn
from muxcore.agent_toolkit import DAMAGED, UNRECOGNISED, text_of
from muxcore_opencode.database import Message, Session, Unreadable

_REFUSALS = (
    "The user rejected permission to use this specific tool call.",
    "The user dismissed this question",
)


def mark(transcript: str) -> str | None:
    with contextlib.suppress(Unreadable):
        if milliseconds := Session.parse(transcript).last_time():
            return str(milliseconds)
    return None


def turns(transcript: str, since: str | None) -> list[Turn]:
    with contextlib.suppress(Unreadable, ValueError):
        return turns_of(Session.parse(transcript).messages(after=int(since or 0)))
    return []


def judge(transcript: str, since: str | None) -> Judgement:
    try:
        messages = Session.parse(transcript).messages(after=int(since or 0))
    except (Unreadable, ValueError):
        return DAMAGED
    if any(message.fields.get("role") not in ("user", "assistant") for message in messages):
        return UNRECOGNISED
    if not (found := turns_of(messages)):
        return Judgement("restart")
    # A prompt that was queued comes after the call that it waited for.
    answers = [message for message in messages if message.fields["role"] == "assistant"]
    if answers and any(status not in ("completed", "error") for status, _ in _calls(answers[-1])):
        return Judgement("park", "its transcript ends in a tool call with no result")
    if found[-1].state == "interrupted":
        return Judgement("park", "its transcript ends in a turn that was aborted")
    return Judgement("finished" if found[-1].state == "done" else "continue")


def turns_of(messages: Iterable[Message]) -> list[Turn]:
    """A prompt that is queued in a turn shares that turn's end with the prompt that began it."""
    ended: list[Turn] = []
    waiting: list[Turn] = []
    for message in messages:
        role = message.fields.get("role")
        if role == "user" and (prompt := _text(message)):
            waiting.append(Turn(prompt, "working", began=message.created))
        elif role == "assistant" and (end := _end(message)):
            ended += (turn._replace(state=end.state, answer=end.answer) for turn in waiting)
            waiting = []
    return ended + waiting


def _end(message: Message) -> Turn | None:
    """How a turn ended, if this answer ends one."""
    calls = _calls(message)
    match message.fields:
        case {"error": {"name": "MessageAbortedError"}}:
            return Turn("", "interrupted")
        case {"error": {"data": {"message": str(error)}} | {"name": str(error)}}:
            return Turn("", "failed", error)
        case {"summary": True}:  # of a compaction
            return None
        case {"time": {"completed": int()}} if any(error in _REFUSALS for _, error in calls):
            return Turn("", "interrupted")
        case {"time": {"completed": int()}, "finish": "stop"} if not calls:
            return Turn("", "done", _text(message))
        case {"time": {"completed": int()}, "finish": "length" | "content-filter" as reason}:
            return Turn("", "failed", f"the answer was cut off ({reason})")
    return None


def _calls(message: Message) -> list[tuple[object, object]]:
    """The status and error of each tool call."""
    states = (part.get("state") for part in message.parts if part.get("type") == "tool")
    known = (state if isinstance(state, dict) else {} for state in states)
    return [(state.get("status"), state.get("error")) for state in known]


def _text(message: Message) -> str:
    parts = (part for part in message.parts if part.get("type") == "text")
    return text_of([part for part in parts if not part.get("synthetic")])
