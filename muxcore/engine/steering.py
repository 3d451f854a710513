"""Types a message into a running command, so that only that command can read it.

The runner takes the input lock before it lets the shell have the terminal back, and discards what
is unread. While the lock is held here, then, input that vanishes has been read by the command.
"""

import contextlib
import re
import sys
import termios
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from muxcore import processes
from muxcore.engine import panes, terminal
from muxcore.engine.folder import LaunchFolder
from muxcore.engine.gate import Modes
from muxcore.errors import BackendError, PaneGone, Refused, TimedOut
from muxcore.journal.launches import LaunchRecord
from muxcore.journal.messages import MessageRecord, MessageState
from muxcore.locks import file_lock
from muxcore.processes import Process, ProcessId
from muxcore.protocol import Captures

# What a terminal holds. Multiplexers buffer any more, out of reach of the runner's discarding.
_TERMINAL_BYTES = 4096 if sys.platform == "linux" else 1024
PIECE_BYTES = LONGEST_LINE = _TERMINAL_BYTES - 32  # room for a paste's brackets
_ARRIVAL = 0.03  # for bytes that a backend has accepted to reach the terminal
_ENTER_DELAY = 0.25  # some programs take an Enter that closely follows a paste for a newline
_STARTING = 5.0  # a program younger than this may be yet to set its terminal up
_STILL = 0.5
_CONTROLS = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n"}
_CONTROLS |= {0x7F: 0x2421} | dict.fromkeys(range(0x80, 0xA0), 0xFFFD)


class NotListening(Refused):
    """The command is not in the foreground of its pane. It may be later."""


class LineTooLong(Refused):
    """The terminal would cut the message."""


class Listener(NamedTuple):
    process: Process
    modes: Modes
    blocked_on_read: bool


def as_keystrokes(text: str) -> str:
    """Control characters become their pictures, so that none can end the paste or send a signal."""
    return re.sub("\r\n?", "\n", text).rstrip("\n").translate(_CONTROLS)


class Steerer:
    def __init__(self, folder: LaunchFolder, record: LaunchRecord, give_up: Callable[[], bool]):
        self._folder, self._record, self._give_up = folder, record, give_up
        self._backend, self._pane = panes.locate(record)

    def deliver(self, message: MessageRecord, commit: Callable[[], bool]) -> MessageState:
        """Raises `Refused` or `TimedOut` only if nothing was typed. `commit` precedes typing."""
        text = as_keystrokes(message.text)
        self._await_readiness(message.when_ready)
        with self._input_lock():
            listener = self._listener()
            if listener.modes.line_mode:
                _check_lines(text)
            if not self._backend.exists(self._pane):
                raise NotListening(f"the pane of launch {self._record.id} is gone.")
            if not commit():
                return "queued"
            try:
                return "delivered" if self._type(text, listener) else "unknown"
            except (NotListening, BackendError, OSError, termios.error):
                return "unknown"

    def _await_readiness(self, full_screen: bool) -> None:
        while True:
            listener = self._listener()
            starting = processes.now() - listener.process.born < _STARTING
            if listener.modes.unread:
                pass  # it has not read what came before
            elif not listener.modes.line_mode:
                if full_screen or starting:
                    self._await_still_screen()
                return
            elif not full_screen and (listener.blocked_on_read or not starting):
                return
            self._pause(0.02)

    def _await_still_screen(self) -> None:
        """A program takes the terminal first, and is ready for input once it has drawn itself."""
        limit, last = time.monotonic() + _STARTING, None
        while isinstance(self._backend, Captures) and time.monotonic() < limit:
            with contextlib.suppress(PaneGone):
                if last == (last := self._backend.capture(self._pane)):
                    return
            self._pause(_STILL)

    @contextlib.contextmanager
    def _input_lock(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            while True:
                with contextlib.suppress(TimedOut):
                    stack.enter_context(file_lock(self._folder / "input.lock", 0))
                    break
                self._pause(0.02)
            yield

    def _type(self, text: str, listener: Listener) -> bool:
        pieces = list(_pieces(text))
        for number, piece in enumerate(pieces, 1):
            self._send(piece, paste=True)
            if not self._is_read(listener) and number < len(pieces):
                return False
        if not listener.modes.line_mode:
            time.sleep(_ENTER_DELAY)
        self._send("\r", paste=False)
        if not self._is_read(listener):
            return False
        # A program that leaves line mode may throw away what was typed before.
        if listener.modes.line_mode and not listener.blocked_on_read:
            return terminal.read_modes(listener.process.terminal).line_mode
        return True

    def _send(self, keys: str, *, paste: bool) -> None:
        self._listener()
        try:
            self._backend.send_keys(self._pane, keys, paste=paste)
        finally:
            time.sleep(_ARRIVAL)

    def _is_read(self, listener: Listener) -> bool:
        while terminal.read_modes(listener.process.terminal).unread:
            if self._give_up():
                return False
            try:
                self._listener()
            except NotListening:  # it may have read the last of it and then ended
                if terminal.read_modes(listener.process.terminal).unread:
                    raise
            time.sleep(0.005)
        # Ctrl-C and Ctrl-Z empty the terminal too.
        now = processes.describe(listener.process.pid)
        exit_code = self._folder.events(self._record.boot).exit_code
        return now.state != "T" if now else exit_code not in (130, 131)

    def _listener(self) -> Listener:
        name = f"launch {self._record.id}"
        process = ProcessId.parse(self._record.process).find() if self._record.process else None
        if process is None:
            raise NotListening(f"{name} has ended, so nothing was sent. Launch it again.")
        if process.state == "T":
            raise NotListening(f"{name} is suspended, so nothing was sent. Type `fg` in its pane.")
        group = processes.foreground_group(process.pid)
        in_front = group == process.group or process.pid in (
            p.pid for p in processes.ancestors(group)
        )
        if in_front and self._folder.runner_lives():
            with contextlib.suppress(OSError, termios.error):
                members = terminal.group_members(process)
                reading = any(processes.waiting_for(p.pid) == "terminal" for p in members)
                return Listener(process, terminal.read_modes(process.terminal), reading)
        raise NotListening(
            f"{name} is not in the foreground of its pane, so nothing was sent. Look at the pane."
        )

    def _pause(self, seconds: float) -> None:
        if self._give_up():
            raise TimedOut(
                f"launch {self._record.id} was not ready for input in time, so nothing was sent. "
                "Allow more with --timeout."
            )
        time.sleep(seconds)


def _check_lines(text: str) -> None:
    if any(len(line.encode()) > LONGEST_LINE for line in text.split("\n")):
        raise LineTooLong(
            f"the program reads in line mode, which would cut a line over {LONGEST_LINE} bytes, so "
            "nothing was sent. Break the text into shorter lines, or send the name of a file."
        )


def _pieces(text: str) -> Iterator[str]:
    rest = text.encode()
    while rest:
        piece = rest[:PIECE_BYTES].decode(errors="ignore")  # drops only a cut last character
        rest = rest[len(piece.encode()) :]
        yield piece
