"""Reads pi's session files: JSON Lines, in which each entry names its parent.

They are read from the end, so a long conversation costs no more than a short one.
"""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from muxcore.agent_protocol import Judgement, Turn
from muxcore.agent_toolkit import UNRECOGNISED, entries_backwards, text_of, time_of

Entry = dict[str, Any]

_RECENT_ENTRIES = 200


def mark(path: str) -> str | None:
    """The id of the last entry."""
    with contextlib.suppress(OSError):
        return next(filter(None, (_id(entry) for entry in entries_backwards(path) if entry)), None)
    return None


def judge(path: str, since: str | None) -> Judgement:
    """Judges by the newest message after the mark, among the last entry's ancestors."""
    wanted = None
    try:
        for entry in _back_to(since, path):
            if entry is None:
                where = "has" if wanted else "ends in"
                return Judgement("park", f"its transcript {where} a line that is cut off")
            if "type" not in entry:
                return UNRECOGNISED
            if wanted in (None, _id(entry)):
                if _is_said(entry):
                    return _judge_message(entry.get("message"))
                if not (wanted := _id(entry, "parentId")):
                    break
    except FileNotFoundError:
        pass
    except OSError as error:
        return Judgement("park", f"its transcript cannot be read ({error.strerror})")
    return Judgement("restart")


def turns(path: str, since: str | None) -> list[Turn]:
    return _turns(_back_to(since, path))


def recent_turns(path: str) -> list[Turn]:
    return _turns(itertools.islice(_back_to(None, path), _RECENT_ENTRIES))


def _back_to(since: str | None, path: str) -> Iterator[Entry | None]:
    for entry in entries_backwards(path):
        if entry and since is not None and _id(entry) == since:
            return
        yield entry


def _id(entry: Entry, key: str = "id") -> str | None:
    """In the form that journals hold as marks."""
    return None if entry.get(key) is None else ascii(entry[key])


def _is_said(entry: Entry) -> bool:
    """A system message records the tools and instructions, and is no part of the conversation."""
    match entry:
        case {"message": {"role": "system"}}:
            return False
    return entry.get("type") == "message"


def _judge_message(message: object) -> Judgement:
    match message:
        case {"role": "user" | "toolResult"} | {"role": "assistant", "stopReason": "error"}:
            return Judgement("continue")
        case {"role": "assistant", "stopReason": "aborted"}:
            return Judgement("park", "its transcript ends in an answer that was aborted")
        case {"role": "assistant", "content": content} if _calls_a_tool(content):
            return Judgement("park", "its transcript ends in a tool call with no result")
        case {"role": "assistant", "stopReason": "stop"}:
            return Judgement("finished")
    return Judgement("park", "its transcript ends in a message that cannot be continued from")


def _turns(newest_first: Iterable[Entry | None]) -> list[Turn]:
    """A prompt that steers a turn shares that turn's end with the prompt that began it."""
    found, end, is_last = [], Turn("", "working"), True
    with contextlib.suppress(OSError):
        for entry in newest_first:
            if entry is None:  # what it held is unknown, so nothing before it is known to be an end
                end, is_last = Turn("", "working"), False
                continue
            match entry.get("message") if _is_said(entry) else None:
                case {"role": "user", "content": content}:
                    began = time_of(entry.get("timestamp"))
                    found.append(end._replace(prompt=text_of(content), began=began))
                    is_last = True
                case {"role": "assistant"} if is_last:
                    end, is_last = _end(entry["message"]) or end, False
    return found[::-1]


def _end(message: Entry) -> Turn | None:
    """How a turn ended, if this answer ends one."""
    match message.get("stopReason"):
        case "aborted":
            return Turn("", "interrupted")
        case "error":
            return Turn("", "failed", text_of(message.get("errorMessage")))
        case _ if _calls_a_tool(message.get("content")):
            return None
        case "stop":
            return Turn("", "done", text_of(message.get("content")))
        case "length":
            return Turn("", "failed", "the answer was cut off at the model's limit")
    return None


def _calls_a_tool(content: object) -> bool:
    parts = content if isinstance(content, list) else []
    return any(isinstance(part, dict) and part.get("type") == "toolCall" for part in parts)
