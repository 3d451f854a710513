"""Reads a session's events. Copilot calls each request to the model a turn, and marks no other end.

The events of subagents are in the same file. They are read as a transcript of their own, which has
the file's name and a suffix.
"""

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from muxcore.agent_toolkit import is_unpaid, read_lines, summary_of, time_of
from muxcore.entries import (
    Denial,
    End,
    Entry,
    Mark,
    Prompt,
    Spent,
    Subagent,
    Text,
    ToolCall,
    ToolResult,
    Unknown,
    Wake,
    WorkBegan,
    WorkEnded,
)

Line = dict[str, Any]

_SUBAGENTS = "#subagents"
_REMEMBERED = 20  # ids of subagents, as they are stored with each mark
_BOOKKEEPING = re.compile(
    r"(session|permission|hook|subagent|skill|mcp|tool|tool_search|external_tool|human_response)\..*"
    r"|system\.message|assistant\.(reasoning|fusion.*)"
)
_PASTE = re.compile(r'<pasted_content file="[^"]*/(paste-[\w.-]+)" size="[^"]*" lines="\d+" />')
_LONGEST_PASTE = 16 << 20
# What a tool's result says of work in the background. A command's own output comes before it.
_COMMAND_BEGAN = re.compile(
    r"<command (?:started in (?:detached )?background with shellId: (.+)>"
    r"|with shellId: (.+?) (?:is still running|moved to background).*>)\s*\Z"
)
_COMMAND_ENDED = re.compile(
    r"<(?:[a-z ]*shellId: (.+) completed.*|command with id: (.+) stopped)>\s*\Z"
)
_AGENT_BEGAN = re.compile(r"Agent (?:started in|[^.]*moved to) background[^.]*agent_id: ([\w-]+)")
_AGENT_ENDED = re.compile(r"[^\n]*agent_id: ([\w-]+), [^\n]*status: (idle|completed|failed|cancel)")
_LOCKED_OUT = ("authentication", "authorization", "policy", "quota")
_CUT_OFF = "The answer reached the limit on output tokens, and Copilot did not record all of it."


def read(transcript: str, since: str | None) -> Iterator[Entry | Mark]:
    if transcript.endswith(_SUBAGENTS):
        return read_lines(transcript.removesuffix(_SUBAGENTS), since, _of_subagents)
    return read_lines(transcript, since, functools.partial(_entries, transcript))


def _of_subagents(line: Line, memory: Line) -> Iterator[Entry]:
    if line.get("agentId"):
        yield from _activity(line["type"], line["data"], time_of(line.get("timestamp")))


def _entries(record: str, line: Line, memory: Line) -> Iterator[Entry]:
    kind, time = line.get("type"), time_of(line.get("timestamp"))
    data = line.get("data")
    if not (isinstance(kind, str) and isinstance(data, dict)):
        yield Unknown(time=time)
        return
    if agent := line.get("agentId"):
        if kind == "subagent.started":
            yield Subagent(record + _SUBAGENTS)
        elif kind == "user.message" and agent in memory.get("resting", ()):  # it has a new task
            yield WorkBegan(agent, "subagent", data["content"], time)
        elif kind == "subagent.completed" and data.get("cancelled"):
            yield WorkEnded(agent, time)
        return
    match kind:
        case "user.message":
            yield from _prompt(record, data, memory, time)
        case "assistant.turn_start":
            memory.update(has_answered=False)
            yield Wake(time)
        case "assistant.message":
            if data["content"]:
                yield Text(data["content"], time, data.get("messageId"))
            calls = data.get("toolRequests")
            memory.update(has_answered=not calls, is_cut=memory.get("is_cut") and not calls)
            if calls:
                memory["call"] = summary_of(calls[-1].get("arguments"))[:200]
        case "session.task_complete" if data.get("success") is not False:  # in autopilot
            yield End("done", data.get("summary"), time)
        case "assistant.turn_end":
            if memory.pop("has_answered", False):
                yield _answer(memory, time)
        case "session.usage_record" if data["usage"].get("finishReason") == "length":
            memory["is_cut"] = True
        case "tool.execution_complete":
            yield from _work((data.get("result") or {}).get("content") or "", memory, time)
        case "system.notification":
            yield from _news(data["kind"], memory, time)
        case "abort":
            yield End("interrupted", time=time)
        case "session.error":
            yield _failure(data, time)
        case _ if not _BOOKKEEPING.fullmatch(kind):
            yield Unknown("content" in data, time)
    yield from _activity(kind, data, time)


def _activity(kind: str, data: Line, time: float | None) -> Iterator[Entry]:
    """Tools and tokens, which subagents have too."""
    call = data.get("toolCallId")
    match kind, data:
        case "assistant.message", {"toolRequests": [*calls]}:
            for each in calls:
                summary = summary_of(each.get("arguments"))
                yield ToolCall(each["name"], summary, time, each["toolCallId"])
        case "tool.execution_complete", {"isUserRequested": True}:  # a person's `!command`
            pass
        case "tool.execution_complete", {"error": {"message": str(text)} as error}:
            yield (Denial if error.get("code") == "denied" else ToolResult)(text, time, call)
        case "tool.execution_complete", _:
            yield ToolResult((data.get("result") or {}).get("content") or "", time, call)
        case "permission.completed", {"result": {"kind": "cancelled"}}:  # the call gets no result
            yield Denial("The user stopped the turn", time, call)
        case "session.usage_record", {"usage": dict(usage)}:
            if "compaction" not in str(usage.get("interactionType")):
                yield _spent(usage, time)
        case "session.compaction_complete", {"compactionTokensUsed": dict(usage)}:
            yield _spent(usage, time)


def _spent(usage: Line, time: float | None) -> Spent:
    """Its `cost` is a multiplier of premium requests, and no sum of money."""
    total, read, written = (usage.get(f"{k}Tokens") for k in ("input", "cacheRead", "cacheWrite"))
    fresh = None if total is None else max(0, total - (read or 0) - (written or 0))
    return Spent(fresh, usage.get("outputTokens"), read, written, None, usage.get("model"), time)


def _prompt(record: str, data: Line, memory: Line, time: float | None) -> Iterator[Entry]:
    memory.update(is_cut=False, may_go_on=data.get("agentMode") == "autopilot")
    is_own = (data.get("source") or "user").startswith(("user", "command", "schedule"))
    if is_own and not data.get("isAutopilotContinuation"):
        text = _PASTE.sub(lambda found: _pasted(record, found), data["content"])
        is_steering = data.get("delivery", "idle") != "idle"
        yield Prompt(text, time, how="joins" if is_steering else "new")


def _pasted(record: str, mention: re.Match[str]) -> str:
    path = Path(record).parent / "files" / mention[1]
    with contextlib.suppress(OSError):
        if os.path.getsize(path) <= _LONGEST_PASTE:
            return path.read_text("utf-8", errors="replace")
    return mention[0]


def _answer(memory: Line, time: float | None) -> End:
    if memory.pop("is_cut", False):
        return End("failed", _CUT_OFF, time)
    return End("done", time=time, sure=not memory.get("may_go_on"))


def _failure(error: Line, time: float | None) -> End:
    kind, text, status = error.get("errorType"), error["message"], error.get("statusCode")
    is_out_of_credit = is_unpaid(status, text) or "check your plan and billing" in text.lower()
    if kind in _LOCKED_OUT or status == 401 or is_out_of_credit:
        return End("locked_out", text, time)
    is_outage = status >= 500 if status else text.startswith("Failed to get response from the AI")
    return End("limited" if kind == "rate_limit" or is_outage else "failed", text, time)


def _work(result: str, memory: Line, time: float | None) -> Iterator[Entry]:
    """No news follows of work whose end the model has seen for itself."""
    last_line = result.rstrip().rpartition("\n")[2][-500:]
    if found := _AGENT_BEGAN.match(result):
        yield WorkBegan(found[1], "subagent", memory.get("call", ""), time)
    elif found := _AGENT_ENDED.match(result[:500]):
        yield _rests(found[1], memory, time)
    elif found := _COMMAND_BEGAN.search(last_line):
        yield WorkBegan(f"shell {found[1] or found[2]}", "command", memory.get("call", ""), time)
    elif found := _COMMAND_ENDED.search(last_line):
        yield WorkEnded(f"shell {found[1] or found[2]}", time)


def _news(news: Line, memory: Line, time: float | None) -> Iterator[Entry]:
    if news["type"] in ("agent_idle", "agent_completed"):
        yield _rests(news["agentId"], memory, time)._replace(wakes=True)
    elif news["type"] in ("shell_completed", "shell_detached_completed"):
        yield WorkEnded(f"shell {news['shellId']}", time, wakes=True)


def _rests(agent: str, memory: Line, time: float | None) -> WorkEnded:
    others = [each for each in memory.get("resting", ()) if each != agent]
    memory["resting"] = [*others, agent][-_REMEMBERED:]
    return WorkEnded(agent, time)
