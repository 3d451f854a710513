"""Types a line at a shell's prompt, where someone may have left text.

Any key that erases text can be bound to something else, and on an empty line it may ring the bell.
So an empty prompt gets no such key. Text is discarded with Ctrl-C, which in most shells is a signal
and not a key, and with Ctrl-U only if it is plainly still there.
"""

import re
from collections.abc import Callable
from typing import Literal

from muxcore.errors import BackendError, PaneGone
from muxcore.protocol import Backend, Captures, EntersLines, Pane, ReadsScreen
from muxcore.system.deadline import Deadline

Contents = Literal["empty", "text", "unsure"]

_CTRL_C, _CTRL_U = "\x03", "\x15"
_DRAWING = 0.1  # seconds for a prompt to appear, once its line editor is on
_DISCARDING = 3.0

_ENDS_LIKE_A_PROMPT = re.compile(r"[$?:] *$")  # these two see each sign of a prompt as a $
_GOES_ON_AFTER_A_SIGN = re.compile(r"\$ +\S")
_GOES_ON_AFTER_A_PROMPT = re.compile(r"[$#%>\u276f] \S")


class Prompt:
    def __init__(self, backend: Backend, pane: Pane, line: str, deadline: Deadline) -> None:
        self._backend, self._pane, self._line, self._deadline = backend, pane, line, deadline

    def look(self) -> Contents:
        try:
            shown = self._cursor_line()
        except PaneGone:
            raise
        except BackendError:  # a backend that cannot show the prompt may still type at it
            return "unsure"
        return "empty" if self._line.strip() in shown else contents(shown)  # ours needs no erasing

    def discard_text(self, is_idle: Callable[[], bool]) -> Contents:
        """Returns what is left. Only before the first line: Ctrl-C could reach its runner."""
        found = self._look_until(lambda found: found == "empty", _DRAWING)
        if found == "empty" or not is_idle():
            return found
        self._backend.send_keys(self._pane, _CTRL_C)
        self._deadline.pause(_DRAWING)
        self._deadline.until(is_idle, every=0.005)
        return self._look_until(lambda found: found != "text", _DISCARDING)

    def submit(self, found: Contents) -> None:
        if found == "text":
            self._backend.send_keys(self._pane, _CTRL_U)
        # A paste is text even in vi's command mode.
        if isinstance(self._backend, EntersLines):
            self._backend.enter_line(self._pane, self._line)
        else:
            self._backend.send_keys(self._pane, self._line, paste=True)
            self._backend.send_keys(self._pane, "\r")

    def _look_until(self, will_do: Callable[[Contents], bool], seconds: float) -> Contents:
        limit = self._deadline.within(seconds)
        while not will_do(found := self.look()) and not limit.over:
            limit.pause(0.03)
        return found

    def _cursor_line(self) -> str:
        """The row with the cursor, less a prompt at its right; "" if the backend cannot show it."""
        if isinstance(self._backend, ReadsScreen):
            screen = self._backend.screen(self._pane)
            row, column = screen.cursor
            text = screen.rows[row] if row < len(screen.rows) else ""
            return text[:column] + text[column:].partition("  ")[0]
        if isinstance(self._backend, Captures):
            last_row = self._backend.capture(self._pane).rstrip().rpartition("\n")[2]
            return last_row.partition(" " * 4)[0]
        return ""


def contents(line: str) -> Contents:
    """Does the line hold more than a prompt?"""
    signs = "".join("$" if _is_sign(character) else character for character in line)
    if _ENDS_LIKE_A_PROMPT.search(signs):
        return "unsure" if _GOES_ON_AFTER_A_SIGN.search(signs) else "empty"
    return "text" if _GOES_ON_AFTER_A_PROMPT.search(line) else "unsure"


def _is_sign(character: str) -> bool:
    """The usual four, a lambda, arrows and symbols. A pattern for so many is slow to compile."""
    return character in "$#%>\u00bb\u03bb" or "\u2190" <= character <= "\U0001faff"
