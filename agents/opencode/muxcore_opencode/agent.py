"""The agent protocol, for OpenCode."""

import contextlib
import os
import re
import time
from collections.abc import Sequence

from muxcore.agent_protocol import AgentProcess, Conversation, Keystrokes, Observation
from muxcore.agent_toolkit import (
    INVISIBLE,
    began_with,
    is_program,
    is_slash_command,
    option,
    shown,
    unrecognised,
)
from muxcore.screen import Screen
from muxcore_opencode import PACKAGE, database, log, screens, transcript
from muxcore_opencode.database import Session, Unreadable

_SUBCOMMANDS = {"acp", "agent", "auth", "completion", "db", "debug", "export", "github", "import"}
_SUBCOMMANDS |= {"mcp", "models", "plug", "plugin", "providers", "serve", "session", "stats"}
_SUBCOMMANDS |= {"uninstall", "upgrade", "web"}
_QUITS = ("exit", "quit", ":q")
_ATTACHMENT = re.compile(r".*\.(avif|gif|jpe?g|pdf|png|svg|webp)['\"]?", re.IGNORECASE)
_ERASE = "\x15\x7f"  # a line, and the break before it
_LAG = 30.0  # seconds, at most
_STARTUP = 30.0  # seconds, on a busy machine
_PAUSE = 0.1  # it takes a paste in the background
_RECENT_MESSAGES = 20
_RECENT_SESSIONS = 30


class OpenCode:
    resumes_without_prompt = True
    mark = staticmethod(transcript.mark)
    turns = staticmethod(transcript.turns)
    judge = staticmethod(transcript.judge)

    def recognises(self, argv: Sequence[str]) -> bool:
        return (
            (is_program(argv, "opencode", PACKAGE) or is_program(argv, "opencode.exe"))
            and _SUBCOMMANDS.isdisjoint(argv[1:2])
            and option(argv, "-h", "--help", "-v", "--version") is None
        )

    def observe(self, process: AgentProcess, screen: Screen) -> Observation:
        if _is_one_shot(process.argv):
            return Observation("working")
        seen = screens.read(screen)
        if seen.activity in ("idle", "unknown") and _has_new_prompt(process):
            return Observation("working", box=seen.box)
        return unrecognised(process, _STARTUP) if seen.activity == "unknown" else seen

    def keystrokes(self, text: str, *, literal: bool) -> Keystrokes:
        is_command = is_slash_command(text.strip()) or text.strip() in _QUITS
        if literal and (is_command or _ATTACHMENT.fullmatch(text.strip())):
            text, is_command = f"{INVISIBLE}{text}", False
        if not is_command and re.search(r"(^/|(^|\s)@)\S*$", text):
            text += " "  # or Enter would pick a completion
        return Keystrokes(text, _PAUSE, is_command, _ERASE)

    def transcript(self, process: AgentProcess) -> str | None:
        path = database.location(process.env)
        found = log.last_session(process.family)
        if not found and option(process.argv, "--fork") is None:
            found = option(process.argv, "-s", "--session")
        with contextlib.suppress(Unreadable):
            return str(Session(path, found).root()) if found else _on_screen(process, path)
        return None

    def start(self, conversation: Conversation, prompt: str | None) -> Sequence[str]:
        if conversation.interactive:
            return _interactive(conversation.args, prompt)
        title = f"--title={' '.join((prompt or '').split())[:50]} {_label(conversation)}"
        has_title = option(["opencode", *conversation.args], "--title") is not None
        return _one_shot([*conversation.args, *([] if has_title else [title])], prompt)

    def resume(self, conversation: Conversation, prompt: str) -> Sequence[str]:
        args = [*conversation.args, "--session", Session.parse(conversation.transcript or "").id]
        # Interactively, it ignores --prompt when it is given a session.
        return _interactive(args, None) if conversation.interactive else _one_shot(args, prompt)

    def find_transcript(self, conversation: Conversation, prompt: str, since: float) -> str | None:
        """OpenCode chooses its own ids, so this goes by the title, or else the first prompt."""
        with contextlib.suppress(Unreadable):
            titles = database.sessions(database.location(conversation.env), conversation.cwd, since)
            found = [each for each, title in titles.items() if title.endswith(_label(conversation))]
            found = found[:1] or [
                each
                for each in titles
                if began_with(transcript.turns(str(each), None), prompt, since)
            ]
            return str(found[0]) if len(found) == 1 else None
        return None


def _is_one_shot(argv: Sequence[str]) -> bool:
    return "run" in argv[1:2] and option(argv, "-i", "--interactive") is None


def _has_new_prompt(process: AgentProcess) -> bool:
    """The screen shows a turn some time after the database does."""
    if not (found := log.last_session(process.family)):
        return False
    since = max(process.started_at, time.time() - _LAG)
    with contextlib.suppress(Unreadable):
        session = Session(database.location(process.env), found)
        turns = transcript.turns_of(session.messages(after=int(since * 1000), last=2))
        return bool(turns) and turns[-1].state == "working"
    return False


def _on_screen(process: AgentProcess, path: str) -> str | None:
    """The terminal's title has the start of the session's, unless no session is open yet."""
    if not process.screen or process.screen.title == "OpenCode":
        return None
    project = os.path.join(process.cwd, *process.argv[1:2])
    directory = project if os.path.isdir(project) else process.cwd
    sessions = [*database.sessions(path, directory, 0)][:_RECENT_SESSIONS]
    recent = {str(each): each.messages(last=_RECENT_MESSAGES) for each in sessions}
    return shown(process.screen, {name: transcript.turns_of(recent[name]) for name in recent})


def _label(conversation: Conversation) -> str:
    return f"({conversation.id[:8]})"


def _interactive(args: Sequence[str], prompt: str | None) -> list[str]:
    if prompt is None:
        return ["opencode", *args]
    return ["opencode", *args, f"--prompt={OpenCode().keystrokes(prompt, literal=True).paste}"]


def _one_shot(args: Sequence[str], prompt: str | None) -> list[str]:
    """On standard input, because `run` quotes and escapes a prompt that is an argument."""
    return ["sh", "-c", 'printf %s "$0" | opencode run "$@"', prompt or "", *args]
