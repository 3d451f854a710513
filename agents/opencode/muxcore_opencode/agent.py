"""The agent protocol, for OpenCode."""

import contextlib
import os
import re
import time
from collections.abc import Iterable, Sequence

from muxcore.agent_protocol import AgentProcess, Conversation, Keystrokes, Observation
from muxcore.agent_toolkit import (
    INVISIBLE,
    is_program,
    is_slash_command,
    option,
    unrecognised,
    without_options,
)
from muxcore.entries import Limit, Prompt
from muxcore.screen import Screen
from muxcore_opencode import PACKAGE, database, dialogs, log, permissions, screens, transcript
from muxcore_opencode.database import Session, Unreadable
from muxcore_opencode.resuming import RESUMING

_SUBCOMMANDS = {"acp", "agent", "auth", "completion", "db", "debug", "export", "github", "import"}
_SUBCOMMANDS |= {"mcp", "models", "plug", "plugin", "providers", "serve", "session", "stats"}
_SUBCOMMANDS |= {"uninstall", "upgrade", "web"}
_QUITS = ("exit", "quit", ":q")
_ATTACHMENT = re.compile(r".*\.(avif|gif|jpe?g|pdf|png|svg|webp)['\"]?", re.IGNORECASE)
_ERASE = "\x15\x7f"  # a line, and the break before it
_LAG = 30.0  # seconds, at most
_STARTUP = 30.0  # seconds, on a busy machine
_COUNTDOWN = 10.0  # seconds after an error, by which the screen counts down to the next try
_PAUSE = 0.1  # it takes a paste in the background
_PIPE = ("sh", "-c", 'printf %s "$0" | opencode run "$@"')
_LABEL = re.compile(r".* \([0-9a-f]{8}\)")


class OpenCode:
    resumes_without_prompt = True
    resuming = RESUMING
    read = staticmethod(transcript.read)
    grant = staticmethod(permissions.grant)

    def recognises(self, argv: Sequence[str]) -> bool:
        return (
            (is_program(argv, "opencode", PACKAGE) or is_program(argv, "opencode.exe"))
            and _SUBCOMMANDS.isdisjoint(argv[1:2])
            and option(argv, "-h", "--help", "-v", "--version") is None
        )

    def observe(self, process: AgentProcess, screen: Screen) -> Observation:
        seen = Observation("working") if _is_one_shot(_argv(process)) else screens.read(screen)
        seen = dialogs.read(seen, screen)
        if not (turn := process.turn) or turn.state != "working":
            seen = seen._replace(limit=None)  # the screen lags behind the database
        elif seen.activity == "working":
            return seen._replace(limit=_limit(process, seen.limit))
        elif seen.activity != "blocked" and time.time() < (turn.began or 0) + _LAG:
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
        argv, files = _argv(process), log.open_files(process.family)
        found = log.last_session(files)
        if not (found or process.transcript):
            if _LABEL.fullmatch(title := option(argv, "--title") or ""):
                return _titled(_sessions(process, process.started_at - _STARTUP), title)
            if option(argv, "--fork") is None:
                found = option(argv, "-s", "--session")
        held = {path for path, _ in files}
        for path in database.locations(process.env) if found else ():
            if os.path.realpath(path) in held:
                with contextlib.suppress(Unreadable):
                    return str(Session(path, found or "").root())
        return None

    def candidates(self, process: AgentProcess, since: float) -> Iterable[str]:
        return map(str, _sessions(process, since))

    def conversation_id(self, transcript: str) -> str:
        return Session.parse(transcript).id

    def start(self, conversation: Conversation, prompt: str | None) -> Sequence[str]:
        if conversation.interactive:
            return _interactive(conversation.args, prompt)
        title = f"--title={' '.join((prompt or '').split())[:50]} {_label(conversation)}"
        has_title = option(["opencode", *conversation.args], "--title") is not None
        return _one_shot([*conversation.args, *([] if has_title else [title])], prompt)

    def resume(self, conversation: Conversation, prompt: str) -> Sequence[str]:
        args = without_options(conversation.args, "-s", "--session", "--command", "--prompt")
        args = [word for word in args if word not in ("-c", "--continue", "--fork")]
        args += ["--session", self.conversation_id(conversation.transcript or "")]
        # Interactively, it ignores --prompt when it is given a session.
        return _interactive(args, None) if conversation.interactive else _one_shot(args, prompt)

    def find_transcript(self, conversation: Conversation, prompt: str, since: float) -> str | None:
        """OpenCode chooses its own ids, so this goes by the title, or else the first prompt."""
        argv = ["opencode", *([] if conversation.interactive else ["run"]), *conversation.args]
        titles = database.sessions(conversation.env, _directory(conversation.cwd, argv), since)
        if titled := _titled(titles, _label(conversation)):
            return titled
        found = [each for each in map(str, titles) if _began_with(each, prompt, since)]
        return found[0] if len(found) == 1 else None


def _argv(process: AgentProcess) -> Sequence[str]:
    """In a one-shot command that muxcore built, the process is the shell round OpenCode."""
    is_piped = tuple(process.argv[:3]) == _PIPE
    return ["opencode", "run", *process.argv[4:]] if is_piped else process.argv


def _is_one_shot(argv: Sequence[str]) -> bool:
    return "run" in argv[1:2] and option(argv, "-i", "--interactive") is None


def _limit(process: AgentProcess, shown: Limit | None) -> Limit | None:
    """The log has all of the error's words. Only the screen has the time."""
    if not (logged := log.limit(process)):
        return shown
    if shown:
        return logged._replace(until=shown.until)
    is_due_on_screen = time.time() < (logged.time or 0) + _COUNTDOWN
    return None if is_due_on_screen and not _is_one_shot(_argv(process)) else logged


def _directory(cwd: str, argv: Sequence[str]) -> str:
    """The one that the command names, if it names one."""
    named = option(argv, "--dir") or "" if _is_one_shot(argv) else "".join(argv[1:2])
    return path if os.path.isdir(path := os.path.join(cwd, named)) else cwd


def _sessions(process: AgentProcess, since: float) -> dict[Session, str]:
    return database.sessions(process.env, _directory(process.cwd, _argv(process)), since)


def _titled(titles: dict[Session, str], ending: str) -> str | None:
    return next((str(each) for each, title in titles.items() if title.endswith(ending)), None)


def _began_with(session: str, prompt: str, since: float) -> bool:
    first = next(
        (each for each in transcript.read(session, None) if isinstance(each, Prompt)), None
    )
    if not first or (first.time or 0) < since:
        return False
    return first.text.replace(INVISIBLE, "").split() == prompt.split()


def _label(conversation: Conversation) -> str:
    return f"({conversation.id[:8]})"


def _interactive(args: Sequence[str], prompt: str | None) -> list[str]:
    if prompt is None:
        return ["opencode", *args]
    return ["opencode", *args, f"--prompt={OpenCode().keystrokes(prompt, literal=True).paste}"]


def _one_shot(args: Sequence[str], prompt: str | None) -> list[str]:
    """On standard input, because `run` quotes and escapes a prompt that is an argument."""
    return [*_PIPE, prompt or "", *args]
