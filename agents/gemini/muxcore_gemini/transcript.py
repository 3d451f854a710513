"""Reads Gemini CLI's chat files: JSON Lines, where a message is written again when it changes."""

import contextlib
import itertools
import time
from collections.abc import Iterable
from typing import Any

from muxcore.agent_protocol import Judgement, Turn
from muxcore.agent_toolkit import (
    DAMAGED,
    INVISIBLE,
    UNRECOGNISED,
    entries,
    entries_backwards,
    text_of,
    time_of,
)

Entry = dict[str, Any]

_LOOP = "System: Potential loop detected."
_OWN_PROMPTS = ("<session_context>", "<hook_context>", "<state_snapshot>", "[System: ", _LOOP)
_PLACEHOLDER = "[The previous response was interrupted before it completed.]"
_CANCELLED = ("Request cancelled.", "User cancelled the request.")
_RECENT_ENTRIES = 200
_TOOL_CALL_DELAY = 0.3  # an answer is written first, and its tool calls are added a moment later


def turns(path: str, since: str | None) -> list[Turn]:
    return _turns(entries(path, since))


def recent_turns(path: str) -> list[Turn]:
    with contextlib.suppress(OSError):
        return _turns(reversed([*itertools.islice(entries_backwards(path), _RECENT_ENTRIES)]))
    return []


def judge(path: str, since: str | None) -> Judgement:
    if next(entries(path), None) is not None and session_id(path) is None:
        return UNRECOGNISED
    verdict, first_prompt = Judgement("restart"), None
    for entry in entries(path, since):
        if entry is None:
            verdict = DAMAGED
        elif first_prompt is None:
            if _prompt(entry) is not None:
                verdict, first_prompt = Judgement("continue"), entry.get("id", "")
        elif entry.get("$rewindTo") == first_prompt and verdict.verdict == "continue":
            verdict, first_prompt = Judgement("restart"), None  # it forgets a prompt that failed
        else:
            verdict = _judge_entry(entry) or verdict
    return verdict


def as_a_persons(prompt: str) -> str:
    """A prompt that begins like one of the agent's own notes would be taken for a note."""
    return INVISIBLE + prompt if prompt.lstrip().startswith(_OWN_PROMPTS) else prompt


def session_id(path: str) -> str | None:
    match next(entries(path), None):
        case {"sessionId": str(found)}:
            return found
    return None


def _judge_entry(entry: Entry) -> Judgement | None:
    match entry:
        case {"type": "info", "content": content} if content in _CANCELLED:
            return Judgement("park", "its transcript ends in a turn that was cancelled")
        case {"type": "gemini", "toolCalls": [_, *_] as calls} if not all(map(_has_result, calls)):
            return Judgement("park", "its transcript ends in a tool call with no result")
        case {"type": "gemini"} if _answer(entry):
            return Judgement("finished")
        case {"type": "gemini" | "user" | "error"}:
            return Judgement("continue")
        case {"type": "info" | "warning"}:
            return None
        case {"type": _, "content": _}:
            return UNRECOGNISED
    return None


def _turns(oldest_first: Iterable[Entry | None]) -> list[Turn]:
    found: list[Turn] = []
    seen, is_open = set(), False
    for entry in oldest_first:
        if entry is None:  # it may have been a prompt, so what follows is not known to answer ours
            is_open = False
        elif (prompt := _prompt(entry)) is not None:
            if repr(entry.get("id")) not in seen:
                seen.add(repr(entry.get("id")))
                if found and found[-1].state == "working":
                    found[-1] = found[-1]._replace(state="interrupted")
                found.append(Turn(prompt, "working", began=time_of(entry.get("timestamp"))))
                is_open = True
        elif is_open:
            found[-1] = _advanced(found[-1], entry)
    return found


def _advanced(turn: Turn, entry: Entry) -> Turn:
    match entry:
        case {"type": "gemini"} if turn.state in ("working", "done"):
            answer = None if _is_new(entry) else _answer(entry) or None
            return turn._replace(state="done" if answer else "working", answer=answer)
        case {"type": "info", "content": text} if turn.state == "working" and text in _CANCELLED:
            return turn._replace(state="interrupted")
        case {"type": "error", "content": error} if turn.state == "working":
            return turn._replace(state="failed", answer=text_of(error))
    return turn


def _prompt(entry: Entry) -> str | None:
    """What a person submitted. Tools' results and the agent's own notes are the user's too."""
    if entry.get("type") != "user":
        return None
    content = entry.get("displayContent") or entry.get("content")
    text = text_of(content[:1] if isinstance(content, list) else content)
    return text if text and not text.startswith(_OWN_PROMPTS) else None


def _answer(entry: Entry) -> str:
    text = text_of(entry.get("content"))
    return "" if entry.get("toolCalls") or text == _PLACEHOLDER else text


def _has_result(call: object) -> bool:
    return isinstance(call, dict) and call.get("status") in ("success", "error")


def _is_new(entry: Entry) -> bool:
    return abs(time.time() - (time_of(entry.get("timestamp")) or 0)) < _TOOL_CALL_DELAY
