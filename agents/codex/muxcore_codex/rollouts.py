"""Reads a rollout, which is Codex's name for a transcript."""

import functools
import mmap
import re
from collections.abc import Iterator
from typing import Any, Literal

from muxcore import entries
from muxcore.agent_toolkit import read_lines, text_of, time_of
from muxcore.entries import End, Entry, Mark
from muxcore_codex import threads

Fields = dict[str, Any]

_LONGEST_SEARCH = 8 << 20  # bytes from the end
_MOST_REMEMBERED = 20
_CONTEXT = ("session_meta", "turn_context", "world_state")  # what comes before a prompt

# Current models call their tools from a script.
_COMMAND = re.compile(r"""\bcmd["']?\s*:\s*("(?:[^"\\]|\\.)*")""")
_PATCHED = re.compile(r"\*\*\* (?:Add|Update|Delete) File: ([^\n\\]+)")
_SCRIPT_HEADING = re.compile(r"\AScript \w+\nWall time .*\nOutput:\n")
_STILL_RUNNING = re.compile(
    r'"wall_time_seconds":[\d.e-]+,"session_id":(\d+)|\A(?:.*\n){2}Process running with session ID (\d+)'
)
_REJECTED = re.compile(
    r"(?:\A|Script error:\n)((?:\w+ failed.*Rejected\(|patch rejected|approval request failed"
    r"|approval policy is|exec command rejected|.*rejected by user).*)"
)
_CONFINED = re.compile(r".*(Read-only file system|Operation not permitted).*")

_NEEDS_PERSON = re.compile(
    r"unauthorized|spend_limit|\b40[12]\b|Quota exceeded|upgrade to Plus: |out of credits|spend cap"
)
_PASSES = re.compile(
    r"(usage|rate)_limit_exceeded|overloaded|capacity|internal_server|\b(429|5\d\d)\b"
    r"|response_stream|connection_failed.*None"
)


def read(transcript: str, since: str | None) -> Iterator[Entry | Mark]:
    return read_lines(transcript, since, functools.partial(_dated, transcript))


def never_asks(transcript: str) -> bool:
    """Is the approval policy now `never`? False if it was last recorded too far back."""
    try:
        with (
            open(transcript, "rb") as file,
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data,
        ):
            found = data.rfind(b'"approval_policy":', max(0, len(data) - _LONGEST_SEARCH))
            return found >= 0 and data[found : found + 25].endswith(b'"never"')
    except (OSError, ValueError):
        return False


def _dated(transcript: str, line: Fields, memory: Fields) -> Iterator[Entry]:
    time = time_of(line.get("timestamp"))
    for entry in _entries(line, memory):
        yield entry._replace(time=time)
    for thread in memory.pop("subagents", ()):  # its rollout may appear after it has been named
        if rollout := threads.beside(transcript, thread):
            yield entries.Subagent(rollout, time)
        else:
            _remember(memory, "subagents", thread)


def _entries(line: Fields, memory: Fields) -> Iterator[Entry]:
    match line.get("type"), line.get("payload"):
        case "event_msg", {"type": "item_completed", "item": item}:
            yield from _item(item, memory)
        case "event_msg", event:
            yield from _event(event, memory)
        case "response_item", item:
            yield from _tool_use(item, memory)
        case "token_usage_record", {"usage": usage} as record:
            read, written = usage.get("cached_input_tokens"), usage.get("cache_write_input_tokens")
            new = usage["input_tokens"] - (read or 0) - (written or 0)
            spent = entries.Spent(new, usage["output_tokens"], read, written)
            yield spent._replace(model=record.get("model"), id=record.get("response_id"))
        case kind, _ if kind not in _CONTEXT:
            yield entries.Unknown()


def _event(event: Fields, memory: Fields) -> Iterator[Entry]:
    match event:
        case {"type": "task_started"}:
            trigger = (event.get("turn_attribution") or {}).get("turn_trigger")
            memory.update(is_empty=True, trigger=trigger, reset=None, plan=None)
        case {"type": "user_message", "message": str(text)}:  # as older versions record it
            yield _prompt(text, memory)
        case {"type": "token_count", "rate_limits": dict(limits)}:
            windows = filter(None, (limits.get("primary"), limits.get("secondary")))
            resets = [each.get("resets_at") for each in windows if each["used_percent"] >= 100]
            memory["reset"] = max(filter(None, resets), default=None)
        case {"type": "task_complete", "error": {"message": str(text)} as error}:
            state = _kind_of_failure(text, str(error.get("codex_error_info")))
            yield End(state, text, until=memory.get("reset") if state == "limited" else None)
        case {"type": "task_complete"}:
            if (text := event.get("last_agent_message")) or not memory.get("is_empty"):
                yield End("done", text)
        case {"type": "turn_aborted"}:
            yield End("interrupted")
        case {"type": "thread_settings_applied"}:
            pass
        case _:
            yield entries.Unknown()


def _item(item: Fields, memory: Fields) -> Iterator[Entry]:
    match item:
        case {"type": "UserMessage", "content": content}:
            yield _prompt(text_of(content), memory)
        case {"type": "AgentMessage", "content": content}:
            yield entries.Text(text_of(content))
        case {"type": "Plan", "text": str(text)}:
            yield entries.Text(text)
        case {"type": "SubAgentActivity", "kind": "started", "agent_thread_id": str(thread)}:
            _remember(memory, "subagents", thread)
            yield entries.WorkBegan(thread, "subagent", item.get("agent_path") or "")
        case {"type": "SubAgentActivity", "kind": "completed" | "interrupted"}:
            yield entries.WorkEnded(item["agent_thread_id"])
        case {"type": "CommandExecution", "process_id": str(name)}:
            _remember(memory, "ended", name)
            yield entries.WorkEnded(name)


def _tool_use(item: Fields, memory: Fields) -> Iterator[Entry]:
    call = item.get("call_id")
    match item:
        case {"type": "custom_tool_call", "name": str(name), "input": str(source)}:
            yield entries.ToolCall(name, source, id=call)
        case {"type": "function_call", "name": str(name)}:
            yield entries.ToolCall(name, item.get("arguments", ""), id=call)
        case {"type": "function_call_output" | "custom_tool_call_output"}:
            text = _SCRIPT_HEADING.sub("", text_of(item.get("output")))
            if denial := _REJECTED.search(text):
                yield entries.Denial(denial[1], id=call)
            else:
                yield entries.ToolResult(text, id=call)


def _prompt(text: str, memory: Fields) -> entries.Prompt:
    return entries.Prompt(text, how="new" if memory.pop("is_empty", False) else "joins")


def _kind_of_failure(text: str, code: str) -> Literal["locked_out", "limited", "failed"]:
    if _NEEDS_PERSON.search(f"{code} {text}"):
        return "locked_out"
    return "limited" if _PASSES.search(code) else "failed"


def _remember(memory: Fields, name: str, value: str) -> None:
    memory[name] = [*memory.get(name, ()), value][-_MOST_REMEMBERED:]
