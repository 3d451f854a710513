"""Turns the lines of a rollout, which is Codex's name for a transcript, into entries."""

import json
import re
from collections.abc import Iterator
from typing import Any

from muxcore import entries
from muxcore.agent_toolkit import read_lines, summary_of, text_of, time_of
from muxcore.entries import End, Entry, Mark
from muxcore_codex import threads

Fields = dict[str, Any]

_MOST_COMMANDS = 20  # remembered, so that none is said to begin twice
_LONGEST_SUMMARY = 200
_CONTEXT = ("session_meta", "world_state")  # what comes before a prompt

# Current models call their tools from a script, and the others call them directly.
_TARGET = re.compile(r'\bcmd"?: *("(?:[^"\\]|\\.)*")|\*\*\* (\w+ File: [^\n\\]+)')
_WRAPPING = re.compile(
    r"\A(?:Script|Chunk ID:) (?:.*\n){2,4}?Output:\n"
    r'|{"chunk_id":[^{}]*?"output":("(?:[^"\\]|\\.)*+")}'
)
_STILL_RUNNING = re.compile(
    r'(?:"wall_time_seconds":[\d.e-]+,"session_id":|seconds\nProcess running with session ID )(\d+)'
)
_REJECTED = re.compile(
    r'(?:\A|Script error:\n)(?:\w+ failed.*?Rejected\(\\"(.*)\\"\)|((?:patch rejected'
    r"|approval request failed|approval policy is|MCP tool call requires approval).*))"
)
_CONFINED = re.compile("Read-only file system|Operation not permitted")

# An empty balance has the code of a usage limit, so only its words tell them apart.
_NEEDS_PERSON = re.compile(
    r"^unauthorized|^\w+_spend_limit|status_code': 40[12]"
    r"|Quota exceeded|with your ChatGPT plan, upgrade|out of credits|spend cap"
)
_PASSES = re.compile(
    "(usage|rate)_limit_exceeded|overloaded|capacity_unavailable|internal_server_error"
    r"|status_code': (429|5\d\d|None)"
)


def read(transcript: str, since: str | None) -> Iterator[Entry | Mark]:
    return read_lines(
        transcript,
        since,
        lambda line, memory: _Reader(transcript, memory).entries_of(line),
        lambda memory: _Reader(transcript, memory).news_of_subagents(),
    )


class _Reader:
    def __init__(self, rollout: str, memory: Fields) -> None:
        self._rollout, self._memory = rollout, memory
        # Those at work, each with its rollout once that has appeared.
        self._subagents: dict[str, str | None] = memory.setdefault("subagents", {})

    def entries_of(self, line: Fields) -> Iterator[Entry]:
        time = time_of(line.get("timestamp"))
        for entry in self._line(line, time):
            yield entry._replace(time=entry.time or time)

    def news_of_subagents(self) -> Iterator[Entry]:
        yield from self._found_subagents()
        if self._memory.get("is_over") and not self._is_leaving:
            yield from self._stopped_subagents()

    @property
    def _is_leaving(self) -> bool:
        """`codex exec` cuts off all that still runs at the end of its turn."""
        return bool(self._memory.get("is_over") and self._memory.get("trigger") == "exec")

    def _line(self, line: Fields, time: float | None) -> Iterator[Entry]:
        match line.get("type"), line.get("payload", {}):
            case "event_msg", {"item": {"type": "ExitedReviewMode"}}:
                yield from map(entries.Subagent, threads.children_of(self._rollout, time or 0))
            case "event_msg", {"type": "item_completed", "item": item}:
                yield from self._item(item)
            case "event_msg", {"type": "task_complete" | "turn_aborted"} as event:
                yield from self._found_subagents()
                yield from self._stopped_subagents(by=time)
                yield from self._end(event)
            case "event_msg", event:
                yield from self._event(event)
            case "response_item", item:
                yield from self._tool_use(item)
            case "token_usage_record", record:
                yield _spent(record)
            case "turn_context", context:
                sandbox = context.get("sandbox_policy", {}).get("type")
                has_sandbox = sandbox in ("read-only", "workspace-write")
                self._memory["is_confined"] = has_sandbox and context["approval_policy"] == "never"
            case kind, _ if kind not in _CONTEXT:
                yield entries.Unknown()

    def _event(self, event: Fields) -> Iterator[Entry]:
        memory = self._memory
        match event:
            case {"type": "task_started"}:
                trigger = (event.get("turn_attribution") or {}).get("turn_trigger")
                if trigger == "goal" and memory.get("may_go_on"):
                    yield entries.Wake()
                memory.update(trigger=trigger, is_empty=True, is_over=False, reset=None, plan=None)
            case {"type": "user_message", "message": str(text)}:  # as older versions record it
                yield self._prompt(text)
            case {"type": "thread_goal_updated", "goal": {"status": status}}:
                memory["has_goal"] = status == "active"
            case {"type": "token_count", "rate_limits": dict(limits)}:
                windows = filter(None, (limits.get("primary"), limits.get("secondary")))
                resets = [each.get("resets_at") for each in windows if each["used_percent"] >= 100]
                memory["reset"] = max(map(float, filter(None, resets)), default=None)
            case {"type": kind} if kind != "thread_settings_applied":
                yield entries.Unknown()

    def _end(self, event: Fields) -> Iterator[Entry]:
        memory, answer = self._memory, event.get("last_agent_message")
        memory.update(is_over=True, may_go_on=False)
        if event["type"] == "turn_aborted":
            yield End("interrupted")
        elif error := event.get("error"):
            text, code = str(error["message"]), str(error.get("codex_error_info"))
            if _NEEDS_PERSON.search(f"{code} {text}"):
                yield End("locked_out", text)
            elif _PASSES.search(code):
                yield End("limited", text, until=memory.get("reset"))
            else:
                yield End("failed", text)
        elif not isinstance(answer, str | None):
            yield entries.Unknown(is_message=True)
        elif answer or not memory.get("is_empty"):  # `/compact` and `!COMMAND` answer nothing
            memory["may_go_on"] = memory.get("has_goal") or memory.get("trigger") == "goal"
            # The last message leaves out a plan, which is among the texts.
            yield End("done", None if memory.get("plan") else answer, sure=not memory["may_go_on"])

    def _item(self, item: Fields) -> Iterator[Entry]:
        match item:
            case {"type": "UserMessage", "content": content}:
                yield self._prompt(text_of(content))
            case {"type": "AgentMessage", "content": content}:
                self._memory["is_empty"] = False
                yield entries.Text(text_of(content))
            case {"type": "Plan", "text": str(text)}:
                self._memory.update(is_empty=False, plan=True)
                yield entries.Text(f"{text.rstrip()}\n\n")
            case {"type": "SubAgentActivity", "kind": "started" | "interacted"}:
                if item["agent_path"] != "/root":
                    yield from self._delegated(item["agent_thread_id"], item["agent_path"])
            case {"type": "SubAgentActivity", "agent_thread_id": str(thread)}:
                yield from self._found_subagents()
                self._subagents.pop(thread, None)
                yield entries.WorkEnded(thread)
            case {"type": "CollabAgentToolCall", "tool": "spawn_agent" | "send_input"}:
                for thread in item["receiver_thread_ids"]:
                    yield from self._delegated(thread, item.get("prompt") or "")
            case {"type": "CommandExecution", "process_id": str(name)}:
                self._memory["has_run"] = item.get("exit_code") == 0
                if self._is_leaving and item.get("exit_code") == -1:
                    yield from self._backgrounded(name, item["command"][-1])
                else:
                    self._note_command(name)
                    yield entries.WorkEnded(name)

    def _tool_use(self, item: Fields) -> Iterator[Entry]:
        memory, call = self._memory, item.get("call_id")
        match item:
            case {"type": "custom_tool_call" | "function_call", "name": str(name)}:
                summary = _summary(item)
                memory.update(call=summary[:_LONGEST_SUMMARY], has_run=False, is_empty=False)
                yield entries.ToolCall(name, summary, id=call)
            case {"type": "function_call_output", "name": "goal_objective", "output": str(goal)}:
                if not memory.get("may_go_on"):
                    yield self._prompt(f"/goal {goal}")
            case {"type": "custom_tool_call_output" | "function_call_output"}:
                text = text_of(item.get("output"))
                may_be_confined = memory.get("is_confined") and not memory.get("has_run")
                if found := _REJECTED.search(text):
                    yield entries.Denial(found[1] or found[2], id=call)
                elif may_be_confined and (found := _CONFINED.search(text)):
                    yield entries.Denial(found[0], id=call)
                else:
                    yield entries.ToolResult(_WRAPPING.sub(_printed, text), id=call)
                for name in _STILL_RUNNING.findall(text):
                    yield from self._backgrounded(name, memory.get("call", ""))

    def _prompt(self, text: str) -> entries.Prompt:
        """A prompt in mid-turn steers that turn, and shares its answer."""
        return entries.Prompt(text, how="new" if self._memory.pop("is_empty", False) else "joins")

    def _backgrounded(self, name: str, command: str) -> Iterator[Entry]:
        if name not in self._memory.get("commands", ()):
            self._note_command(name)
            yield entries.WorkBegan(name, "command", command)

    def _note_command(self, name: str) -> None:
        self._memory["commands"] = [*self._memory.get("commands", ()), name][-_MOST_COMMANDS:]

    def _delegated(self, thread: str, summary: str) -> Iterator[Entry]:
        if thread not in self._subagents:
            self._subagents[thread] = None
            yield entries.WorkBegan(thread, "subagent", summary)

    def _found_subagents(self) -> Iterator[Entry]:
        for thread, known in self._subagents.items():
            if not known and (rollout := threads.beside(self._rollout, thread)):
                self._subagents[thread] = rollout
                yield entries.Subagent(rollout)

    def _stopped_subagents(self, by: float | None = None) -> Iterator[Entry]:
        """If a subagent fails or is interrupted, only its own rollout says so."""
        for thread, rollout in list(self._subagents.items()):
            ended = threads.idle_since(rollout) if rollout else by
            if ended and ended <= (by or ended):
                del self._subagents[thread]
                yield entries.WorkEnded(thread, by or ended)


def _spent(record: Fields) -> entries.Spent:
    usage = record["usage"]
    read, written = usage.get("cached_input_tokens"), usage.get("cache_write_input_tokens")
    new = usage["input_tokens"] - (read or 0) - (written or 0)
    model, name = record.get("model"), record.get("response_id")
    return entries.Spent(new, usage["output_tokens"], read, written, model=model, id=name)


def _printed(wrapping: re.Match[str]) -> str:
    """What a command printed, without the figures that Codex puts around it."""
    try:
        return str(json.loads(wrapping[1] or '""'))
    except ValueError:  # Codex has cut a part out
        return wrapping[1]


def _summary(call: Fields) -> str:
    """The commands and files that a call names, or else all of it."""
    source = str(call.get("input") or call.get("arguments") or "")
    try:
        targets = [path or json.loads(command) for command, path in _TARGET.findall(source)]
        return "; ".join(targets) or summary_of(json.loads(source))
    except ValueError:
        return source
