"""Codex: its command line, and what its screen and records add up to."""

import os
import re
from collections.abc import Sequence

from muxcore.agent_protocol import AgentProcess, Conversation, Keystrokes, Observation
from muxcore.agent_toolkit import (
    INVISIBLE,
    is_program,
    is_slash_command,
    unrecognised,
    without_options,
)
from muxcore.entries import Prompt
from muxcore.screen import Screen
from muxcore_codex import dialogs, permissions, rollouts, screens, threads
from muxcore_codex.resuming import RESUMING

PACKAGE = "@openai/codex"
_ONE_SHOT = re.compile("e|exec|review")
_NO_SESSION = re.compile(
    "a|agents|app|app-server|apply|archive|cloud|completion|debug|delete|doctor|exec-server"
    "|features|help|login|logout|mcp|mcp-server|migrate-[a-z-]+|plugin|queue|remote-control"
    "|sandbox|unarchive|update|-h|--help|-V|--version"
)
_TAKES_VALUE = re.compile(
    "-[acCimops]|--(add-dir|ask-for-approval|cd|color|config|cyber-access-program|disable|enable"
    "|env|image|local-provider|model|output-last-message|output-schema|profile|remote"
    "|remote-auth-token-env|sandbox|thread-source)"
)
_SKILL = re.compile(r"\$(?=[\w:-]*[a-z])", re.ASCII)  # a skill's name is in lower case
_IMAGE_PATH = re.compile(r"\S+\.(png|jpe?g|gif|webp)", re.I)


class Codex:
    resumes_in_tool_call = True
    resuming = RESUMING
    read = staticmethod(rollouts.read)
    transcript = staticmethod(threads.rollout_of)
    candidates = staticmethod(threads.candidates)
    conversation_id = staticmethod(threads.id_of)
    opened_at = staticmethod(threads.opened_at)
    grant = staticmethod(permissions.grant)

    def recognises(self, argv: Sequence[str]) -> bool:
        return is_program(argv, "codex", PACKAGE) and not _NO_SESSION.fullmatch(_verb(argv))

    def observe(self, process: AgentProcess, screen: Screen) -> Observation:
        if _ONE_SHOT.fullmatch(_verb(process.argv)):
            return Observation("working")
        box = screens.box(screen)
        if box == "hidden":
            return dialogs.read(screens.dialog_on(screen) or unrecognised(process), screen)
        # The box is drawn before Codex is ready, and the trust dialog can still replace it.
        if not screens.names_model(screen) and not threads.held_by(process):
            return unrecognised(process)
        is_in_turn = bool(process.turn and process.turn.state == "working")
        if view := screens.other_view(screen):
            return Observation("working") if is_in_turn else view
        seen = Observation(
            "idle", box=box, takes_prompt=True, background=screens.background(screen)
        )
        if is_in_turn or screens.shows_work(screen):
            # Enter approves a command, so a turn is steered only where Codex never asks for that.
            steerable = bool(process.transcript and threads.never_asks(process.transcript))
            return seen._replace(activity="working", takes_prompt=steerable)
        return seen

    def keystrokes(self, text: str, *, literal: bool) -> Keystrokes:
        is_command = not literal and (text.startswith("!") or is_slash_command(text))
        if _IMAGE_PATH.fullmatch(text.strip()):
            text = f"`{text.strip()}`"  # or the paste becomes an attachment
        # Codex trims both spaces. The first hides a prefix, and the last closes a completion.
        paste = f"{text} " if is_command else f"{_without_prefix(text)} "
        return Keystrokes(paste, is_command=is_command, erase="\x05\x15")

    def quoted(self, text: str) -> str:
        """No backslash or code block keeps Codex from loading the skill that `$name` mentions."""
        return _SKILL.sub(f"${INVISIBLE}", text)

    def took_prompt(self, process: AgentProcess, screen: Screen, text: str) -> bool:
        return screens.shows_queued(screen, text)

    def start(self, conversation: Conversation, prompt: str | None) -> Sequence[str]:
        return [*_command(conversation), *([] if prompt is None else ["--", _argument(prompt)])]

    def resume(self, conversation: Conversation, prompt: str) -> Sequence[str]:
        thread = threads.id_of(conversation.transcript or "") or ""
        command = _command(conversation._replace(args=_for_resuming(conversation.args)))
        command.insert(1 if conversation.interactive else len(command), "resume")
        return [*command, "--", thread, _argument(prompt)]

    def began_anew(self, process: AgentProcess) -> bool:
        """Ctrl-L leaves the same screen as `/new`, but begins no thread."""
        is_bare = process.screen is not None and screens.shows_no_entry(process.screen)
        return is_bare and threads.has_blank_successor(process)

    def resting_args(self, transcript: str) -> Sequence[str]:
        return ["--disable", "goals"] if threads.has_goal(transcript) else []

    def find_transcript(self, conversation: Conversation, prompt: str, since: float) -> str | None:
        argv = _command(conversation)
        changed = threads.changed_in(conversation.cwd, argv, conversation.env, since)
        found = [path for path in changed if _begins_with(path, prompt, since)]
        # Twins cannot be told apart. Their directory is no transcript, so the step parks.
        return os.path.dirname(found[0]) if len(found) > 1 else next(iter(found), None)

    def warning(self, argv: Sequence[str]) -> str | None:
        if "--no-daemon" in argv or _ONE_SHOT.fullmatch(_verb(argv)):
            return None
        return (
            "this Codex runs its turns in a daemon that it shares with others, so aborting it may"
            " leave its turn running, or cut off theirs. Add --no-daemon to the command"
        )


def _verb(argv: Sequence[str]) -> str:
    """The subcommand, or else the prompt."""
    words = iter(argv[1:])
    for word in words:
        if word == "--":
            break
        if _TAKES_VALUE.fullmatch(word):
            next(words, None)
        elif not word.startswith("-") or _NO_SESSION.fullmatch(word):
            return word
    return ""


def _for_resuming(args: Sequence[str]) -> list[str]:
    """Without what only began the conversation: images, and the user's own `resume` or `fork`."""
    kept, words = [], iter(without_options(args, "-i", "--image"))
    for word in words:
        if _TAKES_VALUE.fullmatch(word):
            kept += [word, next(words, "")]
        elif word.startswith("-") and word not in ("--last", "--all"):
            kept.append(word)
    return kept


def _begins_with(rollout: str, prompt: str, since: float) -> bool:
    first = next((each for each in rollouts.read(rollout, None) if isinstance(each, Prompt)), None)
    return bool(first and first.text.strip() == prompt.strip() and (first.time or 0) > since - 1)


def _command(conversation: Conversation) -> list[str]:
    verb, flag = (
        ([], "--no-daemon") if conversation.interactive else (["exec"], "--skip-git-repo-check")
    )
    return ["codex", *verb, *([] if flag in conversation.args else [flag]), *conversation.args]


def _without_prefix(text: str) -> str:
    return " " + text if text.startswith(("!", "/")) else text


def _argument(prompt: str) -> str:
    return " -" if prompt == "-" else _without_prefix(prompt)  # "-" stands for standard input
