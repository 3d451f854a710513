"""The terminal that the shell talks to: its modes, its answers to queries, and its screen.

pyte is slow to import and to draw with, so output waits in a backlog until somebody looks at the
screen or the backlog grows large.
"""

import codecs
import re
from typing import TYPE_CHECKING

from .backlog import Backlog, Event

if TYPE_CHECKING:
    from .screen import Screen

PASTE_START, PASTE_END = b"\x1b[200~", b"\x1b[201~"
_APPLICATION_KEYS, _CURSOR, _BRACKETED_PASTE = 1, 25, 2004
# Cursor keys, wrapping, cursor, mouse, focus and paste, each with its state on a fresh terminal.
_DEFAULT_MODES = {_APPLICATION_KEYS: False, 7: True, _CURSOR: True} | dict.fromkeys(
    (1000, 1002, 1003, 1004, 1006, _BRACKETED_PASTE), False
)
_ANSWERS = {
    "[c": "\x1b[?62;22c",  # a VT220 with colour
    "[0c": "\x1b[?62;22c",
    "[>c": "\x1b[>1;10;0c",
    "[>0c": "\x1b[>1;10;0c",
    "[5n": "\x1b[0n",
}
_MODE_OR_QUERY = re.compile(r"\x1b(?:\[\?([\d;]{1,64})([hl])|(c|\[>?0?c|\[[56]n|\[18t))", re.ASCII)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]{0,256}[ -/]{0,4}|[ -/]{0,4})\Z")


def _set_modes(modes: dict[int, bool]) -> bytes:
    return "".join(f"\x1b[?{mode}{'h' if on else 'l'}" for mode, on in modes.items()).encode()


# Undoes what a program may have done to a real terminal, its keyboard protocols included. It opens
# with CAN, which ends a half-written sequence, and it leaves the cursor where it is.
RESET = b"\x18\x1b7\x1b[?1047l\x1b[r\x1b8\x1b[m\x1b(B\x1b>\x1b[<99u\x1b[>4;0m" + _set_modes(
    _DEFAULT_MODES
)


class Terminal:
    def __init__(self, rows: int, columns: int) -> None:
        self._first_size = self._size = (rows, columns)
        self._modes = dict(_DEFAULT_MODES)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = ""
        self._backlog = Backlog()
        self._picture: dict[str, object] | None = None  # until there is more output
        self._screen: Screen | None = None

    def feed(self, data: bytes, *, answer: bool) -> bytes:
        """Take the program's output. With `answer`, return the replies that it asked for."""
        text = self._unfinished + self._decoder.decode(data)
        if "\x1b" not in text:
            self._defer(text)
            return b""
        cut = found.start() if (found := _UNFINISHED.search(text)) else len(text)
        text, self._unfinished = text[:cut], text[cut:]
        answers, done = [], 0
        for found in _MODE_OR_QUERY.finditer(text):
            numbers, switch, command = found.groups()
            if numbers:
                named = {int(number or 0) for number in numbers.split(";")}
                self._modes |= dict.fromkeys(named & self._modes.keys(), switch == "h")
            elif command == "c":
                self._modes = dict(_DEFAULT_MODES)
            elif answer:
                self._defer(text[done : found.end()])
                done = found.end()
                answers.append(self._answer(command))
        self._defer(text[done:])
        return "".join(answers).encode()

    def resize(self, rows: int, columns: int) -> None:
        if (rows, columns) != self._size:
            self._size = (rows, columns)
            self._defer(self._size)

    def keys(self, data: bytes, paste: bool) -> bytes:
        return PASTE_START + data + PASTE_END if paste and self._modes[_BRACKETED_PASTE] else data

    def screen(self) -> "Screen":
        backlog, self._backlog = self._backlog, Backlog()
        if self._screen is None:
            from .screen import Screen

            self._screen = Screen(*self._first_size)
        for event in backlog.events():
            if isinstance(event, str):
                self._screen.feed(event)
            else:
                self._screen.resize(*event)
        return self._screen

    def picture(self) -> dict[str, object]:
        """The fields of a `muxcore.screen.Screen`."""
        from .paint import styled_rows

        if self._picture is None:
            screen = self.screen()
            self._picture = {
                "styled": styled_rows(screen),
                "cursor": (screen.cursor.y, min(screen.cursor.x, screen.columns - 1)),
                "title": screen.title,
                "application_keys": self._modes[_APPLICATION_KEYS],
                "cursor_visible": self._modes[_CURSOR],
            }
        return self._picture

    def redraw(self, overlay: bytes = b"") -> bytes:
        """What makes a real terminal look and behave like this one."""
        from .paint import paint

        picture = paint(self.screen()).encode()
        return RESET + picture + overlay + _set_modes(self._modes) + self._unfinished.encode()

    def _answer(self, query: str) -> str:
        if query == "[6n":
            screen = self.screen()
            return f"\x1b[{screen.cursor.y + 1};{min(screen.cursor.x + 1, screen.columns)}R"
        if query == "[18t":
            return "\x1b[8;{};{}t".format(*self._size)
        return _ANSWERS[query]

    def _defer(self, event: Event) -> None:
        if event:
            self._backlog.add(event)
            self._picture = None
        if self._backlog.is_full:
            self.screen()
