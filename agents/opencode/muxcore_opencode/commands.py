"""Reads and builds OpenCode's command lines, and shapes text for its input box."""

import os
import re
from collections.abc import Sequence

from muxcore.agent_protocol import AgentProcess, Keystrokes
from muxcore.agent_toolkit import INVISIBLE, is_slash_command, option, without_options

STANDALONE = "--standalone"
_QUITS = ("exit", "quit", ":q")
_ATTACHMENT = re.compile(r".*\.(avif|gif|jpe?g|pdf|png|svg|webp)['\"]?", re.IGNORECASE)
_ERASE = "\x15\x7f"  # a line, and the break before it
_PAUSE = 0.1  # it takes a paste in the background
_PIPE = ("sh", "-c", 'printf %s "$0" | opencode run "$@"')


def keystrokes(text: str, *, literal: bool) -> Keystrokes:
    is_command = is_slash_command(text.strip()) or text.strip() in _QUITS
    if literal and (is_command or _ATTACHMENT.fullmatch(text.strip())):
        text, is_command = f"{INVISIBLE}{text}", False
    if not is_command and re.search(r"(^/|(^|\s)@)\S*$", text):
        text += " "  # or Enter would pick a completion
    return Keystrokes(text, _PAUSE, is_command, _ERASE)


def argv_of(process: AgentProcess) -> Sequence[str]:
    """In a one-shot command that muxcore built, the process is the shell round OpenCode."""
    is_piped = tuple(process.argv[:3]) == _PIPE
    return ["opencode", "run", *process.argv[4:]] if is_piped else process.argv


def operand(argv: Sequence[str]) -> str:
    """The subcommand or the directory. Version 2 lets the choice of a server come first."""
    words = without_options(argv[1:], "--server")
    return next((word for word in words if word not in (STANDALONE, "--print-logs")), "")


def is_one_shot(argv: Sequence[str]) -> bool:
    return operand(argv) == "run" and option(argv, "-i", "--interactive") is None


def directory(cwd: str, argv: Sequence[str]) -> str:
    """The one that the command names, if it names one."""
    named = option(argv, "--dir") or "" if is_one_shot(argv) else operand(argv)
    return path if os.path.isdir(path := os.path.join(cwd, named)) else cwd


def in_session(args: Sequence[str], session: str) -> list[str]:
    """The arguments, with this session in place of their own choice and their prompt."""
    kept = without_options(args, "-s", "--session", "--command", "--prompt")
    kept = [word for word in kept if word not in ("-c", "--continue", "--fork")]
    return [*kept, "--session", session]


def interactive(args: Sequence[str], prompt: str | None) -> list[str]:
    if prompt is None:
        return ["opencode", *args]
    return ["opencode", *args, f"--prompt={keystrokes(prompt, literal=True).paste}"]


def one_shot(args: Sequence[str], prompt: str | None) -> list[str]:
    """On standard input, because `run` quotes and escapes a prompt that is an argument."""
    return [*_PIPE, prompt or "", *args]
