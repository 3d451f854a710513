"""Looks at a pane's terminal from outside, to tell an idle shell from everything else."""

import fcntl
import os
import select
import signal
import sys
import termios
import time
from collections.abc import Callable, Iterator

from muxcore import processes
from muxcore.engine import gate
from muxcore.errors import PaneGone
from muxcore.processes import Process, ProcessId
from muxcore.protocol import CurrentCommand

_BUSY = CurrentCommand("", idle_shell=False)
_HANG_UP_GRACE = 3.0  # seconds, for a shell to save its history and log out
_no_prompt_at: dict[ProcessId, float] = {}


def inspect_terminal(shell: ProcessId, cursor_line: Callable[[], str]) -> CurrentCommand:
    """A whole `current_command`, given the first process of the pane.

    `cursor_line` gives the text before the cursor, or the last line that is not blank, or raises
    PaneGone. It is called for a shell with no line editor, at most 20 times a second, and for one
    with no terminal.
    """
    process = shell.find()
    if process is None:
        raise PaneGone("the pane's shell has exited")
    if not process.terminal:
        cursor_line()  # only the multiplexer knows whether the pane is opening or has closed
        return _BUSY
    try:
        return _inspect(process, lambda: _throttled(shell, cursor_line))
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
    attached = {p.pid: p for p in processes.everyone() if p.terminal == device}
    roots = [p for p in attached.values() if p.parent not in attached]
    roots = [p for p in roots if processes.sees_same_file(p.pid, tty)]  # containers reuse numbers
    return ProcessId.of(min(roots, key=lambda p: (p.born, p.pid)).pid) if roots else None


def read_modes(device: int) -> gate.Modes:
    descriptor = os.open(_device_path(device), os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
    try:
        *_, flags, _, _, keys = termios.tcgetattr(descriptor)
        poller = select.poll()
        poller.register(descriptor)
        poller.poll(0)  # Linux then takes in what it was still holding, which FIONREAD would miss
        unread = int.from_bytes(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)), sys.byteorder)
    finally:
        os.close(descriptor)
    literal_next = bool(flags & termios.IEXTEN) and keys[termios.VLNEXT] not in (b"\0", b"\xff")
    return gate.Modes(
        bool(flags & termios.ICANON), bool(flags & termios.ECHO), literal_next, unread
    )


def group_members(leader: Process) -> Iterator[Process]:
    """The process, and those of its descendants that have stayed in its process group."""
    yield leader
    for child in processes.children(leader.pid):
        if child.group == leader.group:
            yield from group_members(child)


def _lets_go(shell: ProcessId) -> bool:
    return processes.ends_within(shell, _HANG_UP_GRACE, or_until=lambda found: not found.terminal)


def _inspect(attached: Process, cursor_line: Callable[[], str]) -> CurrentCommand:
    group = processes.foreground_group(attached.pid)
    leader = attached if group == attached.pid else group > 0 and processes.describe(group)
    if not leader:
        return _BUSY
    modes = read_modes(leader.terminal)
    if _is_shell(leader):
        waiting_for = processes.waiting_for(leader.pid)
        child_reads = waiting_for == "unknown" and any(
            processes.input_is_terminal(member.pid) for member in list(group_members(leader))[1:]
        )
        shell = gate.Shell(leader.state == "S", waiting_for, child_reads)
        # The facts were read one after another; a job or a question may have come in between.
        if (
            gate.is_idle(shell, modes, cursor_line)
            and processes.foreground_group(group) == group
            and read_modes(leader.terminal) == modes
        ):
            return CurrentCommand(leader.name, idle_shell=True)
    if not modes.line_mode and not modes.unread and (inner := _wrapped_process(leader)):
        return _inspect(inner, cursor_line)
    return CurrentCommand(leader.name, idle_shell=False)


def _is_shell(process: Process) -> bool:
    name = process.name.lstrip("-.").partition("-")[0]  # login shells, zsh-5.9, .fish-wrapped
    if name in gate.SHELLS:
        return True
    configured = os.path.basename(processes.variable(process.pid, "SHELL") or "")
    return configured[:15] == process.name[:15]  # the kernel cuts names short


def _wrapped_process(leader: Process) -> Process | None:
    """The process on the inner terminal of a wrapper such as `script`."""
    for member in group_members(leader):
        if member.name not in gate.SHELLS:  # a shell's own ptys belong to its background helpers
            for child in processes.children(member.pid):
                if child.terminal not in (0, leader.terminal):
                    return child
    return None


def _device_path(device: int) -> str:
    if sys.platform == "linux":
        return f"/dev/pts/{os.minor(device)}" if device else ""
    return f"/dev/ttys{os.minor(device):03}" if device else ""


def _throttled(shell: ProcessId, cursor_line: Callable[[], str]) -> str:
    """Skip the screen if it showed no prompt a moment ago. A prompt is never remembered."""
    now = time.monotonic()
    if now - _no_prompt_at.get(shell, 0.0) < 0.05:
        return ""
    line = cursor_line()
    if len(_no_prompt_at) > 256:
        _no_prompt_at.clear()
    if not line.rstrip().endswith(gate.PROMPT_ENDINGS):
        _no_prompt_at[shell] = now
    return line
