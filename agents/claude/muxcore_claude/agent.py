"""Claude Code: its command line, and its own record of what it is doing."""

import itertools
import json
import os
import re
import time
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from muxcore.agent_protocol import AgentProcess, Conversation, Keystrokes, Observation
from muxcore.agent_toolkit import (
    changed_since,
    is_program,
    is_slash_command,
    option,
    unrecognised,
    without_options,
)
from muxcore.screen import Screen
from muxcore_claude import dialogs, history, permissions, screens, transcripts
from muxcore_claude.resuming import RESUMING

PACKAGE = "@anthropic-ai/claude-code"
_NO_SESSION = re.compile(
    "accept-program|agents|attach|auth|auto-mode|daemon|doctor|gateway|import|install|kill|logs|mcp"
    "|plugins?|purge|respawn|rm|setup-token|stop|ultrareview|update|upgrade"
)
_NO_SESSION_FLAGS = {"-h", "--help", "-v", "--version", "--bg", "--background", "--desktop"}
_SESSION_FLAGS = ("--session-id", "-r", "--resume", "-c", "--continue", "--from-pr", "--teleport")
_STARTUP = 60.0  # seconds, on a busy machine
_DRAWING = 5.0  # seconds by which the screen may lag behind the record, on a busy machine
_EXIT_WORDS = {"exit", "quit", ":q", ":q!", ":wq", ":wq!"}
_IMAGE_PATH = re.compile(r"\S+\.(png|jpe?g|gif|webp)(?=\s*$| /)", re.I | re.M)
# Invisible, though they count as letters or marks. Only after a symbol does a selector stay.
_DROPPED = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\uffa0\ufe00-\ufe0d\U000e0100-\U000e01ef]"
    r"|(?:(?<=[^\W\d]|\s)|^)[\ufe0e\ufe0f]+"
)


class Claude:
    resuming = RESUMING
    read = staticmethod(transcripts.read)
    grant = staticmethod(permissions.grant)
    resumes_in_tool_call = True  # it tells the model that the call was cut off

    def recognises(self, argv: Sequence[str]) -> bool:
        return (
            is_program(argv, "claude", PACKAGE)
            and not _NO_SESSION.fullmatch("".join(argv[1:2]))
            and not _NO_SESSION_FLAGS & _flags(argv)
        )

    def observe(self, process: AgentProcess, screen: Screen) -> Observation:
        if {"-p", "--print"} & _flags(process.argv):
            return Observation("working")
        session, turn = _session(process), process.turn
        status = session.get("status")
        seen = dialogs.read(_seen(process, screen, session), screen)
        if status == "busy" and not (turn and turn.state == "failed"):
            return seen._replace(limit=screens.limit(screen, datetime.now()))
        if status not in ("idle", "shell") or session["age"] < _DRAWING:
            return seen
        # Work can end with no news in the transcript, as when a person stops it.
        over = ("subagent",) if status == "shell" else ("subagent", "command")
        ended = [work.id for work in process.work if work.kind in over]
        return seen._replace(ended=[name for name in ended if name != transcripts.WAKE_UP])

    def keystrokes(self, text: str, *, literal: bool) -> Keystrokes:
        # Change the text as Claude Code would, so that it matches the prompt in the transcript.
        text = unicodedata.normalize("NFC", _DROPPED.sub("", text))
        visible = _visible(text)
        if not literal and (visible.startswith("!") or _is_command(visible)):
            return Keystrokes(text + " ", is_command=True, erase="\x15")
        text = _IMAGE_PATH.sub(r"`\g<0>`", text)  # or the paste becomes an attachment
        if visible.startswith(("!", "/")):
            text = " " + text
        if _is_command(visible):
            text += "\n" * 4  # a space does not hide a command, but a paste of many lines does
        # The space closes the completion after `@name`, and keeps `\` from escaping the Enter.
        return Keystrokes(text + " " * (not text[-1:].isspace()), erase="\x15")

    def transcript(self, process: AgentProcess) -> str | None:
        match _session(process):
            case {"sessionId": str(name), "cwd": str(cwd)}:
                return _transcript(process.env, cwd, name)
        if not process.family:  # it has ended, and its record of itself has gone with it
            resumed = "--fork-session" not in process.argv and option(
                process.argv, "-r", "--resume"
            )
            named = option(process.argv, "--session-id") or resumed
            return _transcript(process.env, process.cwd, named) if named else None
        return None

    def candidates(self, process: AgentProcess, since: float) -> Iterable[str]:
        """While it lives, its own record names its transcript."""
        paths = () if process.family else _project(process.env, process.cwd).glob("*.jsonl")
        return changed_since(paths, since)

    def began_anew(self, process: AgentProcess) -> bool:
        """While it lives, its own record names the new session."""
        session = self.conversation_id(process.transcript or "")
        typed = _home(process.env) / "history.jsonl"
        return not process.family and history.was_cleared(
            typed, session, process.cwd, process.started_at
        )

    def conversation_id(self, transcript: str) -> str:
        return Path(transcript).stem

    def start(self, conversation: Conversation, prompt: str | None) -> Sequence[str]:
        chosen = _flags(conversation.args).intersection(_SESSION_FLAGS)
        return _command(conversation, [] if chosen else ["--session-id", conversation.id], prompt)

    def resume(self, conversation: Conversation, prompt: str) -> Sequence[str]:
        name = Path(conversation.transcript or conversation.id).stem
        args = without_options(conversation.args, *_SESSION_FLAGS, "--fork-session")
        return _command(conversation._replace(args=args), ["--resume", name], prompt)

    def find_transcript(self, conversation: Conversation, prompt: str, since: float) -> str | None:
        name = option(["claude", *conversation.args], "--session-id") or conversation.id
        return _transcript(conversation.env, conversation.cwd, name)


def _seen(process: AgentProcess, screen: Screen, session: Mapping[str, Any]) -> Observation:
    box, status = screens.box(screen, is_untouched=_is_untouched(process)), session.get("status")
    if status == "waiting":
        # While the box holds text, it stays under the dialog and keeps the keyboard.
        keeps_keys = box == "filled" and screens.defers_dialog(screen)
        # In the middle of a redraw the box can seem hidden, with no dialog in its place yet.
        is_drawn = keeps_keys or (box == "hidden" and screens.offers_keys(screen))
        if not is_drawn and session["age"] < _DRAWING:
            return Observation("working", box=box)
        return screens.dialog_on(screen)._replace(box=box, takes_prompt=keeps_keys)
    if box == "hidden" and not screens.is_other_view(screen):
        # The first-run dialogs come before the record, and some menus are not in it.
        if screens.offers_keys(screen):
            return screens.dialog_on(screen)
    elif status in ("idle", "shell"):  # "shell": idle, with a command in the background
        return Observation("idle", box=box, takes_prompt=box != "hidden")
    if status == "busy":
        return Observation("working", box=box, takes_prompt=box != "hidden")
    return unrecognised(process)


def _is_untouched(process: AgentProcess) -> bool:
    """Under NO_COLOR: has its terminal had no input since the prompt that it has answered?"""
    turn = process.turn
    if not (process.env.get("NO_COLOR") and turn and turn.prompt and turn.state == "done"):
        return False
    try:
        return os.path.getatime(f"/proc/{process.pid}/fd/0") <= (turn.began or 0)
    except OSError:
        return False


def _flags(argv: Sequence[str]) -> set[str]:
    return {word.partition("=")[0] for word in itertools.takewhile("--".__ne__, argv)}


def _visible(text: str) -> str:
    """Claude Code drops invisible characters and outer spaces before it looks for a command."""
    return "".join(filter(str.isprintable, " ".join(text.split()))).strip()


def _is_command(visible: str) -> bool:
    return visible in _EXIT_WORDS or is_slash_command(visible)


def _command(conversation: Conversation, session: list[str], prompt: str | None) -> list[str]:
    mode = [] if conversation.interactive else ["-p"]
    argv = ["claude", *conversation.args, *session, *mode]
    if prompt is None:
        return argv
    if _is_command(_visible(prompt)):
        prompt = "> " + prompt  # a quotation, since a space does not hide a command here
    elif prompt.startswith("/") or _NO_SESSION.fullmatch(prompt):
        prompt = " " + prompt
    return [*argv, "--", prompt]


def _home(env: Mapping[str, str]) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or Path(env.get("HOME") or Path.home(), ".claude"))


def _session(process: AgentProcess) -> dict[str, Any]:
    """Claude Code's record of its own state. Its process may be a launcher script's child."""
    for pid in process.family or [process.pid]:
        try:
            path = _home(process.env) / f"sessions/{pid}.json"
            session = json.loads(path.read_bytes())
            session["age"] = abs(time.time() - path.stat().st_mtime)
            # A killed process leaves its record behind, for a later one with the same pid.
            delay = session["startedAt"] / 1000 - process.started_at
            if delay > -2 and (process.family or delay < _STARTUP):
                # Once it has moved its session to the background, it may be showing any session.
                return {} if session.get("parkedJobId") else dict(session)
        except FileNotFoundError:
            continue
        except (OSError, ValueError, LookupError, TypeError, RecursionError):
            break
    return {}


def _project(env: Mapping[str, str], cwd: str) -> Path:
    return _home(env) / "projects" / re.sub("[^a-zA-Z0-9]", "-", cwd)


def _transcript(env: Mapping[str, str], cwd: str, name: str) -> str | None:
    if not re.fullmatch(r"[\w-]+", name):
        return None
    usual = _project(env, cwd) / f"{name}.jsonl"
    # A long directory name is shortened, and a resumed session stays where it began.
    found = usual if os.path.exists(usual) else next(usual.parents[1].glob(f"*/{usual.name}"), None)
    return str(found) if found else None
