"""The terminal that the shell talks to: its modes, its answers to queries, and its screen.

pyte is slow to import and to draw with, so output waits in a backlog until somebody looks at the
screen or the backlog grows large.
"""

import codecs
import re
from collections import deque
from typing import TYPE_CHECKING

from muxcore.terminal import escapes

if TYPE_CHECKING:
    from muxcore.terminal.grid import Grid

PASTE_START, PASTE_END = b"\x1b[200~", b"\x1b[201~"
_APPLICATION_KEYS, _CURSOR, _BRACKETED_PASTE = 1, 25, escapes.BRACKETED_PASTE_MODE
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
_QUERIES = "|".join(map(re.escape, [*_ANSWERS, "[6n", "[18t"]))
_MODE_OR_QUERY = re.compile(rf"{escapes.MODE_SWITCH}|\x1b(?P<query>{_QUERIES})")
_UNFINISHED = re.compile(escapes.UNFINISHED)

Event = str | tuple[int, int]  # output, or a new size

SCROLLBACK = 10_000  # rows
_ENOUGH_LINES = SCROLLBACK + 1000  # the rest is for the screen itself
_ENOUGH_CHARACTERS = 2_000_000  # for very long lines, or a progress bar
_MAX_INTRICATE = 65536  # drawing more at once would keep callers waiting
# Any sequence but those that stay within their line: styles, links, erasing and the like.
_INTRICATE = re.compile(r"\x1b(?!\[[\d;:]*[mKGCD]|\[\?25[hl]|\(B|\]8;|\\)")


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
        self._screen: Grid | None = None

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
            if found["modes"]:
                named = escapes.mode_numbers(found["modes"]) & self._modes.keys()
                self._modes |= dict.fromkeys(named, found["switch"] == "h")
            elif not found["query"]:
                self._modes = dict(_DEFAULT_MODES)
            elif answer:
                self._defer(text[done : found.end()])
                done = found.end()
                answers.append(self._answer(found["query"]))
        self._defer(text[done:])
        return "".join(answers).encode()

    def resize(self, rows: int, columns: int) -> None:
        if (rows, columns) != self._size:
            self._size = (rows, columns)
            self._defer(self._size)

    def keys(self, data: bytes, paste: bool) -> bytes:
        return PASTE_START + data + PASTE_END if paste and self._modes[_BRACKETED_PASTE] else data

    def screen(self) -> "Grid":
        backlog, self._backlog = self._backlog, Backlog()
        if self._screen is None:
            from muxcore.terminal.grid import Grid  # pyte is slow to import

            self._screen = Grid(*self._first_size, SCROLLBACK)
        for event in backlog.events():
            if isinstance(event, str):
                self._screen.feed(event)
            else:
                self._screen.resize(*event)
        return self._screen

    def picture(self) -> dict[str, object]:
        """The fields of a `muxcore.screen.Screen`."""
        if self._picture is None:
            screen = self.screen()
            self._picture = {
                "styled": screen.styled_rows(),
                "cursor": (screen.cursor.y, min(screen.cursor.x, screen.columns - 1)),
                "title": screen.title,
                "application_keys": self._modes[_APPLICATION_KEYS],
                "cursor_visible": self._modes[_CURSOR],
            }
        return self._picture

    def redraw(self, overlay: bytes = b"") -> bytes:
        """What makes a real terminal look and behave like this one."""
        picture = self.screen().paint().encode()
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


class Backlog:
    """Output that is yet to be drawn on the screen.

    Drawing is slow, and most of a flood would only scroll through the screen and out of the
    scrollback. So of output that does nothing but scroll, only the end is kept.
    """

    def __init__(self) -> None:
        self._kept: list[Event] = []
        self._scrolling: deque[str] = deque()  # the output after the last intricate event
        self._kept_size = self._intricate_size = self._scrolling_size = self._scrolling_lines = 0

    @property
    def is_full(self) -> bool:
        return self._intricate_size > _MAX_INTRICATE or self._kept_size > 2 * _ENOUGH_CHARACTERS

    def events(self) -> list[Event]:
        return [*self._kept, *self._scrolling]

    def add(self, event: Event) -> None:
        if isinstance(event, str) and not ("\x1b" in event and _INTRICATE.search(event)):
            self._add_scrolling(event)
            return
        self._kept += [*self._scrolling, event]
        self._kept_size += self._scrolling_size + len(event)
        self._intricate_size += len(event)
        self._scrolling.clear()
        self._scrolling_size = self._scrolling_lines = 0

    def _add_scrolling(self, text: str) -> None:
        self._scrolling.append(text)
        self._scrolling_size += len(text)
        self._scrolling_lines += text.count("\n")
        while True:
            oldest = self._scrolling[0]
            size = self._scrolling_size - len(oldest)
            if size < _ENOUGH_CHARACTERS and self._scrolling_lines < _ENOUGH_LINES:
                return
            lines = self._scrolling_lines - oldest.count("\n")
            if size < _ENOUGH_CHARACTERS and lines < _ENOUGH_LINES:
                return
            self._scrolling.popleft()
            self._scrolling_size, self._scrolling_lines = size, lines
