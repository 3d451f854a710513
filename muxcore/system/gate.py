"""Whether it is safe to type at a terminal. Pure decisions; `terminal` gathers the facts."""

from collections.abc import Callable
from typing import NamedTuple

from muxcore.system.facts import Wait

SHELLS = frozenset(
    {"ash", "bash", "bsd-csh", "csh", "dash", "elvish", "fish", "ion", "ksh", "ksh93", "loksh"}
    | {"mksh", "murex", "nu", "oksh", "osh", "pwsh", "sh", "tcsh", "xonsh", "yash", "ysh", "zsh"}
)
PROMPT_ENDINGS = ("$", "#", "%")


class Modes(NamedTuple):
    line_mode: bool  # ICANON
    echo: bool
    literal_next: bool  # the terminal itself handles Ctrl-V
    unread: int  # bytes typed and not yet read; in line mode, of whole lines only

    @property
    def line_editor(self) -> bool:
        # A one-key question also leaves line mode, but only an editor wants Ctrl-V for itself.
        return not self.line_mode and not self.literal_next


class Shell(NamedTuple):
    """The shell that leads a terminal's foreground process group."""

    sleeping: bool
    waiting_for: Wait
    child_reads_terminal: bool  # a child in the shell's own process group has it as input


def names_a_shell(name: str) -> bool:
    return name.lstrip("-.").partition("-")[0] in SHELLS  # login shells, zsh-5.9, .fish-wrapped


def is_idle(shell: Shell, modes: Modes, text_before_cursor: Callable[[], str]) -> bool:
    """The screen is slow to read, so it is asked for last, and only without a line editor."""
    if not shell.sleeping or modes.unread:
        return False
    if shell.waiting_for == "other":
        return False
    if shell.waiting_for == "unknown" and shell.child_reads_terminal:
        return False
    if modes.line_editor:
        return True
    if not modes.line_mode or not modes.echo:
        return False
    return text_before_cursor().rstrip().endswith(PROMPT_ENDINGS)
