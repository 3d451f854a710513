"""Who would read what is typed at a command now, and how they have set their terminal up."""

import contextlib
import functools
import os
import termios
from collections.abc import Iterator

from muxcore.system import terminal
from muxcore.system.facts import Process
from muxcore.system.gate import Modes, names_a_shell
from muxcore.system.processes import kernel

# These pass all input on to a terminal of their own. Other programs may keep one for their tools.
_WRAPPERS = ("asciinema", "expect", "rlwrap", "script", "socat", "su", "sudo", "unbuffer")
_MOST_PROCESSES = 200  # of a large build, say; whoever reads the terminal is near the top


class Listener:
    """Making one raises `OSError` or `termios.error` if the terminal has gone."""

    def __init__(self, process: Process) -> None:
        self.process, self.device = process, process.terminal
        self._family = _family(process)
        group = kernel.foreground_group(process.pid)
        self._in_front = [p for p in self._family if p.group == group] or [process]
        self._inner = self._wrapped()
        self.busy = any(p.state != "S" for p in (*self._in_front, *self._inner))
        readers = self._inner or self._in_front
        self._waits = {kernel.waiting_for(p.pid) for p in readers if p.state == "S"}
        self.modes = terminal.read_modes(self.device)
        self._inner_modes = terminal.read_modes(self._inner[0].terminal) if self._inner else None

    @property
    def reads_lines(self) -> bool:
        return self.modes.line_mode or bool(self._inner_modes and self._inner_modes.line_mode)

    @property
    def hides_typing(self) -> bool:
        """As a password prompt does."""
        return self.reads_lines and not (self._inner_modes or self.modes).echo

    @property
    def reads_one_key(self) -> bool:
        """As a script's `read -n1` does. A program with an editor of its own turns the echo off."""
        is_script = (
            all(names_a_shell(p.name) for p in self._in_front) and not self.modes.line_editor
        )
        return not self.reads_lines and (self.modes.echo or is_script)

    @property
    def blocked_on_read(self) -> bool:
        return "terminal" in self._waits

    @property
    def may_be_reading(self) -> bool:
        """It waits for one of several files, or the system does not say what it waits for."""
        return bool(self._waits - {"other"})

    @functools.cached_property
    def is_line_editor(self) -> bool:
        """Is the terminal as readline sets it: neither raw, nor merely out of line mode?"""
        input_flags, _, _, local_flags = _flags(self.device)
        keeps_signals = local_flags & termios.ISIG and not input_flags & termios.ICRNL
        return bool(keeps_signals) and self.modes.line_editor

    def may_cut_long_lines(self, *, is_bracketed: bool) -> bool:
        """A terminal in line mode cuts them, and that may be one behind a wrapper, or ssh's."""
        devices = {p.terminal for p in self._family} - {0}
        if any(modes.line_mode for modes in _modes_of(devices)):
            return True
        # A program that passes bytes on leaves the output alone, and has somewhere to pass them.
        is_transparent = any(not _flags(device)[1] & termios.OPOST for device in devices)
        return is_transparent and not is_bracketed and any(map(_has_socket, self._family))

    def _wrapped(self) -> list[Process]:
        """The processes in the foreground of the innermost terminal that wrappers have made."""
        found: list[Process] = []
        while wrappers := {p.pid: p for p in found or self._in_front if p.name in _WRAPPERS}:
            inner = (p for p in self._family if p.parent in wrappers)
            child = next(
                (p for p in inner if p.terminal not in (0, wrappers[p.parent].terminal)), None
            )
            if child is None:
                break
            group = kernel.foreground_group(child.pid)
            found = [p for p in self._family if p.group == group] or [child]
        return found


@contextlib.contextmanager
def opened(device: int) -> Iterator[int]:
    descriptor = os.open(kernel.terminal_path(device), os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _family(first: Process) -> list[Process]:
    family = [first]
    for process in family:
        if len(family) < _MOST_PROCESSES:
            family += kernel.children(process.pid)
    return family


def _flags(device: int) -> list[int]:
    """Those for input, output, control and the local modes. All clear if it cannot be opened."""
    with contextlib.suppress(OSError, termios.error), opened(device) as descriptor:
        return termios.tcgetattr(descriptor)[:4]
    return [0] * 4


def _modes_of(devices: set[int]) -> Iterator[Modes]:
    for device in devices:
        with contextlib.suppress(OSError, termios.error):  # it may have just been closed
            yield terminal.read_modes(device)


def _has_socket(process: Process) -> bool:
    import psutil

    try:
        return bool(psutil.Process(process.pid).net_connections("all"))
    except psutil.Error:
        return True
