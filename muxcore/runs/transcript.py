"""Reads an agent's transcript, in pi's JSON Lines format, to judge a lost step. Never writes."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from muxcore.model.recovery import Reading


class _Entry(NamedTuple):
    id: str | None
    parent: str | None
    reading: Reading | None  # None if it is not a message


_CUT_OFF = Reading("park", "its transcript ends in a line that is cut off")


def mark(path: str) -> str | None:
    """Where the transcript ends now: the id of its last entry."""
    last = None
    try:
        for entry in _entries(path):
            last = entry.id if entry and entry.id else last
    except OSError:
        return None
    return last


def judge(path: str, since: str | None) -> Reading:
    """Follow the parent chain from the last entry, back to the mark, to the last message."""
    added: dict[str | None, _Entry] = {}
    last, cut_off = None, False
    try:
        for entry in _entries(path):
            cut_off = entry is None
            if entry and since is not None and entry.id == since:
                added, last = {}, None
            elif entry:
                added[entry.id] = last = entry
    except FileNotFoundError:
        return Reading("restart")
    except OSError as error:
        return Reading("park", f"its transcript cannot be read ({error.strerror})")
    if cut_off:
        return _CUT_OFF
    while last and not last.reading:
        last = added.pop(last.parent, None) if last.parent else None  # popped, in case of a cycle
    return last.reading if last and last.reading else Reading("restart")


def _entries(path: str) -> Iterator[_Entry | None]:
    """None stands for a line that is not a whole entry."""
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        for line in filter(str.strip, file):
            try:
                entry = json.loads(line)
            except (ValueError, RecursionError):
                entry = None
            if isinstance(entry, dict):
                reading = _read(entry.get("message")) if entry.get("type") == "message" else None
                yield _Entry(_text(entry.get("id")), _text(entry.get("parentId")), reading)
            else:
                yield None


def _text(value: object) -> str | None:
    return None if value is None else ascii(value)


def _read(message: object) -> Reading:
    match message:
        case {"role": "user" | "toolResult"} | {"role": "assistant", "stopReason": "error"}:
            return Reading("continue")
        case {"role": "assistant", "stopReason": "aborted"}:
            return Reading("park", "its transcript ends in an answer that was aborted")
        case {"role": "assistant", "content": [*parts]} if any(map(_is_tool_call, parts)):
            return Reading("park", "its transcript ends in a tool call with no result")
        case {"role": "assistant", "stopReason": "stop"}:
            return Reading("finished")
    return Reading("park", "its transcript ends in a message that cannot be continued from")


def _is_tool_call(part: object) -> bool:
    return isinstance(part, dict) and part.get("type") == "toolCall"
