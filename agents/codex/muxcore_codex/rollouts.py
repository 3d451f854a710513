"""Reads a rollout, which is Codex's name for a transcript."""

import mmap
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from muxcore.agent_protocol import Judgement, Turn
from muxcore.agent_toolkit import DAMAGED, UNRECOGNISED, entries, text_of, time_of


class _Event(NamedTuple):
    kind: Literal["started", "prompt", "done", "failed", "interrupted", "odd", "other", "damaged"]
    text: str = ""
    time: float | None = None


def turns(transcript: str, since: str | None) -> list[Turn]:
    ended: list[Turn] = []
    current: list[Turn] = []  # a prompt that steers a turn shares its answer
    for event in _events(transcript, since):
        if event.kind == "prompt":
            current.append(Turn(event.text, "working", began=event.time))
        elif event.kind in ("started", "done", "failed", "interrupted"):
            state = "interrupted" if event.kind == "started" else event.kind
            answer = None if state == "interrupted" else event.text
            ended += [turn._replace(state=state, answer=answer) for turn in current]
            current = []
    return ended + current


def judge(transcript: str, since: str | None) -> Judgement:
    last, has_prompt, has_others = None, False, False
    for event in _events(transcript, since):
        has_prompt |= event.kind == "prompt"
        has_others |= event.kind == "other"
        last = last if event.kind == "other" else event.kind
    if last == "damaged":
        return DAMAGED
    if not has_prompt:
        return UNRECOGNISED if has_others or last not in (None, "started") else Judgement("restart")
    if last == "interrupted":
        return Judgement("park", "its transcript ends in a turn that a person stopped")
    return (
        UNRECOGNISED if last == "odd" else Judgement("finished" if last == "done" else "continue")
    )


def in_turn(transcript: str, since: float) -> bool:
    """Has a turn begun after `since`, and not ended? A crash leaves earlier turns open."""
    line = _last_line(transcript, b'"task_started"', b'"task_complete"', b'"turn_aborted"')
    started = re.match(rb'{"timestamp":"([^"]+)".{0,80}"type":"task_started"', line)
    return bool(started and (time_of(started[1].decode(errors="replace")) or 0) > since)


def never_asks(transcript: str) -> bool:
    return b'"approval_policy":"never"' in _last_line(transcript, b'"type":"turn_context"')


def _last_line(transcript: str, *words: bytes) -> bytes:
    """The last line with one of the words. It searches from the end, since rollouts grow large."""
    try:
        with (
            open(transcript, "rb") as file,
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data,
        ):
            found = -1
            for word in words:
                found = max(found, data.rfind(word, max(found, 0)))
            data.seek(data.rfind(b"\n", 0, found) + 1)
            return data.readline() if found >= 0 else b""
    except (OSError, ValueError):
        return b""


def _events(transcript: str, since: str | None) -> Iterator[_Event]:
    for entry in entries(transcript, since):
        if entry is None:
            yield _Event("damaged")
            continue
        time = time_of(entry.get("timestamp"))
        match entry.get("type"), entry.get("payload"):
            case "event_msg", {"type": "task_started"}:
                yield _Event("started")
            case "event_msg", {"item": {"type": "UserMessage", "content": content}}:
                yield _Event("prompt", text_of(content), time)
            case "event_msg", {"type": "user_message", "message": str(text)}:
                yield _Event("prompt", text, time)
            case "event_msg", {"type": "task_complete", "error": {"message": str(text)}}:
                yield _Event("failed", text)
            case "event_msg", {"type": "task_complete", "last_agent_message": str() | None as text}:
                yield _Event("done", text or "")
            case "event_msg", {"type": "task_complete"}:
                yield _Event("odd")
            case "event_msg", {"type": "turn_aborted"}:
                yield _Event("interrupted")
            case "session_meta" | "turn_context" | "world_state", _:
                pass
            case _, {"role": "user" | "developer"} | {"type": "thread_settings_applied"}:
                pass  # the context that comes before a prompt
            case _:
                yield _Event("other")
