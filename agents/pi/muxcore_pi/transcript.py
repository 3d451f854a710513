"""Reads pi's session files: JSON Lines, in which each entry names its parent."""

import contextlib
import json
import re
from collections.abc import Iterator

from muxcore import entries
from muxcore.agent_toolkit import Line, first_line, read_lines, summary_of, text_of, time_of
from muxcore.entries import End, Entry, Mark, Prompt, ToolCall, Unknown, Wake
from muxcore_pi import errors

_MOST_ANCESTORS = 200


def read(path: str, since: str | None) -> Iterator[Entry | Mark]:
    is_old = since is not None and not re.match(r"\d+:", since)
    return read_lines(path, _after_id(path, since) if is_old else since, _Tree().translate)


def conversation_id(path: str) -> str | None:
    header = first_line(path)
    return str(header["id"]) if header.get("type") == "session" and "id" in header else None


def began_in(path: str, cwd: str) -> bool:
    """With `--session-dir`, the sessions of every directory lie side by side."""
    return bool(first_line(path).get("cwd", cwd) == cwd)


class _Tree:
    """Follows `/tree`, which goes back to an earlier entry and abandons those after it."""

    def __init__(self) -> None:
        self._standing: dict[str, list[Entry]] = {}  # how the turn stood at each entry, in order
        self._prompts: list[str] = []

    def translate(self, line: Line, memory: Line) -> Iterator[Entry]:
        name, time = str(line.get("id")), time_of(line.get("timestamp"))
        last = next(reversed(self._standing), None)
        parent = str(line.get("parentId", last))
        standing = self._standing.get(parent, [])
        if "type" not in line:
            yield Unknown(is_message=True)
        elif line["type"] == "message" and line["message"]["role"] != "system":
            said = list(_message(line["message"], name, time, memory))
            yield from said
            standing = [Wake(), *(e for e in said if isinstance(e, End | ToolCall | Unknown))]
            if isinstance(said[0], Prompt):
                self._prompts = [*self._prompts[-_MOST_ANCESTORS:], name]
        elif last and parent != last:
            yield from self._rewind(standing, time)
        yield from _spent(line.get("message", line), time, memory)
        self._standing[name] = standing
        if len(self._standing) > _MOST_ANCESTORS:
            del self._standing[next(iter(self._standing))]

    def _rewind(self, standing: list[Entry], time: float | None) -> Iterator[Entry]:
        for entry in standing:
            again = entry._replace(time=time)
            yield again._replace(id=None) if isinstance(again, ToolCall) else again
        if not standing and len(self._standing) == _MOST_ANCESTORS:
            yield Unknown(is_message=True)
        elif not standing:  # it has gone back to before all that was read
            yield from map(entries.Forgotten, self._prompts)
            self._prompts = []


def _message(message: Line, name: str, time: float | None, memory: Line) -> Iterator[Entry]:
    text, calls = text_of(message.get("content")), memory.setdefault("calls", {})
    if message["role"] == "user":
        # A prompt that steers a turn waits for the results of its calls.
        yield Prompt(text, time, None if name == "None" else name, "new" if calls else "joins")
        calls.clear()
    elif message["role"] == "toolResult":
        call = calls.pop(message.get("toolCallId", next(iter(calls), None)), None)
        never_ran = bool(memory.get("is_timed")) and "durationMs" not in message
        is_denied = message.get("isError") and errors.is_denial(text, never_ran)
        yield (entries.Denial if is_denied else entries.ToolResult)(text, time, call)
    elif message["role"] == "assistant":
        calls.clear()
        memory["is_timed"] = "durationMs" in message  # then so is each tool that runs
        yield Wake(time)  # after an error, a compaction or an extension's message, with no prompt
        if text:
            yield entries.Text(text, time)
        yield from _after_text(message, name, time, calls)
    else:
        yield Unknown(is_message=True, time=time)


def _after_text(message: Line, name: str, time: float | None, calls: Line) -> Iterator[Entry]:
    reason, parts = message.get("stopReason"), message.get("content")
    parts = [part for part in parts if isinstance(part, dict)] if isinstance(parts, list) else []
    if reason == "aborted":
        yield End("interrupted", time=time)
    elif reason == "error":
        yield errors.end(text_of(message.get("errorMessage")), time)
    elif made := [part for part in parts if part.get("type") == "toolCall"]:
        for call in made:  # some models use the same ids in every response
            calls[str(call.get("id"))] = own = f"{name} {call.get('id')}"
            yield ToolCall(str(call.get("name", "")), summary_of(call.get("arguments")), time, own)
    elif reason == "stop":
        yield End("done", text_of(message.get("content")), time)
    elif reason == "length":  # pi may yet compact the conversation, and try again
        yield End("failed", "the answer was cut off at the model's limit", time, sure=False)
    else:
        yield Unknown(is_message=True, time=time)


def _spent(holder: Line, time: float | None, memory: Line) -> Iterator[Entry]:
    """Of an answer, a summary, a tool that asked a model, or a request to keep the cache warm."""
    if isinstance(usage := holder.get("usage"), dict):
        if holder.get("model"):
            memory["model"] = f"{holder.get('provider', '')}/{holder['model']}"[:200]
        cost = usage["cost"].get("total") if isinstance(usage.get("cost"), dict) else None
        yield entries.Spent(
            usage.get("input"),
            usage.get("output"),
            usage.get("cacheRead"),
            usage.get("cacheWrite"),
            cost or None,  # it is 0 if pi knows no price
            memory.get("model"),
            time,
            cache_write_1h=usage.get("cacheWrite1h", 0),
        )


def _after_id(path: str, mark: str | None) -> str | None:
    """Version 0.1 stored the id of the last entry. This is the offset after that entry."""
    offset = 0
    try:
        with open(path, "rb") as file:
            for text in file:
                offset += len(text)
                with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
                    if ascii(json.loads(text)["id"]) == mark:
                        return str(offset)
    except OSError:
        pass
    return None
