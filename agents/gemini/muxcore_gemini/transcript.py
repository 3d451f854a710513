"""Reads Gemini CLI's chat files: JSON Lines, where a message is written again when it changes."""

import contextlib
import glob
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from muxcore.agent_toolkit import INVISIBLE, first_line, read_lines, summary_of, text_of, time_of
from muxcore.entries import (
    Denial,
    End,
    Entry,
    Forgotten,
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
)
from muxcore_gemini import failures

Line = dict[str, Any]

# What Gemini CLI writes in the user's name: notes for the model, and nudges that make it go on.
_CONTEXT, _SUMMARY = "<session_context>", "</state_snapshot>"
_NOTES = (
    _CONTEXT,
    "<hook_context>",
    "Here is the user's editor context",
    "Here is a summary of changes in the user's editor context",
    "I ran the following shell command:\n```sh",
    "User has manually exited Plan Mode.",
    "- **Workspace Directories:**",
)
_NUDGES = ("[System: ", "System: Potential loop detected.", "User steering update:")
_AFTER_SUMMARY = "Got it. Thanks for the additional context!"

_CANCELLED = ("Request cancelled.", "User cancelled the request.")
_GAVE_UP = (
    "Agent execution stopped:",
    "A potential loop was detected.",
    "Sending this message (",
    "The session has reached the maximum number of turns",
)
_CUT_OFF = re.compile(r"⚠\W+(Response (truncated|stopped) .*)")
_MOST_OUTPUT = 65_500  # its models stop a few tokens short of 65,536
_DENIED = re.compile(
    r"Tool execution (denied by policy|for .* requires user confirmation)|Path not in workspace"
    r'|Tool "(run_shell_command|write_file|replace|web_fetch|activate_skill)" not found'
    r"|\[Operation Cancelled\] Reason: User denied"
)
_IN_BACKGROUND = re.compile(r"Command (?:is running in|moved to) background\W+PID: (\d+)")


def read(path: str, since: str | None) -> Iterator[Entry | Mark]:
    chats = os.path.dirname(path)
    session = first_line(path).get("sessionId")
    folder = glob.escape(session) if isinstance(session, str) else f"{glob.escape(_short(path))}*"
    yield from _subagents(chats, folder, "*")  # so that a subagent's tokens count while it works
    yield from read_lines(path, since, lambda line, memory: _entries(line, memory, chats))


def session_id(path: str) -> str | None:
    """A chat has no header if a second Gemini CLI deleted it while it was empty."""
    if isinstance(found := first_line(path).get("sessionId"), str):
        return found
    with contextlib.suppress(OSError):
        prompts = (Path(path).parent.parent / "logs.json").read_text(errors="replace")
        if logged := re.search(rf'"sessionId": ?"({re.escape(_short(path))}[\w-]*)"', prompts):
            return logged[1]
    return None


def _short(path: str) -> str:
    """A chat's name ends in the start of its id."""
    return path.removesuffix(".jsonl")[-8:]


def as_a_persons(prompt: str) -> str:
    """A prompt that looks like one of the agent's own notes would be taken for a note."""
    is_alike = prompt.lstrip().startswith(_NOTES + _NUDGES) or _SUMMARY in prompt
    return INVISIBLE + prompt if is_alike else prompt


def _entries(line: Line, memory: Line, chats: str) -> Iterator[Entry]:
    time = time_of(line.get("timestamp"))
    match line:
        case {"type": "user"}:
            yield from _from_user(line, memory, time)
        case {"type": "gemini"}:
            yield from _from_model(line, memory, time)
            for call in line.get("toolCalls") or ():
                yield from _from_call(call, chats)
        case {"type": "error", "content": content}:
            yield failures.ending(text_of(content), time)
        case {"type": "info" | "warning", "content": content}:
            yield from _from_notice(text_of(content), memory, time)
        case {"$rewindTo": str(first)}:
            memory["is_copying"] = False
            yield Forgotten(first)
        case {"$patch": dict(patch)}:
            # It also removes messages when it compresses or merges them, but never the newest.
            removed = patch.get("removeIds", ())
            was_copying = memory.pop("is_copying", False)
            if not was_copying and memory.get("newest") in removed:
                yield from map(Forgotten, removed)
        case {"$set": _} | {"sessionId": _}:
            pass
        case _:
            yield Unknown("type" in line and "content" in line, time)


def _from_user(line: Line, memory: Line, time: float | None) -> Iterator[Entry]:
    name, sent = line.get("id"), _first_text(line["content"])
    typed = _first_text(line.get("displayContent") or line["content"])
    # When it rebuilds its history, it writes every message again under a new id, and then a patch.
    # The first copy is a summary, or its context, whose own id is no UUID.
    is_summary = _SUMMARY in sent and not sent.startswith(INVISIBLE)
    if is_summary or (sent.startswith(_CONTEXT) and "-" in str(name)):
        memory["is_copying"] = True
    if memory.get("is_copying"):
        return
    memory["newest"] = name
    if not sent or sent.startswith(_NOTES):
        return
    # A hook's reason to go on is shown as the request that it follows.
    digest = zlib.crc32(typed.encode(errors="replace"))
    follows_hook = memory.pop("is_hooked", False) or sent == "Please continue."
    is_repeat = typed != sent and (not typed or digest == memory.get("prompt"))
    if sent.startswith(_NUDGES) or (follows_hook and is_repeat):
        yield Wake(time)
    else:
        memory.update(prompt=digest, cut_off=None)
        yield Prompt(typed or sent, time, name)


def _from_model(line: Line, memory: Line, time: float | None) -> Iterator[Entry]:
    name, content = line.get("id"), line["content"]
    spent = _spent(line, time)
    yield spent
    if content and isinstance(content, list):
        content = text_of([part for part in content if not part.get("thought")])
        if "model" not in line:  # a copy, or words that it puts in the model's mouth
            memory["is_copying"] = memory.get("is_copying") or content == _AFTER_SUMMARY
            return
    if content:
        yield Text(content, time, name)
    if line.get("toolCalls"):
        return
    memory.update(newest=name, is_copying=False)
    cut_off = memory.pop("cut_off", None)
    if (spent.output or 0) >= _MOST_OUTPUT:  # a one-shot run records no notice
        cut_off = cut_off or "Response truncated due to token limits."
    if cut_off:
        yield End("failed", cut_off, time, name)
    elif content != "":  # "" is followed by tool calls, and [] is an empty answer
        lengths = (spent.output, line["tokens"]["output"]) if spent.output else ()
        yield End("done", None, time, name, sure=bool(content), lengths=lengths)


def _from_call(call: Line, chats: str) -> Iterator[Entry]:
    name, time, summary = call["id"], time_of(call.get("timestamp")), summary_of(call.get("args"))
    yield ToolCall(call["name"], summary, time, name)
    results = [part for part in call.get("result") or () if "functionResponse" in part]
    response = results[0]["functionResponse"].get("response", {}) if results else {}
    error, output = text_of(response.get("error")), text_of(response.get("output"))
    output = output.removeprefix("<untrusted_context>").removesuffix("</untrusted_context>").strip()
    if _DENIED.match(error):
        yield Denial(error, time, name)
    elif call["status"] in ("success", "error"):  # a cancelled call may have done half its work
        yield ToolResult(error or output, time, name)
    if call["name"] == "run_shell_command" and (started := _IN_BACKGROUND.match(output)):
        yield WorkBegan(started[1], "command", summary, time)  # its end is recorded nowhere
    if agent := call.get("agentId"):  # after a change of model, it is in another folder
        yield from _subagents(chats, "*", glob.escape(agent))


def _from_notice(text: str, memory: Line, time: float | None) -> Iterator[Entry]:
    if text in _CANCELLED:
        yield End("interrupted", None, time)
    elif text.startswith(_GAVE_UP):
        yield End("failed", text, time)
    elif text.startswith("Agent execution blocked:"):
        memory["is_hooked"] = True
    elif cut_off := _CUT_OFF.match(text):
        memory["cut_off"] = cut_off[1]  # the notice comes before the text that it is about


def _spent(line: Line, time: float | None) -> Spent:
    match line.get("tokens"):
        case {"input": int(sent), "output": int(output), "cached": int(cached)}:
            sent += line["tokens"].get("tool", 0) - cached
            output += line["tokens"].get("thoughts", 0)
            return Spent(sent, output, cached, model=line.get("model"), time=time, id=line["id"])
    return Spent(time=time)


def _first_text(content: object) -> str:
    """Later parts are attached files, and what hooks have added."""
    return text_of(content[:1] if isinstance(content, list) else content)


def _subagents(chats: str, session: str, agent: str) -> Iterator[Subagent]:
    return map(Subagent, glob.glob(os.path.join(glob.escape(chats), session, f"{agent}.jsonl")))
