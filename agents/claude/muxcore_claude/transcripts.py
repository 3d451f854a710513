"""Reads a Claude Code transcript. Most of its lines are bookkeeping, which is passed over."""

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from typing import Any

from muxcore.agent_toolkit import is_slash_command, read_lines, summary_of, text_of, time_of
from muxcore.entries import (
    Bill,
    Denial,
    End,
    Entry,
    Forgotten,
    Limit,
    Mark,
    Prompt,
    Spent,
    Subagent,
    Text,
    ToolCall,
    ToolResult,
    Unknown,
    Unqueued,
    Wake,
    WorkBegan,
    WorkEnded,
)

Line = dict[str, Any]

WAKE_UP = "wake-up"  # the id of the work that is a wait for a time that the model has set
_PASTED = re.compile(r'\n*<pasted_content id="(\w+)">\n(.*?)\n?</pasted_content id="\1">\n?', re.S)
_COMMAND = re.compile("<(local-command|command-(name|message)>|bash-)")
_CUT_OFF = "Resume directly"  # in the note that asks the model for the rest of an answer
_REMEMBERED = 1000  # characters of a command, as they are stored with each mark
_NEWS = "<task-notification>"
_BOOKKEEPING = re.compile(
    "(permission-)?mode|atis-latch|api-request.*|file-history.*|attachment|system|last-prompt"
    "|queue-operation|summary|.*-title|agent-name|tools-used|declined-call|call-started"
)
_DENIED = ("permission-rule", "user-rejected", "automode")
_LOCKED_OUT = ("authentication_failed", "billing_error", "oauth_org_not_allowed")
_COUNTS = ("input", "output", "cache_read_input", "cache_creation_input")
_BILLED = ("input", "output", "cacheReadInput", "cacheCreationInput")


def read(transcript: str, since: str | None) -> Iterator[Entry | Mark]:
    if transcript.endswith("/"):
        return _subagents(transcript, since)
    folder = f"{os.path.splitext(transcript)[0]}/subagents/"
    return read_lines(transcript, since, functools.partial(_entries, folder))


def _subagents(folder: str, since: str | None) -> Iterator[Entry | Mark]:
    """The folder is read as a transcript, since no line names a subagent that is being awaited."""
    try:
        names = os.listdir(folder)
    except OSError:
        return
    if str(len(names)) != since:
        for path in (folder + name for name in names):
            if path.endswith(".jsonl") or os.path.isdir(path):
                yield Subagent(path if path.endswith(".jsonl") else f"{path}/")
        yield Mark(str(len(names)))


def _entries(subagents: str, line: Line, memory: Line) -> Iterator[Entry]:
    time = time_of(line.get("timestamp"))
    yield from _spent(subagents, line, time)
    match line:
        case {"isSidechain": True} | {"isCompactSummary": True}:
            pass
        case {"type": "assistant", "message": {"content": [*_]}}:
            # On resuming, Claude Code closes a cut turn with a reply of its own.
            if line.get("isApiErrorMessage") or line["message"].get("model") != "<synthetic>":
                yield from _reply(line, memory, time)
                yield Subagent(subagents)
        case {"type": "user", "message": {"content": [{"type": "tool_result"}, *_]}}:
            yield from _results(line, memory, time)
        case {"type": "user", "message": {"content": str() | list() as content}}:
            yield from _said(line, _unwrapped(content), memory, time)
        case {"attachment": {"type": "queued_command", "prompt": content}}:
            text = _unwrapped(content)
            yield from _news(text, time) or [Prompt(text, time, how="joins")]
        case {"type": "queue-operation", "content": str(content)}:
            yield from _queued(line, _unwrapped(content), time)
        case {"type": "system"}:
            yield from _notice(line, memory, time)
        case {"type": "cost-state"}:
            yield from _bill(line, memory)
        case {"type": "assistant" | "user"} | {"message": {"role": _}, "uuid": _}:
            yield Unknown(is_message=True, time=time)
        case _ if not _BOOKKEEPING.fullmatch(str(line.get("type"))):
            yield Unknown(time=time)


def _spent(subagents: str, line: Line, time: float | None) -> Iterator[Entry]:
    """A branch of a conversation has copies of its responses, and of its subagents' files."""
    is_elsewhere = line.get("isSidechain") and line.get("sessionId", "") not in subagents
    if line.get("type") == "assistant" and not (is_elsewhere or "forkedFrom" in line):
        message = line["message"]
        usage = message.get("usage") or {}
        counts: list[Any] = [usage.get(f"{kind}_tokens") for kind in _COUNTS]
        hourly = (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens", 0)
        yield Spent(*counts)._replace(
            model=message.get("model"), time=time, id=message.get("id"), cache_write_1h=hourly
        )


def _bill(line: Line, memory: Line) -> Iterator[Entry]:
    """A running total, which a resume or a fork carries on. It is written as a session is left."""
    with contextlib.suppress(LookupError, TypeError, AttributeError):  # it decides no verdict
        models, began = line["modelUsage"].values(), line["startTime"] / 1000
        total = [sum(model[f"{kind}Tokens"] for model in models) for kind in _BILLED]
        total.append(line["totalCostUSD"])
        goes_on = memory.get("billed_from") == began
        earlier = memory["billed"] if goes_on else [0] * len(total)
        added = [now - then for now, then in zip(total, earlier, strict=True)]
        memory.update(billed=total, billed_from=began)
        if not line.get("hasUnknownModelCost"):
            yield Bill(*added)._replace(began=None if goes_on else began)


def _notice(line: Line, memory: Line, time: float | None) -> Iterator[Entry]:
    match line:
        case {"subtype": "turn_duration"} if memory.pop("has_spoken", False):
            yield End("done", time=time)
        case {"subtype": "api_error", "error": {"status": int(status)}} if is_limit(status):
            until = (line["error"].get("rateLimits") or {}).get("resetsAt")
            yield Limit(line["error"].get("formatted", ""), time, until, resumes=until is None)
        case {"promptHookNotice": {"kind": "blocked"}, "content": str(text)}:
            name = str(line.get("uuid"))
            yield Prompt(text.partition("\nOriginal prompt: ")[2], time, name, "joins")
            yield Forgotten(name)  # the model never sees it
            yield End("failed", text, time)
        case {"subtype": "informational", "content": str(text)}:
            if "set to continue automatically" in text:
                yield Limit(time=time)
            elif text.startswith("Automatic continue"):  # has been cancelled
                yield Limit(time=time, resumes=False)


def is_limit(status: int) -> bool:
    return status == 429 or status >= 500


def _reply(line: Line, memory: Line, time: float | None) -> Iterator[Entry]:
    """Each block of a response is a line. If the stream ends late, none has a stop reason."""
    message = line["message"]
    reason, text = message.get("stop_reason"), text_of(message["content"])
    if command := memory.pop("command", None):
        yield Prompt(command, time)
    if line.get("isApiErrorMessage"):
        memory["has_spoken"] = False
        yield _failure(line, text, time)
        return
    if message.get("id") != memory.get("response") and not memory.pop("is_cut", False):
        yield Wake(time)  # what the model said before, as before a hook, is not its answer
    memory.update(response=message.get("id"), has_spoken=True, is_cut=reason == "max_tokens")
    if text:
        yield Text(text, time)
    calls = [block for block in message["content"] if block["type"] == "tool_use"]
    for call in calls:
        summary = summary_of(call.get("input"))
        memory.update(has_spoken=False, call=summary[:_REMEMBERED])
        yield ToolCall(call["name"], summary, time, call["id"])
    if reason in (None, "end_turn", "stop_sequence", "refusal"):
        if text and not calls:
            yield End("done", time=time, sure=reason is not None)
    elif reason not in ("tool_use", "max_tokens", "pause_turn"):
        yield Unknown(is_message=True, time=time)


def _failure(line: Line, text: str, time: float | None) -> Entry:
    if line.get("error") in _LOCKED_OUT:
        return End("locked_out", text, time)
    if line.get("error") in ("rate_limit", "overloaded", "server_error"):
        return End("limited", text, time, until=(line.get("quotaLimits") or {}).get("resetsAt"))
    return End("failed", text, time)


def _results(line: Line, memory: Line, time: float | None) -> Iterator[Entry]:
    is_denied = str(line.get("toolDenialKind")).startswith(_DENIED)
    for block in line["message"]["content"]:
        if block["type"] == "tool_result":
            text = text_of(block.get("content"))
            is_barred = text.startswith("<tool_use_error>") and "permission settings" in text
            yield (Denial if is_denied or is_barred else ToolResult)(
                text, time, block.get("tool_use_id")
            )
    match line.get("toolUseResult"):
        case {"isAsync": True, "agentId": str(name), "description": str(summary)}:
            yield WorkBegan(name, "subagent", summary, time)
        case {"backgroundTaskId": str(name)} | {"taskId": str(name), "timeoutMs": _}:
            yield WorkBegan(name, "command", memory.get("call", ""), time)
        case {"task_id": str(name), "task_type": _}:  # the model has stopped it
            yield WorkEnded(name, time)
        case {"scheduledFor": due}:
            yield (
                WorkBegan(WAKE_UP, "command", "a wake-up", time)
                if due
                else WorkEnded(WAKE_UP, time)
            )


def _said(line: Line, text: str, memory: Line, time: float | None) -> Iterator[Entry]:
    is_typed = line.get("promptSource") not in (None, "system")  # it may quote Claude Code's notes
    if line.get("isMeta") and line.get("promptSource") == "system":
        yield Unqueued(text, time)
        if line.get("turnOrigin") != "auto_continuation":  # which goes on after a limit
            yield WorkEnded(WAKE_UP if "scheduledTaskId" in line else "", time, wakes=True)
    elif line.get("isMeta"):
        if _CUT_OFF in text:
            memory["is_cut"] = True
            yield Text("", time)
    elif not is_typed and _COMMAND.match(text):
        # A command becomes a turn only if the model answers it.
        if name := _tag("command-name", text):
            memory["command"] = f"{name} {_tag('command-args', text)}".strip()[:_REMEMBERED]
        elif command := _tag("bash-input", text):
            memory["command"] = f"!{command}"[:_REMEMBERED]
            yield Unqueued(command, time)
    else:
        memory.update(has_spoken=False, is_cut=False, command=None)
        if not is_typed and text.startswith("[Request interrupted by user"):
            yield End("interrupted", time=time)
        elif not is_typed and (news := _news(text, time)):
            yield from news
        else:
            yield Prompt(text, time, how="joins" if line.get("promptSource") == "queued" else "new")


def _queued(line: Line, text: str, time: float | None) -> Iterator[Entry]:
    if line["operation"] == "enqueue":
        if not (is_slash_command(text) or text.startswith(_NEWS)):
            yield Prompt(text, time, how="queued")
    elif line["operation"] != "dequeue" and line.get("reason") != "absorbed_mid_turn":
        yield Unqueued(text, time)


def _news(text: str, time: float | None) -> list[Entry]:
    """News of background work. Only news with a status tells of its end."""
    if not text.startswith(_NEWS):
        return []
    name = _tag("task-id", text) if "<status>" in text.partition("<summary>")[0] else ""
    return [WorkEnded(name, time, wakes=True)]


def _tag(name: str, text: str) -> str:
    return text.partition(f"<{name}>")[2].partition(f"</{name}>")[0]


def _unwrapped(content: object) -> str:
    return _PASTED.sub(r"\2", text_of(content))
