"""The agent protocol, for pi."""

import os
import time
from collections.abc import Sequence

from muxcore.agent_protocol import AgentProcess, Conversation, Keystrokes, Observation, Turn
from muxcore.agent_toolkit import (
    INVISIBLE,
    is_program,
    is_slash_command,
    option,
    own_file,
    shown,
    unrecognised,
)
from muxcore.screen import Screen
from muxcore_pi import PACKAGES, screens, transcript
from muxcore_pi.files import Files

_SUBCOMMANDS = {"auth", "config", "install", "list", "mcp", "remove", "uninstall", "update"}
_NO_SESSION = ("-h", "--help", "-v", "--version", "--export", "--list-models")
_CHOOSES_SESSION = ("--session", "--session-id", "--no-session", "--fork", "-c", "--continue")
_ERASE = "\x15\x7f"  # a line, and the break before it
_TITLE_DELAY = 20.0  # after which a title that is not pi's is taken to be an extension's


class Pi:
    mark = staticmethod(transcript.mark)
    turns = staticmethod(transcript.turns)
    judge = staticmethod(transcript.judge)

    def recognises(self, argv: Sequence[str]) -> bool:
        scripts = tuple(f"/{package}/dist/bundle/cli.js" for package in PACKAGES)
        return (
            (is_program(argv, "pi", *PACKAGES) or (bool(argv) and argv[0].endswith(scripts)))
            and _SUBCOMMANDS.isdisjoint(argv[1:2])
            and option(argv, *_NO_SESSION) is None
            and option(argv, "--mode") != "rpc"  # it reads JSON, as any program might
        )

    def observe(self, process: AgentProcess, screen: Screen) -> Observation:
        if _is_one_shot(process.argv):
            return Observation("working")
        seen, has_title = screens.read(screen), screen.title.startswith("π")
        if seen.activity == "unknown":
            return seen if has_title else unrecognised(process)
        # The box appears before it accepts an Enter. The title follows.
        is_young = time.time() < process.started_at + _TITLE_DELAY
        if seen.activity == "idle" and is_young and not has_title:
            return Observation("starting")
        # pi opens no dialog of its own in a turn, but any extension can.
        is_safe = seen.activity == "idle" or not _files(process).may_have_extensions()
        return seen._replace(takes_prompt=seen.box != "hidden" and is_safe)

    def keystrokes(self, text: str, *, literal: bool) -> Keystrokes:
        is_command = is_slash_command(text.strip()) or text.lstrip().startswith("!")
        if is_command and literal:
            text, is_command = INVISIBLE + text, False
        if text.endswith("\\"):
            text += " "  # or Enter would start a new line
        return Keystrokes(text, is_command=is_command, erase=_ERASE)

    def took_prompt(self, process: AgentProcess, screen: Screen, text: str) -> bool:
        seen = screens.read(screen)
        if seen.activity not in ("working", "blocked") or seen.box == "filled":
            return False
        is_last_shown = shown(screen, {"prompt": [Turn(text, "working")]}) is not None
        return is_last_shown or screens.has_queued(screen, text)

    def transcript(self, process: AgentProcess) -> str | None:
        if option(process.argv, "--no-session") is not None:
            return None
        return own_file(
            process,
            screens.read(process.screen).activity if process.screen else "unknown",
            named=_files(process).named_session(),
            paths=_files(process).sessions(),
            recent_turns=transcript.recent_turns,
            is_agent=self.recognises,
        )

    def start(self, conversation: Conversation, prompt: str | None) -> Sequence[str]:
        is_chosen = option(["pi", *conversation.args], *_CHOOSES_SESSION) is not None
        return _command(conversation, None if is_chosen else _session(conversation), prompt)

    def resume(self, conversation: Conversation, prompt: str) -> Sequence[str]:
        return _command(conversation, conversation.transcript or _session(conversation), prompt)

    def find_transcript(self, conversation: Conversation, prompt: str, since: float) -> str | None:
        path = _session(conversation)
        return path if os.path.exists(path) else None


def _is_one_shot(argv: Sequence[str]) -> bool:
    return option(argv, "-p", "--print") is not None or option(argv, "--mode") == "json"


def _files(process: AgentProcess) -> Files:
    return Files(process.argv, process.cwd, process.env)


def _session(conversation: Conversation) -> str:
    """A path, because pi 0.73 has no option that gives a session its id."""
    files = Files(["pi", *conversation.args], conversation.cwd, conversation.env)
    default = os.path.join(files.session_directory(), f"muxcore_{conversation.id}.jsonl")
    return files.named_session() or default


def _command(conversation: Conversation, session: str | None, prompt: str | None) -> list[str]:
    argv = ["pi", *conversation.args]
    if session and option(argv, "--session-id") is None:
        argv += ["--session", session]
    if not conversation.interactive:
        argv.append("--print")
    if prompt is not None:  # a space keeps it from being an option, a file or a command
        argv.append(f" {prompt}" if prompt.startswith(("-", "@", "/")) else prompt)
    return argv
