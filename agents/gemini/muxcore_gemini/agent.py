"""The agent protocol, for Gemini CLI."""

import glob
import json
import os
import re
import time
from collections.abc import Mapping, Sequence

from muxcore.agent_protocol import AgentProcess, Conversation, Keystrokes, Observation, Turn
from muxcore.agent_toolkit import (
    INVISIBLE,
    began_with,
    end_mark,
    is_program,
    is_slash_command,
    option,
    own_file,
    shown,
    unrecognised,
)
from muxcore.screen import Screen
from muxcore_gemini import PACKAGE, screens, transcript

_SUBCOMMANDS = {"extension", "extensions", "gemma", "hook", "hooks", "mcp", "models"}
_SUBCOMMANDS |= {"skill", "skills"}
_NO_SESSION = ("-h", "--help", "-v", "--version", "--acp", "--experimental-acp", "-l")
_NO_SESSION_EITHER = ("--list-extensions", "--list-models", "--list-sessions", "--delete-session")
_NAMES_SESSION = ("--session-id", "-r", "--resume")
_MENTION = re.compile(r"""(?<!\\)@("[^"\n]*"|\\.|[^\s,;!?()\[\]{}."'`]|\.(?=\S))+""")
_DROPPED = re.compile("[\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]")  # by its box
_ERASE = "\x15\x7f"  # a line, and the break before it
_LOADING = 60.0  # seconds, at most
_STARTUP = 30.0  # seconds, on a busy machine
_PAUSE = 0.15  # an Enter within 40 ms of a paste is taken for a new line


class Gemini:
    # It restarts with the same arguments, as when a folder is trusted, and would repeat a prompt.
    starts_without_prompt = True
    resumes_without_prompt = True
    mark = staticmethod(end_mark)
    turns = staticmethod(transcript.turns)
    judge = staticmethod(transcript.judge)

    def recognises(self, argv: Sequence[str]) -> bool:
        return (
            is_program(argv, "gemini", PACKAGE)
            and _SUBCOMMANDS.isdisjoint(argv[1:2])
            and option(argv, *_NO_SESSION, *_NO_SESSION_EITHER) is None
        )

    def observe(self, process: AgentProcess, screen: Screen) -> Observation:
        if option(process.argv, "-p", "--prompt") is not None:
            return Observation("working")
        seen = screens.read(screen)
        if seen.activity == "idle" and _is_loading(process, screen):
            return Observation("starting")
        return unrecognised(process, _STARTUP) if seen.activity == "unknown" else seen

    def keystrokes(self, text: str, *, literal: bool) -> Keystrokes:
        text = _DROPPED.sub("", text)
        is_command = is_slash_command(text.strip()) and not literal
        text = _as_text(text) if literal else transcript.as_a_persons(text)
        if is_command:
            text += "\n"  # closes the list of commands, from which Enter could pick another
        elif re.search(r"(\\|@\S*)$", text):
            text += " "  # or Enter would start a new line, or pick a completion
        return Keystrokes(text, _PAUSE, is_command, _ERASE)

    def took_prompt(self, process: AgentProcess, screen: Screen, text: str) -> bool:
        seen = screens.read(screen)
        is_shown = shown(screen, {"prompt": [Turn(text, "working")]}) is not None
        return is_shown and seen.activity == "working" and seen.box == "empty"

    def transcript(self, process: AgentProcess) -> str | None:
        chats = _chats(process.cwd, process.env)
        return own_file(
            process,
            screens.read(process.screen).activity if process.screen else "unknown",
            named=_with_id(chats, option(process.argv, *_NAMES_SESSION)),
            paths=chats,
            recent_turns=transcript.recent_turns,
            is_agent=self.recognises,
        )

    def start(self, conversation: Conversation, prompt: str | None) -> Sequence[str]:
        is_chosen = option(["gemini", *conversation.args], *_NAMES_SESSION) is not None
        # Trusting a folder restarts it with the same arguments, and it refuses an id that exists.
        session = [] if is_chosen or conversation.interactive else ["--session-id", conversation.id]
        return _command(conversation, session, prompt)

    def resume(self, conversation: Conversation, prompt: str) -> Sequence[str]:
        found = conversation.transcript and transcript.session_id(conversation.transcript)
        # Interactively, it would submit a prompt before it had loaded the conversation.
        given = None if conversation.interactive else prompt
        return _command(conversation, ["--resume", found or conversation.id], given)

    def find_transcript(self, conversation: Conversation, prompt: str, since: float) -> str | None:
        chats = _chats(conversation.cwd, conversation.env)
        if not conversation.interactive:
            return _with_id(chats, conversation.id)
        found = [path for path in chats if began_with(transcript.turns(path, None), prompt, since)]
        return found[0] if len(found) == 1 else None


def _is_loading(process: AgentProcess, screen: Screen) -> bool:
    """Gemini shows its box before it asks about trust, and before it has loaded what it resumes.

    It writes to its chat file only after both.
    """
    if time.time() > process.started_at + _LOADING and not screens.has_restarted(screen):
        return False
    chats = _chats(process.cwd, process.env)
    session = option(process.argv, "-r", "--resume")
    named = _with_id(chats, session)
    changed = (path for path in ([named] if named else chats) if _changed(path, process.started_at))
    return not any(session is None or transcript.recent_turns(path) for path in changed)


def _changed(path: str, since: float) -> bool:
    try:
        return os.path.getmtime(path) > since
    except OSError:
        return False


def _as_text(text: str) -> str:
    """Disarm a command, a mention of a file, and a paste of paths, which becomes mentions."""
    text = _MENTION.sub(rf"\g<0>{INVISIBLE}", transcript.as_a_persons(text))
    is_paths = all(re.match(r"""['"]?[/.~]""", word) for word in text.split())
    return INVISIBLE + text if is_slash_command(text.strip()) or is_paths else text


def _command(conversation: Conversation, session: list[str], prompt: str | None) -> list[str]:
    argv = ["gemini", *conversation.args, *session]
    if prompt is not None:
        flag = "--prompt-interactive" if conversation.interactive else "--prompt"
        # A resumed conversation leaves out the prompts that start with these.
        guard = INVISIBLE if prompt.lstrip().startswith(("/", "?")) else ""
        argv.append(f"{flag}={_as_text(guard + prompt)}")
    return argv


def _chats(cwd: str, env: Mapping[str, str]) -> list[str]:
    """The chat files of a project."""
    home = env.get("GEMINI_CLI_HOME") or env.get("HOME") or os.path.expanduser("~")
    try:
        with open(os.path.join(home, ".gemini/projects.json"), "rb") as file:
            name = json.load(file)["projects"][os.path.realpath(cwd)]
        directory = os.path.join(home, ".gemini/tmp", name, "chats")
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return []
    return glob.glob(os.path.join(glob.escape(directory), "session-*.jsonl"))


def _with_id(chats: list[str], session: str | None) -> str | None:
    """A resume can leave a second file with the same id, and nothing said in it."""
    likely = (path for path in chats if session and path.endswith(f"-{session[:8]}.jsonl"))
    found = (path for path in likely if transcript.session_id(path) == session)
    return max(found, key=lambda path: int(end_mark(path) or 0), default=None)
