"""Looks at a pane's terminal from outside, to tell an idle shell from everything else."""

import fcntl
import os
import select
import signal
import sys
import termios
from collections.abc import Callable, Iterator
from typing import NamedTuple

from muxcore.errors import PaneGone
from muxcore.protocol import CurrentCommand
from muxcore.system import processes
from muxcore.system.deadline import Deadline
from muxcore.system.facts import UNKNOWN_GROUP, Process, Wait
from muxcore.system.processes import ProcessId, kernel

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


_BUSY = CurrentCommand("", idle_shell=False)
_HANG_UP_GRACE = 3.0  # seconds, for a shell to save its history and log out


def inspect_terminal(shell: ProcessId, cursor_line: Callable[[], str]) -> CurrentCommand | None:
    """A whole `current_command`, given the first process of the pane.

    It is None where the system does not say what holds a terminal.

    `cursor_line` gives the text before the cursor, or the last line that is not blank, or raises
    PaneGone. It is called for a shell with no line editor, at most 20 times a second, and for one
    with no terminal.
    """
    process = shell.find()
    if process is None:
        raise PaneGone("the pane's shell has exited")
    if not process.terminal:
        cursor_line()  # only the multiplexer knows whether the pane is opening or has closed
        return None if kernel.foreground_group(shell.pid) == UNKNOWN_GROUP else _BUSY
    try:
        return _inspect(process, lambda: _throttled(cursor_line))
    except (OSError, termios.error):
        return _BUSY  # it is still taking its terminal, or just losing it


def complete_hang_up(shell: ProcessId) -> None:
    """Call this after closing a pane, so that `inspect_terminal` finds it gone from then on.

    It waits for the shell to end or lose its terminal, and kills one that holds on.
    """
    if not _lets_go(shell):
        shell.signal(signal.SIGKILL)
        _lets_go(shell)


def first_process_on(tty: str) -> ProcessId | None:
    """The process that a terminal was opened for, for multiplexers that name only the device."""
    try:
        device = os.stat(tty).st_rdev
    except OSError:
        return None
    attached = {p.pid: p for p in kernel.everyone() if p.terminal == device}
    roots = [p for p in attached.values() if p.parent not in attached]
    roots = [p for p in roots if kernel.sees_same_file(p.pid, tty)]  # containers reuse numbers
    return ProcessId.of(min(roots, key=lambda p: (p.start or p.born, p.pid)).pid) if roots else None


def read_modes(device: int) -> Modes:
    descriptor = os.open(
        kernel.terminal_path(device) if device else "", os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK
    )
    try:
        *_, flags, _, _, keys = termios.tcgetattr(descriptor)
        poller = select.poll()
        poller.register(descriptor)
        poller.poll(0)  # Linux then takes in what it was still holding, which FIONREAD would miss
        unread = int.from_bytes(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)), sys.byteorder)
    finally:
        os.close(descriptor)
    literal_next = bool(flags & termios.IEXTEN) and keys[termios.VLNEXT] not in (b"\0", b"\xff")
    return Modes(bool(flags & termios.ICANON), bool(flags & termios.ECHO), literal_next, unread)


def group_members(leader: Process) -> Iterator[Process]:
    """The process, and those of its descendants that have stayed in its process group."""
    yield leader
    for child in kernel.children(leader.pid):
        if child.group == leader.group:
            yield from group_members(child)


def _lets_go(shell: ProcessId) -> bool:
    return processes.ends_within(shell, _HANG_UP_GRACE, or_until=lambda found: not found.terminal)


def _inspect(attached: Process, cursor_line: Callable[[], str]) -> CurrentCommand | None:
    group = kernel.foreground_group(attached.pid)
    if group == UNKNOWN_GROUP:
        return None
    leader = attached if group == attached.pid else group > 0 and kernel.describe(group)
    if not leader:
        return _BUSY
    modes = read_modes(leader.terminal)
    if _is_shell(leader):
        waiting_for = kernel.waiting_for(leader.pid)
        child_reads = waiting_for == "unknown" and any(
            kernel.input_is_terminal(member.pid) for member in list(group_members(leader))[1:]
        )
        shell = Shell(leader.state == "S", waiting_for, child_reads)
        # The facts were read one after another; a job or a question may have come in between.
        if (
            is_idle(shell, modes, cursor_line)
            and kernel.foreground_group(group) == group
            and read_modes(leader.terminal) == modes
        ):
            return CurrentCommand(leader.name, idle_shell=True)
    if not modes.line_mode and not modes.unread and (inner := _wrapped_process(leader)):
        return _inspect(inner, cursor_line)
    return CurrentCommand(_holder(leader).name, idle_shell=False)


def _holder(leader: Process) -> Process:
    """The leader; or the program that it waits for, if it is a shell that made no job of that."""
    if not _is_shell(leader):
        return leader
    programs = (member for member in group_members(leader) if not _is_shell(member))
    return next((member for member in programs if kernel.input_is_terminal(member.pid)), leader)


def _is_shell(process: Process) -> bool:
    if names_a_shell(process.name):
        return True
    configured = kernel.variable(process.pid, "SHELL") or os.environ.get("SHELL", "")
    return os.path.basename(configured)[:15] == process.name[:15] != ""  # names are cut short


def _wrapped_process(leader: Process) -> Process | None:
    """The process on the inner terminal of a wrapper such as `script`."""
    for member in group_members(leader):
        if member.name not in SHELLS:  # a shell's own ptys belong to its background helpers
            for child in kernel.children(member.pid):
                if child.terminal not in (0, leader.terminal):
                    return child
    return None


def _throttled(cursor_line: Callable[[], str]) -> str:
    """Reading the screen may run a program, so a caller that finds no prompt is slowed down."""
    line = cursor_line()
    if not line.rstrip().endswith(PROMPT_ENDINGS):
        Deadline().pause(0.05)
    return line
