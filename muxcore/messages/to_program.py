"""Types a message into a program that muxcore knows nothing about.

It goes by the program's terminal and screen. Text is typed only where something is reading it and
no dialog shows. Where the program does its own echoing, Enter waits until the text has appeared.
"""

import contextlib
import re
import signal
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from muxcore import logs
from muxcore.errors import Refused, TimedOut
from muxcore.hints import hint
from muxcore.messages.input import TYPING_FAULTS, Input, Listener
from muxcore.model import carets, dialogs
from muxcore.model.dialogs import Dialog
from muxcore.model.records import MessageRecord
from muxcore.monitor import QUICK, USUAL
from muxcore.screen import Screen
from muxcore.system import tty
from muxcore.system.facts import Process
from muxcore.system.processes import kernel

# What a terminal holds. Multiplexers buffer any more, out of reach of the runner's discarding.
PIECE_BYTES = LONGEST_LINE = kernel.TERMINAL_BYTES - 32  # room for a paste's brackets

_ENTER_DELAY = 0.25  # some programs take an Enter that closely follows a paste for a newline
_REACTION = 1.0  # for a program on a busy machine to deal with input or a signal
_DRAWING = 10.0  # for a program to show a text that it has read
_STARTING = 5.0  # a program younger than this may be yet to set its terminal up
_BUSY_STARTING = 20.0  # the same, for a program that has not come to rest
_STILL = 0.5  # a screen that stays the same for this long has been drawn
_FEW_LINES = 50  # up to this many lines are typed one by one, with a look before each

_ERASE_LINE, _ERASE_BREAK = "\x15", "\x7f"
_CONTROLS = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n"}
_CONTROLS |= {0x7F: 0x2421} | dict.fromkeys(range(0x80, 0xA0), 0xFFFD)


class UnfitText(Refused):
    """The terminal would cut the message, or the program would split it."""


class Opening(NamedTuple):
    """A chance to type a text safely, with the program's state at that moment."""

    listener: Listener
    screen: Screen | None  # None if the message is forced, or the backend cannot show it
    is_bracketed: bool  # the program has asked to be told what is pasted
    question: Dialog | None = None  # the text is one of its answers


class Keyboard:
    """Types one message into a program."""

    def __init__(self, to: Input, patience: float | None = None) -> None:
        """`patience` limits the wait for an opening, and not the typing."""
        self.input, self._deadline = to, to.deadline
        self._waiting = to.monitor.within(patience)
        self._last_text = self.input.folder / "last-text"
        self._half_typed = self.input.folder / "half-typed"  # exists until the text's Enter
        self._until_at_rest = self._deadline.regardless(_STILL)
        self._obstacle = "it was not ready for input"
        self.typed_secret = False  # the program hid what it was sent, as it does a password

    def type_message(
        self, message: MessageRecord, meanwhile: Callable[[], None], commit: Callable[[], None]
    ) -> bool:
        """Whether the command read it. `commit` precedes typing; after it, nothing is raised."""
        text = as_keystrokes(message.text)
        with self._turn(message, text, meanwhile) as opening:
            _check_lines(text, opening)
            if text.endswith("\\") and not opening.listener.reads_lines:
                text += " "  # or an agent's editor would take the Enter for a newline
            self.input.check_pane()
            commit()
            with contextlib.suppress(*TYPING_FAULTS):
                if self._type(message, text, opening) and not self._was_interrupted():
                    self._half_typed.unlink()
                    return True
        return False

    def pause(self, every: float = QUICK) -> None:
        """Wait before the next try. Raises `TimedOut`, with the obstacle, if time is up."""
        if self._waiting.limit.over:
            ref = self.input.launch.id
            raise TimedOut(
                f"nothing was sent to {self.input.name}, as {self._obstacle}. Allow more time with "
                f"--timeout, or answer with {hint('keys', ref, 'KEY...')}; `send --force` types "
                "regardless."
            )
        self._waiting.pause(every)

    # Finding an opening for text

    @contextlib.contextmanager
    def _turn(
        self, message: MessageRecord, text: str, meanwhile: Callable[[], None]
    ) -> Iterator[Opening]:
        """Hold the input lock, from a moment when the command has an opening for the text."""
        while True:
            meanwhile()
            if self._has_settled(message) and not self._deadline.cancelled:
                with self.input.lock() as held:
                    if held and not self.input.listener().modes.unread:
                        self._erase_leftover()
                        if opening := self._opening(message, text):
                            yield opening
                            return
            self.pause(USUAL)

    def _has_settled(self, message: MessageRecord) -> bool:
        listener = self.input.listener()
        starting = self._is_starting(listener)
        if listener.reads_lines:
            if message.when_ready and listener.modes.line_mode:
                self._obstacle = "it has not taken the terminal, which --when-ready waits for"
                return False
            self._obstacle = "it is not reading its input"
            return listener.blocked_on_read or (
                not starting and (message.force or listener.may_be_reading)
            )
        is_prompting = listener.is_line_editor and not listener.busy
        if not is_prompting and (starting or not message.force):
            self._await_still_screen()
        return True

    def _is_starting(self, listener: Listener) -> bool:
        if listener.busy:
            self._until_at_rest = self._deadline.regardless(_STILL)
        at_rest = self._until_at_rest.over
        return kernel.now() - listener.process.born < (_STARTING if at_rest else _BUSY_STARTING)

    def _await_still_screen(self) -> None:
        """A program takes the terminal first, and is ready for input once it has drawn itself."""
        # A program that never rests, such as a clock, is taken as it is when time is up.
        monitor, last = self._waiting.within(min(_STARTING, self._waiting.limit.left / 2)), None
        while not monitor.limit.over:
            is_still = self._has_printed_nothing_new() or last == (last := self.input.view())
            if is_still and not self.input.listener().busy:
                return
            monitor.limit.pause(_STILL)  # in full: the screen must stay the same for this long

    def _has_printed_nothing_new(self) -> bool:
        with contextlib.suppress(OSError):
            log = (self.input.folder / "log").stat()
            return log.st_size > 0 and time.time() - log.st_mtime > _STILL
        return False

    def _opening(self, message: MessageRecord, text: str) -> Opening | None:
        """None, with the obstacle noted, if the text could do more there than be read."""
        listener = self.input.listener()
        is_bracketed = not listener.reads_lines and logs.asked_for_brackets(
            self.input.folder / "log"
        )
        opening = Opening(listener, None if message.force else self.input.view(), is_bracketed)
        if message.force:
            return opening
        if listener.reads_lines and not listener.may_be_reading:
            self._obstacle = "it is not reading its input"
            return None
        if opening.screen is None:
            self._obstacle = "it reads keys, and its backend cannot show what they would do"
            return opening if listener.reads_lines else None
        dialog = dialogs.question_on(opening.screen, self._typed_last())
        if listener.reads_one_key and not (dialog or dialogs.asks_for_secret(opening.screen)):
            prompt = carets.caret_of(opening.screen).before.strip()
            dialog = Dialog("a question that reads one key", prompt, [text.lower()[:1]])
        if dialog and dialog.takes(
            text, reads_lines=listener.reads_lines or listener.is_line_editor
        ):
            return opening._replace(question=dialog)
        if not (dialog or listener.reads_lines):
            dialog = dialogs.menu_on(opening.screen, is_bracketed=is_bracketed)
        self._obstacle = f"it shows {dialog}" if dialog else self._obstacle
        return None if dialog else opening

    def _typed_last(self) -> str:
        with contextlib.suppress(OSError):
            return self._last_text.read_text(encoding="utf-8", errors="replace")
        return ""

    def _erase_leftover(self) -> None:
        """Erase what an earlier message left unsubmitted, or the next would be joined to it."""
        if not self._half_typed.exists():
            return
        listener, text, screen = self.input.listener(), self._typed_last(), self.input.view()
        if listener.modes.line_mode:  # the terminal holds it, and no program gets this key
            self.input.send(_ERASE_LINE)
        elif screen and not (dialogs.menu_under_caret(screen) or dialogs.question_on(screen, text)):
            for _ in range(2 * len(screen.rows) + 2 * text.count("\n")):
                if not (screen and carets.ends_with_part_of(screen, text)):
                    break
                is_row_empty = not carets.caret_of(screen).has_words
                self.input.send(_ERASE_BREAK if is_row_empty else _ERASE_LINE)
                if not (screen := self._changed_from(screen, _REACTION)):
                    break
        self._half_typed.unlink()

    def _changed_from(self, screen: Screen, seconds: float) -> Screen | None:
        monitor = self.input.monitor.regardless(seconds)
        return monitor.until(lambda: now if (now := self.input.view()) != screen else None, QUICK)

    # Typing

    def _type(self, message: MessageRecord, text: str, opening: Opening) -> bool:
        """Each line that is not pasted is an input of its own, and may bring up a dialog."""
        first, *others = [text] if opening.is_bracketed or message.force else text.split("\n")
        self._half_typed.touch(mode=0o600)
        if not self._enter(first, opening):
            return False
        for line in others if len(others) < _FEW_LINES else ["\n".join(others)]:
            next_opening = self._next_opening(message, line)
            if not (next_opening and self._enter(line, next_opening)):
                return False
        return True

    def _next_opening(self, message: MessageRecord, line: str) -> Opening | None:
        def at_rest() -> Opening | None:
            return None if self.input.listener().busy else self._opening(message, line)

        monitor = self.input.monitor
        if monitor.limit.left <= 3 * _REACTION:  # the deadline must not cut a message in two
            monitor = monitor.regardless(3 * _REACTION)
        return monitor.until(at_rest, QUICK)

    def _enter(self, text: str, opening: Opening) -> bool:
        """Type the text, and Enter. False unless the program read both."""
        listener, screen = opening.listener, opening.screen
        is_secret = listener.hides_typing or bool(screen and dialogs.asks_for_secret(screen))
        self.typed_secret |= is_secret
        self._last_text.touch(mode=0o600)
        self._last_text.write_text("" if is_secret else text, encoding="utf-8")
        if listener.modes.line_mode:
            return self._enter_in_line_mode(text, listener)
        if screen is None or is_secret or not text.strip():
            if not self._paste_and_wait(text, listener):
                return False
        elif opening.question and not (listener.reads_lines or listener.is_line_editor):
            if not self._paste_and_wait(text, listener):
                return False
            if not self._still_asks(screen, text, listener):
                return True  # the key was the whole answer, and Enter would answer what comes next
        elif not self._paste_in_sight(text, opening):
            return False
        self.input.send("\r")
        return self.input.is_read(listener.device)

    def _enter_in_line_mode(self, text: str, listener: Listener) -> bool:
        """What is not read at once is taken back, or it would answer whatever is asked next."""
        *pieces, last = [*_pieces(text)] or [""]
        limit = self._deadline.regardless(_REACTION * (3 if listener.blocked_on_read else 1))
        for piece in (*pieces, f"{last}\r"):
            self.input.send(piece)
            if not self.input.is_read(listener.device, self._deadline if "\n" in text else limit):
                self.input.discard(listener.device)
                return False
        # A program that leaves line mode may throw away what was typed before.
        return listener.blocked_on_read or tty.read_modes(listener.device).line_mode

    def _paste_in_sight(self, text: str, opening: Opening) -> bool:
        """False if the program took the text for commands, or something else has opened."""
        listener = opening.listener
        head = ""
        if not (opening.is_bracketed or listener.is_line_editor):
            # Try the first key alone, in case the screen is a menu of an unknown kind.
            head = text[: len(text) - len(text.lstrip()) + 1]
            if not (self._paste(head, listener) and self._appears(head, opening, 3 * _REACTION)):
                return False
        if not self._paste(text[len(head) :], listener):
            return False
        self._await_reaction(text, listener)
        return self._appears(text, opening, _DRAWING)

    def _paste_and_wait(self, text: str, listener: Listener) -> bool:
        """False unless the program read the text."""
        if is_read := self._paste(text, listener):
            self._await_reaction(text, listener)
        return is_read

    def _paste(self, text: str, listener: Listener) -> bool:
        for piece in _pieces(text):
            # In line mode, the brackets would be read as text.
            self.input.send(piece, paste=not listener.reads_lines)
            if not self.input.is_read(listener.device):
                return False
        return True

    def _await_reaction(self, text: str, listener: Listener) -> None:
        self._await_rest()  # the delay counts from when it has dealt with the paste
        if not (listener.reads_lines or (text.isprintable() and listener.is_line_editor)):
            self.input.sleep(_ENTER_DELAY)

    def _appears(self, text: str, opening: Opening, seconds: float) -> bool:
        may_take_commands = opening.listener.is_line_editor and not opening.is_bracketed

        def is_shown() -> bool:
            now = self.input.view()
            if now is None or now == opening.screen or dialogs.menu_under_caret(now):
                return False
            return (carets.ends_with_all_of if may_take_commands else carets.ends_with)(now, text)

        return self.input.monitor.regardless(seconds).until(is_shown, QUICK)

    def _still_asks(self, before: Screen, answer: str, listener: Listener) -> bool:
        """Does a question that reads keys show the answer after it, and wait for Enter?"""
        if self.input.process() is None or self._exit_code() is not None:
            return False
        now, after = self.input.view(), self.input.listener()
        if now is None or after.modes != listener.modes or after.modes.echo:
            return False
        asked, shown = carets.caret_of(before), carets.caret_of(now)
        return shown.row == asked.row and carets.bare(shown.before) == carets.bare(
            asked.before + answer
        )

    def _was_interrupted(self) -> bool:
        """Did Ctrl-C or Ctrl-Z empty the terminal, so that the text only seemed to be read?"""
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


def _check_lines(text: str, opening: Opening) -> None:
    is_long = any(len(line.encode()) > LONGEST_LINE for line in text.split("\n"))
    if is_long and opening.listener.may_cut_long_lines(is_bracketed=opening.is_bracketed):
        raise UnfitText(
            "the program, or one behind it, may read in line mode, which would cut a line over "
            f"{LONGEST_LINE} bytes, so nothing was sent. Break the text into shorter lines, or "
            "send the name of a file."
        )


def _pieces(text: str) -> Iterator[str]:
    """Cut inside words, since an editor may pad a paste that starts like a path, or trim it."""
    while text:
        piece = text.encode()[:PIECE_BYTES].decode(errors="ignore")  # drops a cut last character
        if piece != text and (inside_word := re.match(r".*\w(?=\w)", piece, re.DOTALL)):
            piece = inside_word[0]
        text = text[len(piece) :]
        yield piece
