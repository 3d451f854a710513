"""Types a message into a program that muxcore knows nothing about, going by its terminal alone."""

import contextlib
import re
import signal
from collections.abc import Callable, Iterator

from muxcore.context import Context
from muxcore.errors import Refused, TimedOut
from muxcore.messages.input import TYPING_FAULTS, Input, Listener, is_line_editor
from muxcore.messages.input import NotListening as NotListening
from muxcore.model.launches import LaunchRecord
from muxcore.model.messages import MessageRecord
from muxcore.screen import Screen
from muxcore.system import terminal
from muxcore.system.facts import Process
from muxcore.system.processes import kernel

# What a terminal holds. Multiplexers buffer any more, out of reach of the runner's discarding.
PIECE_BYTES = LONGEST_LINE = kernel.TERMINAL_BYTES - 32  # room for a paste's brackets

_ENTER_DELAY = 0.25  # some programs take an Enter that closely follows a paste for a newline
_REACTION = 1.0  # for a program on a busy machine to deal with input or a signal
_STARTING = 5.0  # a program younger than this may be yet to set its terminal up
_BUSY_STARTING = 20.0  # and so may one younger than this that has not come to rest
_STILL = 0.5  # a screen that stays the same for this long has been drawn

_ERASE_LINE = "\x15"
_CONTROLS = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n"}
_CONTROLS |= {0x7F: 0x2421} | dict.fromkeys(range(0x80, 0xA0), 0xFFFD)
_YES_OR_NO = re.compile(r"[\[(]y(es)?/no?(/\w+)*[\])]\W*$", re.I)


class LineTooLong(Refused):
    """The terminal would cut the message."""


class Keyboard:
    def __init__(self, context: Context, launch: LaunchRecord) -> None:
        self.input = Input(context, launch)
        self._deadline = context.deadline
        self._half_typed = self.input.folder / "half-typed"  # there if a message may be unsubmitted
        self._until_at_rest = self._deadline.regardless(_STILL)

    def type_message(self, message: MessageRecord, commit: Callable[[], None]) -> bool:
        """Whether the command read it. `commit` precedes typing; after it, nothing is raised."""
        text = as_keystrokes(message.text)
        with self._turn(message.when_ready) as listener:
            if listener.reads_lines:
                _check_lines(text)
            elif text.endswith("\\"):
                text += " "  # or an agent's editor would take the Enter for a newline
            self.input.check_pane()
            commit()
            with contextlib.suppress(*TYPING_FAULTS):
                if self._type(text, listener) and not self._was_interrupted():
                    self._half_typed.unlink()
                    return True
        return False

    def pause(self, seconds: float = 0.02) -> None:
        if self._deadline.over:
            raise TimedOut(
                f"{self.input.name} was not ready for input in time, so nothing was sent. "
                "Allow more with --timeout."
            )
        self._deadline.pause(seconds)

    @contextlib.contextmanager
    def _turn(self, full_screen: bool) -> Iterator[Listener]:
        """Hold the input lock, from a moment when the command is ready and has nothing to read."""
        while True:
            if self._is_ready(full_screen) and not self._deadline.cancelled:
                with self.input.lock() as held:
                    if held and not (listener := self.input.listener()).modes.unread:
                        yield listener
                        return
            self.pause()

    def _is_ready(self, full_screen: bool) -> bool:
        listener = self.input.listener()
        starting = self._is_starting(listener)
        if listener.modes.line_mode:
            return not full_screen and (listener.blocked_on_read or not starting)
        is_prompting = not listener.busy and is_line_editor(listener.process.terminal)
        if full_screen or (starting and not is_prompting):
            self._await_still_screen()
        return not (full_screen and _wants_no_text(self.input.screen()))

    def _is_starting(self, listener: Listener) -> bool:
        if listener.busy:
            self._until_at_rest = self._deadline.regardless(_STILL)
        at_rest = self._until_at_rest.over
        return kernel.now() - listener.process.born < (_STARTING if at_rest else _BUSY_STARTING)

    def _await_still_screen(self) -> None:
        """A program takes the terminal first, and is ready for input once it has drawn itself."""
        limit, last = self._deadline.regardless(_STARTING), None
        while not limit.over:
            screen = self.input.capture()
            if screen == last and not self.input.listener().busy:
                return
            last = screen
            self.pause(_STILL)

    def _type(self, text: str, listener: Listener) -> bool:
        device, send, is_read = listener.process.terminal, self.input.send, self.input.is_read
        paste = not listener.reads_lines  # in line mode, the brackets would be read as text
        if self._half_typed.exists():  # or this message would be joined to what is left of that one
            send(_ERASE_LINE)
        self._half_typed.touch()
        *pieces, last = _pieces(text)
        for piece in pieces:
            send(piece, paste=paste)
            if not is_read(device):
                return False
        send(last, paste=paste)
        if not listener.modes.line_mode and is_read(device):
            self._await_rest()  # the delay counts from when it has dealt with the paste
            if not (text.isprintable() and is_line_editor(device)):
                self.input.sleep(_ENTER_DELAY)
            if not self._editor_shows(text, device):
                return False
        send("\r")
        if not is_read(device):
            return False
        # A program that leaves line mode may throw away what was typed before.
        if listener.modes.line_mode and not listener.blocked_on_read:
            return terminal.read_modes(device).line_mode
        return True

    def _editor_shows(self, text: str, device: int) -> bool:
        """False if a line editor took the text for commands, as it does in vi's command mode."""
        if not text.isprintable() or not is_line_editor(device):
            return True

        def is_shown() -> bool:
            screen = self.input.screen()
            if screen is None or screen.application_keys:  # the latter is a full-screen program
                return True
            typed, shown = squeezed(text), squeezed("".join(screen.rows[: screen.cursor[0] + 1]))
            # A long line fills the screen, and its start is out of sight.
            return typed in shown or (len(shown) > 80 and typed.endswith(shown))

        return self._deadline.regardless(3 * _REACTION).until(is_shown, every=0.02)

    def _was_interrupted(self) -> bool:
        """Ctrl-C and Ctrl-Z empty the terminal too, a moment before they end or stop a program."""
        if process := self._await_rest():
            return process.state == "T"
        return self._exit_code() in (None, 128 + signal.SIGINT, 128 + signal.SIGQUIT)

    def _await_rest(self) -> Process | None:
        """The command, once it sleeps or is suspended; or None, once its end is recorded."""
        limit = self._deadline.regardless(_REACTION)
        while not limit.over and self._exit_code() is None:
            if (process := self.input.process()) and process.state in ("S", "T"):
                return process
            self.input.sleep(0.005)
        return self.input.process()

    def _exit_code(self) -> int | None:
        return self.input.folder.notes(self.input.launch.boot).exit_code


def as_keystrokes(text: str) -> str:
    """Control characters become their pictures, so that none can end the paste or send a signal."""
    return re.sub("\r\n?", "\n", text).rstrip("\n").translate(_CONTROLS)


def squeezed(text: str) -> str:
    """What is left of a text however a program wraps, trims or indents it."""
    return "".join(filter(str.isprintable, "".join(text.split())))


def _wants_no_text(screen: Screen | None) -> bool:
    """A place for text has a cursor: the terminal's, or one cell that the program draws itself."""
    if screen is None:
        return False
    if _YES_OR_NO.search("".join(screen.rows[screen.cursor[0] :][:1])):
        return True
    drawn = ("".join("x" if cell.reverse else " " for cell in row) for row in screen.cells)
    return not screen.cursor_visible and not any("x" in row.split() for row in drawn)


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
