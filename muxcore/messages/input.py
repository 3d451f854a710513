"""The input of a running command: who would read it now, and typing so that only they can.

The runner takes the input lock before it lets the shell have the terminal back, and discards what
is unread. While the lock is held here, then, input that vanishes has been read by the command.
"""

import contextlib
import functools
import os
import termios
from collections.abc import Iterator

from muxcore.context import Context
from muxcore.errors import BackendError, PaneGone, Refused, TimedOut
from muxcore.hints import hint
from muxcore.launches import panes, recipes
from muxcore.launches.family import process_tree
from muxcore.launches.folder import LaunchFolder
from muxcore.model.records import LaunchRecord
from muxcore.monitor import Monitor
from muxcore.protocol import Captures, ReadsScreen
from muxcore.screen import Screen
from muxcore.system import processes, tty
from muxcore.system.deadline import Deadline
from muxcore.system.facts import Process
from muxcore.system.locks import file_lock
from muxcore.system.processes import ProcessId, kernel
from muxcore.system.tty import Modes

# These pass all input on to a terminal of their own. Other programs may keep one for their tools.
_WRAPPERS = ("asciinema", "expect", "rlwrap", "script", "socat", "su", "sudo", "unbuffer")
_MOST_PROCESSES = 200  # a build may have thousands, but the terminal's reader is near the top
_ARRIVAL = 0.03  # for bytes that a backend has accepted to reach the terminal
_FITS = 500  # bytes, which any terminal takes in one write
_LAST_CHANCE = 1.0  # to read a piece after time is up, so that a message being read is not cut
_DRAINING = 1.0  # for a multiplexer to pass on all that it was holding back
_SCREENFUL = 50  # lines, where a backend cannot tell the screen from its history


class NotListening(Refused):
    """The command is not in the foreground of its pane. It may be later."""


# Once typing has begun, these mean that the outcome is unknown. They must not reach the sender.
TYPING_FAULTS = (NotListening, BackendError, OSError, termios.error)


class Listener:
    """The processes that would read what is typed now, and the modes of their terminal.

    The constructor raises `OSError` or `termios.error` if the terminal has gone.
    """

    def __init__(self, process: Process) -> None:
        self.process, self.device = process, process.terminal
        self._family = process_tree(process, _MOST_PROCESSES)
        group = kernel.foreground_group(process.pid)
        self._in_front = [p for p in self._family if p.group == group] or [process]
        self._inner = self._wrapped()
        self.busy = any(p.state != "S" for p in (*self._in_front, *self._inner))
        readers = self._inner or self._in_front
        self._waits = {kernel.waiting_for(p.pid) for p in readers if p.state == "S"}
        self.modes = tty.read_modes(self.device)
        self._inner_modes = tty.read_modes(self._inner[0].terminal) if self._inner else None

    @property
    def reads_lines(self) -> bool:
        return self.modes.line_mode or bool(self._inner_modes and self._inner_modes.line_mode)

    @property
    def hides_typing(self) -> bool:
        """Whether the program reads lines without echo, as a password prompt does."""
        return self.reads_lines and not (self._inner_modes or self.modes).echo

    @property
    def reads_one_key(self) -> bool:
        """As a script's `read -n1` does. A program with an editor of its own turns the echo off."""
        are_shells = all(tty.names_a_shell(process.name) for process in self._in_front)
        is_script = are_shells and not self.modes.line_editor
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
        """A terminal in line mode cuts long lines, also behind a wrapper or at the end of ssh."""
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
def _opened(device: int) -> Iterator[int]:
    descriptor = os.open(kernel.terminal_path(device), os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _flags(device: int) -> list[int]:
    """The terminal's input, output, control and local flags; 0 if it cannot be opened."""
    with contextlib.suppress(OSError, termios.error), _opened(device) as descriptor:
        return termios.tcgetattr(descriptor)[:4]
    return [0] * 4


def _modes_of(devices: set[int]) -> Iterator[Modes]:
    for device in devices:
        with contextlib.suppress(OSError, termios.error):  # it may have just been closed
            yield tty.read_modes(device)


def _has_socket(process: Process) -> bool:
    import psutil  # slow to import, and needed only for very long lines

    try:
        return bool(psutil.Process(process.pid).net_connections("all"))
    except psutil.Error:
        return True


class Input:
    """Types at one running launch, and reads its screen."""

    def __init__(self, context: Context, launch: LaunchRecord) -> None:
        self.context, self.deadline, self.launch = context, context.deadline, launch
        self.folder = LaunchFolder(context.journal.root, launch.id)
        self.monitor = Monitor(context, launch.id)
        self.name = f"launch {launch.id}"
        self._backend, self._pane = panes.locate(context, launch)

    def listener(self) -> Listener:
        """Raises `NotListening` unless the command would get what is typed."""
        name, process = self.name, self.process()
        if process is None:
            raise NotListening(f"{name} has ended, so nothing was sent. Launch it again.")
        if process.state == "T":
            raise NotListening(f"{name} is suspended, so nothing was sent. Type `fg` in its pane.")
        group = kernel.foreground_group(process.pid)
        in_front = group == process.group or process.pid in (
            p.pid for p in processes.ancestors(group)
        )
        if in_front and self.folder.runner_lives():
            with contextlib.suppress(OSError, termios.error):
                return Listener(process)
        raise NotListening(
            f"{name} is not in the foreground of its pane, so nothing was sent. Look at the pane."
        )

    def process(self) -> Process | None:
        return ProcessId.parse(self.launch.process).find() if self.launch.process else None

    @contextlib.contextmanager
    def lock(self, name: str = "input.lock", seconds: float = 0) -> Iterator[bool]:
        """Gives whether the lock was free within that time, and is now held."""
        with contextlib.ExitStack() as held:
            taken = False
            with contextlib.suppress(TimedOut):
                held.enter_context(file_lock(self.folder / name, self.deadline.regardless(seconds)))
                taken = True
            yield taken

    def send(self, keys: str, *, paste: bool = False, may_hurry: bool = False) -> None:
        """With `may_hurry`, no time is allowed for keys that are sure to be in the terminal."""
        self.listener()
        has_arrived = False
        try:
            self._backend.send_keys(self._pane, keys, paste=paste)
            is_short = len(keys.encode(errors="replace")) <= _FITS
            has_arrived = is_short and getattr(self._backend, "types_at_once", False)
        finally:
            if not (may_hurry and has_arrived):
                self.sleep(_ARRIVAL)

    def is_read(self, device: int, limit: Deadline | None = None) -> bool:
        """Wait until all input is read. Raises `NotListening` if nothing is left to read it."""
        limit, last_chance = limit or self.deadline, self.deadline.regardless(_LAST_CHANCE)
        while tty.read_modes(device).unread:
            if limit.over and last_chance.over:
                return False
            try:
                self.listener()
            except NotListening:  # it may have read the last of it and then ended
                if tty.read_modes(device).unread:
                    raise
            self.sleep(0.005)
        return True

    def await_rest(self, seconds: float, at_most: float) -> None:
        """Wait until none of the command's processes has been seen busy for `seconds`."""
        limit, rested = self.deadline.regardless(at_most), self.deadline.regardless(seconds)
        while not limit.over and not rested.over:
            self.sleep(0.005)
            if self.listener().busy:
                rested = self.deadline.regardless(seconds)

    def discard(self, device: int) -> None:
        """Throw away what is unread, and also what did not yet fit into the terminal."""
        with _opened(device) as descriptor:
            limit = self.deadline.regardless(_DRAINING)
            limit.until(lambda: termios.tcflush(descriptor, termios.TCIFLUSH), every=0.002)

    def sleep(self, seconds: float) -> None:
        """Sleep even past the deadline, which must not interrupt typing that has begun."""
        self.deadline.regardless(seconds).pause(seconds)

    def check_pane(self) -> None:
        if not self._backend.exists(self._pane):
            raise self._pane_gone()

    def screen(self) -> Screen | None:
        try:
            backend = self._backend
            return backend.screen(self._pane) if isinstance(backend, ReadsScreen) else None
        except PaneGone:
            raise self._pane_gone() from None

    def capture(self) -> str:
        try:
            return self._backend.capture(self._pane) if isinstance(self._backend, Captures) else ""
        except PaneGone:
            raise self._pane_gone() from None

    def view(self) -> Screen | None:
        """The screen, or the nearest thing to it that the backend has: the end of its text."""
        if (screen := self.screen()) or not isinstance(self._backend, Captures):
            return screen
        rows = self.capture().rstrip().split("\n")[-_SCREENFUL:]
        return Screen("\n".join(rows), (len(rows) - 1, len(rows[-1]) + 1))

    def _pane_gone(self) -> NotListening:
        return NotListening(
            f"the pane of {self.name} is gone, so nothing was sent. Launch it again."
        )


def input_of(context: Context, launch_id: str) -> Input:
    """Waits for the launch to start. Raises `Refused` if it is not running then."""
    launch = Monitor(context, launch_id).until_record(lambda launch: launch.state != "pending")
    if launch.state != "running":
        advice = recipes.advice(context.journal.root, launch) or f"See {hint('status', launch_id)}"
        raise Refused(
            f"launch {launch_id} is {launch.state}, so there is nothing to send to. {advice}."
        )
    return Input(context, launch)
