"""Types a message into a running command, so that only that command can read it.

The runner takes the input lock before it lets the shell have the terminal back, and discards what
is unread. While the lock is held here, then, input that vanishes has been read by the command.
"""

import contextlib
import re
import signal
import termios
from collections.abc import Callable, Iterator
from typing import NamedTuple

from muxcore.context import Context
from muxcore.errors import BackendError, PaneGone, Refused, TimedOut
from muxcore.launches import panes
from muxcore.launches.folder import LaunchFolder
from muxcore.model.launches import LaunchRecord
from muxcore.model.messages import MessageRecord
from muxcore.protocol import Captures
from muxcore.system import processes, terminal
from muxcore.system.facts import Process
from muxcore.system.gate import Modes
from muxcore.system.locks import file_lock
from muxcore.system.processes import ProcessId, kernel

# What a terminal holds. Multiplexers buffer any more, out of reach of the runner's discarding.
PIECE_BYTES = LONGEST_LINE = kernel.TERMINAL_BYTES - 32  # room for a paste's brackets

_ARRIVAL = 0.03  # for bytes that a backend has accepted to reach the terminal
_ENTER_DELAY = 0.25  # some programs take an Enter that closely follows a paste for a newline
_LAST_CHANCE = 1.0  # to read a piece after time is up, so that a message being read is not cut
_REACTION = 1.0  # for a program on a busy machine to deal with input or a signal
_STARTING = 5.0  # a program younger than this may be yet to set its terminal up
_BUSY_STARTING = 20.0  # and so may one younger than this that has not come to rest
_STILL = 0.5  # a screen that stays the same for this long has been drawn

_ERASE_LINE = "\x15"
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
    busy: bool


class Keyboard:
    def __init__(self, context: Context, record: LaunchRecord) -> None:
        self._deadline, self._record = context.deadline, record
        self._folder = LaunchFolder(context.journal.root, record.id)
        self._name = f"launch {record.id}"
        self._backend, self._pane = panes.locate(context, record)
        self._half_typed = self._folder / "half-typed"  # there if a message may be unsubmitted
        self._until_at_rest = self._deadline.regardless(_STILL)

    def type_message(self, message: MessageRecord, commit: Callable[[], None]) -> bool:
        """Whether the command read it. `commit` precedes typing; after it, nothing is raised."""
        text = as_keystrokes(message.text)
        with self._turn(message.when_ready) as listener:
            if listener.modes.line_mode:
                _check_lines(text)
            elif text.endswith("\\"):
                text += " "  # or an agent's editor would take the Enter for a newline
            if not self._backend.exists(self._pane):
                raise self._pane_gone()
            commit()
            with contextlib.suppress(NotListening, BackendError, OSError, termios.error):
                if self._type(text, listener) and not self._was_interrupted():
                    self._half_typed.unlink()
                    return True
        return False

    def pause(self, seconds: float = 0.02) -> None:
        if self._deadline.over:
            raise TimedOut(
                f"{self._name} was not ready for input in time, so nothing was sent. "
                "Allow more with --timeout."
            )
        self._deadline.pause(seconds)

    @contextlib.contextmanager
    def _turn(self, full_screen: bool) -> Iterator[Listener]:
        """Hold the input lock, from a moment when the command is ready and has nothing to read."""
        while True:
            if self._is_ready(full_screen) and not self._deadline.cancelled:
                with contextlib.ExitStack() as held:
                    if self._take_lock(held) and not (listener := self._listener()).modes.unread:
                        yield listener
                        return
            self.pause()

    def _take_lock(self, held: contextlib.ExitStack) -> bool:
        try:
            held.enter_context(file_lock(self._folder / "input.lock", deadline=0))
        except TimedOut:
            return False
        return True

    def _is_ready(self, full_screen: bool) -> bool:
        listener = self._listener()
        starting = self._is_starting(listener)
        if listener.modes.line_mode:
            return not full_screen and (listener.blocked_on_read or not starting)
        if full_screen or starting:
            self._await_still_screen()
        return True

    def _is_starting(self, listener: Listener) -> bool:
        if listener.busy:
            self._until_at_rest = self._deadline.regardless(_STILL)
        at_rest = self._until_at_rest.over
        return kernel.now() - listener.process.born < (_STARTING if at_rest else _BUSY_STARTING)

    def _await_still_screen(self) -> None:
        """A program takes the terminal first, and is ready for input once it has drawn itself."""
        limit, last = self._deadline.regardless(_STARTING), None
        while not limit.over:
            screen = self._screen()
            if screen == last and not self._listener().busy:
                return
            last = screen
            self.pause(_STILL)

    def _screen(self) -> str:
        try:
            return self._backend.capture(self._pane) if isinstance(self._backend, Captures) else ""
        except PaneGone:
            raise self._pane_gone() from None

    def _type(self, text: str, listener: Listener) -> bool:
        device = listener.process.terminal
        if self._half_typed.exists():  # or this message would be joined to what is left of that one
            self._send(_ERASE_LINE)
        self._half_typed.touch()
        *pieces, last = _pieces(text)
        for piece in pieces:
            self._send(piece, paste=True)
            if not self._is_read(device):
                return False
        self._send(last, paste=True)
        if not listener.modes.line_mode and self._is_read(device):
            self._await_rest()  # the delay counts from when it has dealt with the paste
            self._sleep(_ENTER_DELAY)
        self._send("\r")
        if not self._is_read(device):
            return False
        # A program that leaves line mode may throw away what was typed before.
        if listener.modes.line_mode and not listener.blocked_on_read:
            return terminal.read_modes(device).line_mode
        return True

    def _send(self, keys: str, *, paste: bool = False) -> None:
        self._listener()
        try:
            self._backend.send_keys(self._pane, keys, paste=paste)
        finally:
            self._sleep(_ARRIVAL)

    def _sleep(self, seconds: float) -> None:
        """Once typing has begun, the deadline does not cut it short."""
        self._deadline.regardless(seconds).pause(seconds)

    def _is_read(self, device: int) -> bool:
        """False if time runs out. Raises `NotListening` if it never will be."""
        last_chance = self._deadline.regardless(_LAST_CHANCE)
        while terminal.read_modes(device).unread:
            if self._deadline.over and last_chance.over:
                return False
            try:
                self._listener()
            except NotListening:  # it may have read the last of it and then ended
                if terminal.read_modes(device).unread:
                    raise
            self._sleep(0.005)
        return True

    def _was_interrupted(self) -> bool:
        """Ctrl-C and Ctrl-Z empty the terminal too, a moment before they end or stop a program."""
        if process := self._await_rest():
            return process.state == "T"
        return self._exit_code() in (None, 128 + signal.SIGINT, 128 + signal.SIGQUIT)

    def _await_rest(self) -> Process | None:
        """The command, once it sleeps or is suspended; or None, once its end is recorded."""
        limit = self._deadline.regardless(_REACTION)
        while not limit.over and self._exit_code() is None:
            if (process := self._process()) and process.state in ("S", "T"):
                return process
            self._sleep(0.005)
        return self._process()

    def _exit_code(self) -> int | None:
        return self._folder.notes(self._record.boot).exit_code

    def _process(self) -> Process | None:
        return ProcessId.parse(self._record.process).find() if self._record.process else None

    def _listener(self) -> Listener:
        name, process = self._name, self._process()
        if process is None:
            raise NotListening(f"{name} has ended, so nothing was sent. Launch it again.")
        if process.state == "T":
            raise NotListening(f"{name} is suspended, so nothing was sent. Type `fg` in its pane.")
        group = kernel.foreground_group(process.pid)
        in_front = group == process.group or process.pid in (
            p.pid for p in processes.ancestors(group)
        )
        if in_front and self._folder.runner_lives():
            with contextlib.suppress(OSError, termios.error):
                members = list(terminal.group_members(process))
                reading = any(kernel.waiting_for(p.pid) == "terminal" for p in members)
                busy = any(p.state != "S" for p in members)
                return Listener(process, terminal.read_modes(process.terminal), reading, busy)
        raise NotListening(
            f"{name} is not in the foreground of its pane, so nothing was sent. Look at the pane."
        )

    def _pane_gone(self) -> NotListening:
        return NotListening(
            f"the pane of {self._name} is gone, so nothing was sent. Launch it again."
        )


def as_keystrokes(text: str) -> str:
    """Control characters become their pictures, so that none can end the paste or send a signal."""
    return re.sub("\r\n?", "\n", text).rstrip("\n").translate(_CONTROLS)


def _check_lines(text: str) -> None:
    if any(len(line.encode()) > LONGEST_LINE for line in text.split("\n")):
        raise LineTooLong(
            f"the program reads in line mode, which would cut a line over {LONGEST_LINE} bytes, so "
            "nothing was sent. Break the text into shorter lines, or send the name of a file."
        )


def _pieces(text: str) -> Iterator[str]:
    """Cut inside words, since an editor may pad a paste that starts like a path, or trim it."""
    while text:
        piece = text.encode()[:PIECE_BYTES].decode(errors="ignore")  # drops a cut last character
        if piece != text and (inside_word := re.match(r".*\w(?=\w)", piece, re.DOTALL)):
            piece = inside_word[0]
        text = text[len(piece) :]
        yield piece
