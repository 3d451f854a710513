"""Reads a Claude Code transcript. Most of its entries are bookkeeping, which is passed over."""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from muxcore.agent_protocol import Judgement, Turn
from muxcore.agent_toolkit import DAMAGED, UNRECOGNISED, entries, text_of, time_of

_PASTED = re.compile(r'\n*<pasted_content id="(\w+)">\n(.*?)\n?</pasted_content id="\1">\n?', re.S)
_COMMAND = re.compile("<(local-command|command-name>|bash-)")
_BOOKKEEPING = re.compile(
    "(permission-)?mode|atis-latch|api-request.*|file-history.*|attachment|system|last-prompt"
    "|queue-operation|cost-state|summary|.*-title"
)


class _Event(NamedTuple):
    kind: Literal[
        "queued",  # a prompt that waits for the turn, or for a tool, to end
        "prompt",
        "steering",  # a queued prompt joins the turn
        "progress",
        "done",
        "failed",
        "interrupted",
        "odd",  # a message of an unknown form
        "other",  # an entry of an unknown type
        "damaged",
    ]
    text: str = ""
    time: float | None = None


def turns(transcript: str, since: str | None) -> list[Turn]:
    found: list[Turn] = []
    queued: list[int] = []  # indexes into `found`
    current: list[int] = []  # several prompts can share one answer
    for event in _events(transcript, since):
        if event.kind == "queued":
            queued.append(len(found))
            found.append(Turn(event.text, "working", began=event.time))
        elif event.kind in ("prompt", "steering"):
            index = next((i for i in queued if found[i].prompt == event.text), len(found))
            if index in queued:
                queued.remove(index)
            else:
                found.append(Turn(event.text, "working", began=event.time))
            unanswered = [i for i in current if found[i].state == "working"]
            if event.kind == "prompt":  # Escape before the first token leaves no entry
                for i in unanswered:
                    found[i] = found[i]._replace(state="interrupted")
                unanswered = []
            current = [*unanswered, index]
        elif event.kind in ("progress", "done", "failed", "interrupted"):
            state = "working" if event.kind == "progress" else event.kind
            for i in current:
                answer = event.text if state in ("done", "failed") else None
                found[i] = found[i]._replace(state=state, answer=answer)
    return found


def judge(transcript: str, since: str | None) -> Judgement:
    last, has_others = None, False
    for event in _events(transcript, since):
        has_others |= event.kind == "other"
        last = last if event.kind in ("other", "queued") else event.kind
    match last:
        case None:
            return UNRECOGNISED if has_others else Judgement("restart")
        case "done" if all(turn.state == "done" for turn in turns(transcript, since)[-1:]):
            return Judgement("finished")  # and no prompt was waiting in its queue
        case "interrupted":
            return Judgement("park", "its transcript ends in a turn that a person stopped")
        case "damaged":
            return DAMAGED
        case "odd":
            return UNRECOGNISED
    return Judgement("continue")  # also after a cut tool: the model is told that it was cut


def _events(transcript: str, since: str | None) -> Iterator[_Event]:
    answer, message_id = "", None  # each block of a message is an entry of its own
    for entry in entries(transcript, since):
        match entry:
            case None:
                yield _Event("damaged")
            case {"isSidechain": True} | {"isMeta": True} | {"isCompactSummary": True}:
                pass
            case {"message": {"model": "<synthetic>"}} if not entry.get("isApiErrorMessage"):
                pass  # on resuming, Claude Code closes a cut turn with a reply of its own
            case {"type": "assistant", "message": {"content": [*content]} as message}:
                if message_id not in (message.get("id"), "max_tokens"):
                    answer = ""
                answer += text_of(content)
                reason = message.get("stop_reason")
                message_id = reason if reason == "max_tokens" else message.get("id")
                yield _reply(entry, reason, answer)
            case {"type": "user", "message": {"content": str() | list() as content}}:
                answer = ""
                yield from _said(entry, content)
            case {"type": "queue-operation", "operation": "enqueue", "content": str(content)}:
                yield _Event("queued", _unwrapped(content), time_of(entry.get("timestamp")))
            case {"attachment": {"type": "queued_command", "prompt": content}}:
                yield _Event("steering", _unwrapped(content), time_of(entry.get("timestamp")))
            case {"type": "assistant" | "user"} | {"message": {"role": _}, "uuid": _}:
                yield _Event("odd")
            case _ if not _BOOKKEEPING.fullmatch(str(entry.get("type"))):
                yield _Event("other")


def _reply(entry: dict[str, Any], reason: object, answer: str) -> _Event:
    if entry.get("isApiErrorMessage"):
        return _Event("failed", answer)
    if reason in ("end_turn", "stop_sequence", "refusal"):
        only_thinks = not answer and "'thinking'" in str(entry["message"]["content"])
        return _Event("progress") if only_thinks else _Event("done", answer)
    return _Event("progress" if reason in (None, "tool_use", "max_tokens", "pause_turn") else "odd")


def _said(entry: dict[str, Any], content: object) -> Iterator[_Event]:
    text = _unwrapped(content)
    typed = "promptSource" in entry  # a prompt may quote the texts that Claude Code adds
    if not typed and text.startswith("[Request interrupted by user"):
        yield _Event("interrupted")
    elif not text or "toolUseResult" in entry:
        yield _Event("progress")
    elif typed or not _COMMAND.match(text):
        kind: Literal["steering", "prompt"]
        kind = "steering" if entry.get("promptSource") == "queued" else "prompt"
        yield _Event(kind, text, time_of(entry.get("timestamp")))


def _unwrapped(content: object) -> str:
    return _PASTED.sub(r"\2", text_of(content))
