"""The agent protocol, for Gemini CLI."""

import glob
import json
import os
import re
import time
from collections.abc import Iterable, Mapping, Sequence

from muxcore.agent_protocol import AgentProcess, Conversation, Keystrokes, Observation
from muxcore.agent_toolkit import (
    INVISIBLE,
    changed_since,
    first_line,
    is_program,
    is_slash_command,
    option,
    shows,
    time_of,
    unrecognised,
    without_options,
)
from muxcore.screen import Screen
from muxcore_gemini import (
    PACKAGE,
    dialogs,
    failures,
    history,
    permissions,
    screens,
    settings,
    transcript,
)
from muxcore_gemini.resuming import RESUMING

_SUBCOMMANDS = {"extension", "extensions", "gemma", "hook", "hooks", "mcp", "models"}
_SUBCOMMANDS |= {"skill", "skills"}
_NO_SESSION = ("-h", "--help", "-v", "--version", "--acp", "--experimental-acp", "-l")
_NO_SESSION_EITHER = ("--list-extensions", "--list-models", "--list-sessions", "--delete-session")
_NAMES_SESSION = ("--session-id", "-r", "--resume")
_CHOOSES_SESSION = (*_NAMES_SESSION, "--session-file")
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
    resuming = RESUMING
    read = staticmethod(transcript.read)
    conversation_id = staticmethod(transcript.session_id)
    last_words = staticmethod(failures.last_words)
    output_limits = staticmethod(settings.output_limits)
    began_anew = staticmethod(history.began_anew)
    grant = staticmethod(permissions.grant)

    def recognises(self, argv: Sequence[str]) -> bool:
        return (
            is_program(argv, "gemini", PACKAGE)
            and _SUBCOMMANDS.isdisjoint(argv[1:2])
            and option(argv, *_NO_SESSION, *_NO_SESSION_EITHER) is None
        )

    def observe(self, process: AgentProcess, screen: Screen) -> Observation:
        if option(process.argv, "-p", "--prompt") is not None:
            # As it leaves, it ends its background commands, which is not to say that they finished.
            ended = _ended(process) if process.turn and process.turn.state == "working" else ()
            # It runs as two processes, of which the first only restarts the second.
            return Observation("working", ended=ended, kill_at_once=process.family[:2])
        seen = screens.read(process, screen)._replace(ended=_ended(process))
        if seen.activity == "idle" and _is_loading(process, screen):
            return Observation("starting")
        if seen.activity == "unknown":
            return unrecognised(process, _STARTUP)
        return dialogs.read(seen, screen)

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
        seen = screens.read(process, screen)
        return seen.activity == "working" and seen.box == "empty" and shows(screen, text)

    def transcript(self, process: AgentProcess) -> str | None:
        return _with_id(process.cwd, process.env, option(process.argv, *_NAMES_SESSION))

    def candidates(self, process: AgentProcess, since: float) -> Iterable[str]:
        return changed_since(_chats(process.cwd, process.env), since)

    def start(self, conversation: Conversation, prompt: str | None) -> Sequence[str]:
        is_chosen = option(["gemini", *conversation.args], *_CHOOSES_SESSION) is not None
        # Trusting a folder restarts it with the same arguments, and it refuses an id that exists.
        session = [] if is_chosen or conversation.interactive else ["--session-id", conversation.id]
        return _command(conversation, session, prompt)

    def resume(self, conversation: Conversation, prompt: str) -> Sequence[str]:
        found = conversation.transcript and transcript.session_id(conversation.transcript)
        # Interactively, it would submit a prompt before it had loaded the conversation.
        given = None if conversation.interactive else prompt
        rest = conversation._replace(args=without_options(conversation.args, *_CHOOSES_SESSION))
        return _command(rest, ["--resume", found or conversation.id], given)

    def find_transcript(self, conversation: Conversation, prompt: str, since: float) -> str | None:
        chosen = option(["gemini", *conversation.args], *_NAMES_SESSION)
        return _with_id(conversation.cwd, conversation.env, chosen or conversation.id)


def _ended(process: AgentProcess) -> list[str]:
    """The record gives each background command's process id, and never says that it has ended."""
    ended = []
    for work in process.work:
        try:
            os.kill(int(work.id), 0)
        except (OSError, OverflowError):
            ended.append(work.id)
    return ended


def _is_loading(process: AgentProcess, screen: Screen) -> bool:
    """Gemini shows its box before it asks about trust, and before it has loaded what it resumes.

    It writes to its chat file only after both.
    """
    started = process.started_at
    if process.turn or (time.time() > started + _LOADING and not screens.has_restarted(screen)):
        return False
    session = option(process.argv, "-r", "--resume")
    named = _with_id(process.cwd, process.env, session)
    changed = changed_since([named] if named else _chats(process.cwd, process.env), started + 1)
    # Before it resumes an older chat, it makes a new one.
    ages = (started - (time_of(first_line(path).get("startTime")) or started) for path in changed)
    return not any(session is None or age > 0 for age in ages)


def _as_text(text: str) -> str:
    """Disarm a command, a mention of a file, and a paste of paths, which becomes mentions."""
    text = _MENTION.sub(rf"\g<0>{INVISIBLE}", transcript.as_a_persons(text))
    is_paths = all(re.match(r"""['"]?[/.~]""", word) for word in text.split())
    return INVISIBLE + text if is_slash_command(text.strip()) or is_paths else text


def _command(conversation: Conversation, session: list[str], prompt: str | None) -> list[str]:
    argv = ["gemini", *conversation.args, *session]
    if permissions.inherits_trust(conversation.cwd, conversation.env):
        argv.append("--skip-trust")
    if prompt is not None:
        flag = "--prompt-interactive" if conversation.interactive else "--prompt"
        # A resumed conversation leaves out the prompts that start with these.
        guard = INVISIBLE if prompt.lstrip().startswith(("/", "?")) else ""
        argv.append(f"{flag}={_as_text(guard + prompt)}")
    return argv


def _chats(cwd: str, env: Mapping[str, str], ending: str = "") -> list[str]:
    """The chat files of a project."""
    home = settings.home(env)
    try:
        name = json.loads((home / "projects.json").read_bytes())["projects"][os.path.realpath(cwd)]
        directory = home / "tmp" / name / "chats"
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return []
    return list(map(str, directory.glob(f"session-*{glob.escape(ending)}.jsonl")))


def _with_id(cwd: str, env: Mapping[str, str], session: str | None) -> str | None:
    """A resume can leave a second, newer file with the same id, and nothing said in it."""
    if not session or not re.fullmatch(r"[\w-]+", session):
        return None
    headers = {path: first_line(path) for path in _chats(cwd, env, f"-{session[:8]}")}
    found = (path for path, header in headers.items() if header.get("sessionId") == session)
    return min(found, key=lambda path: str(headers[path].get("startTime")), default=None)
