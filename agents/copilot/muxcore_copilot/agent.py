"""GitHub Copilot CLI: its command line, and what its screen and record add up to."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from muxcore.agent_protocol import AgentProcess, Conversation, Keystrokes, Observation, Resuming
from muxcore.agent_toolkit import (
    INVISIBLE,
    is_program,
    is_slash_command,
    option,
    unrecognised,
    without_options,
)
from muxcore.screen import Screen
from muxcore_copilot import dialogs, events, permissions, screens, sessions

PACKAGE = "@github/copilot"
_NO_SESSION = re.compile(
    "app|completion|config|help|init|instruction|login|lsp|mcp|memories|plugin|sandbox|sessions"
    "|skill|update|version|workflow"
)
_NO_SESSION_FLAGS = ("-h", "--help", "-v", "--version", "--acp", "--server", "--headless")
_ONE_SHOT_FLAGS = ("-p", "--prompt")
_SESSION_FLAGS = ("--session-id", "-r", "--resume", "--continue", "--connect")
_FIRST_START_FLAGS = ("-n", "--name", "-w", "--worktree", "--attachment", "--fleet")
_COMMAND_WORDS = ("exit", "exit print", "quit", "help", "?", "$")
_IMAGE_PATH = re.compile(r".*\.(png|jpe?g|gif|webp|heic|pdf)['\"]?", re.I)
_ERASE_LINE = "\x15\x7f"  # and then the line break before it
# Copilot puts a paste of over 20 KiB into a file, and gives the model only that file's name.
_LONGEST_PASTE = 20_000  # bytes
_BETWEEN_PASTES = 0.5  # seconds. It joins pastes that come within 0.2


class Copilot:
    resumes_in_tool_call = True
    resuming = Resuming(
        ["--resume={id}"],
        dropped=[*_SESSION_FLAGS, *_FIRST_START_FLAGS, "-i", "--interactive"],
        one_shot=_ONE_SHOT_FLAGS,
        keeps_operands=True,  # it takes none, so each is the value of an option
    )
    read = staticmethod(events.read)
    transcript = staticmethod(sessions.record_of)
    candidates = staticmethod(sessions.candidates)
    began_anew = staticmethod(sessions.began_anew)
    grant = staticmethod(permissions.grant)

    def recognises(self, argv: Sequence[str]) -> bool:
        return (
            is_program(argv, "copilot", PACKAGE)
            and not _NO_SESSION.fullmatch("".join(argv[1:2]))
            and option(argv, *_NO_SESSION_FLAGS) is None
        )

    def observe(self, process: AgentProcess, screen: Screen) -> Observation:
        if option(process.argv, *_ONE_SHOT_FLAGS) is not None:
            return Observation("working")
        rows = screens.main_rows(screen)
        box = screens.box_on(rows)
        if not (box and box.is_main):
            return dialogs.read(rows, screen) or unrecognised(process)
        seen = Observation("working", box="filled" if box.text else "empty")
        # The footer lags behind the record. If they differ for long, the record has missed an end.
        is_over = box.shows_rest and sessions.is_quiet(process.transcript)
        is_in_turn = process.turn and process.turn.state == "working" and not is_over
        if is_in_turn or box.shows_work:
            return seen  # a dialog can open at any moment, and Enter would approve it
        ended = [work.id for work in process.work if is_over and not box.shows_tasks]
        return seen._replace(activity="idle", takes_prompt=True, ended=ended)

    def keystrokes(self, text: str, *, literal: bool) -> Keystrokes:
        # The space at the end closes a completion, and keeps `\` from escaping the Enter.
        if not literal and (text.startswith("!") or is_slash_command(text)):
            return Keystrokes(f"{text} ", is_command=True, erase=_ERASE_LINE)
        text = text.replace("\t", " " * 4)  # as Copilot does, before it measures a paste
        if _IMAGE_PATH.fullmatch(text.strip()) and os.path.isabs(text.strip().strip("'\"")):
            text = f"`{text.strip()}`"  # or the paste becomes an attachment
        if literal:  # or a file that it mentions is attached
            text = re.sub(r"(?<!\w)@(?=\S)", f"@{INVISIBLE}", text)
        paste = f"{_as_text(text)} "
        cuts = _cuts(paste)
        return Keystrokes(paste, _BETWEEN_PASTES * bool(cuts), erase=_ERASE_LINE, cuts=cuts)

    def conversation_id(self, transcript: str) -> str:
        return Path(transcript).parent.name

    def start(self, conversation: Conversation, prompt: str | None) -> Sequence[str]:
        is_chosen = option(["copilot", *conversation.args], *_SESSION_FLAGS) is not None
        session = [] if is_chosen else [f"--session-id={conversation.id}"]
        return ["copilot", *conversation.args, *session, *_prompting(conversation, prompt)]

    def resume(self, conversation: Conversation, prompt: str) -> Sequence[str]:
        args = without_options(conversation.args, *_SESSION_FLAGS, *_FIRST_START_FLAGS)
        name = self.conversation_id(conversation.transcript or "") or conversation.id
        return ["copilot", *args, f"--resume={name}", *_prompting(conversation, prompt)]

    def find_transcript(self, conversation: Conversation, prompt: str, since: float) -> str | None:
        return sessions.named_by(self.start(conversation, None), conversation.env)


def _prompting(conversation: Conversation, prompt: str | None) -> list[str]:
    flag = "--interactive" if conversation.interactive else "--prompt"
    return [] if prompt is None else [f"{flag}={_as_text(prompt)}"]


def _as_text(text: str) -> str:
    """Copilot trims a text before it looks for a command. `&` would send the session to GitHub."""
    trimmed = text.replace("\ufeff", "").strip().lower()
    is_command = trimmed.startswith(("!", "/", "&")) or trimmed in _COMMAND_WORDS
    return INVISIBLE + text if is_command else text


def _cuts(text: str) -> list[int]:
    cuts, start = list[int](), 0
    while True:
        rest = text[start : start + _LONGEST_PASTE].encode(errors="replace")
        piece = rest[:_LONGEST_PASTE].decode(errors="ignore")
        if start + len(piece) == len(text):
            return cuts
        start += len(piece.rstrip("\n") or piece)  # Copilot drops a line break that ends a paste
        cuts.append(start)
