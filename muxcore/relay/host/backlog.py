"""Output that is yet to be drawn on the screen.

Drawing is slow, and most of a flood would only scroll through the screen and out of the
scrollback. So of output that does nothing but scroll, only the end is kept.
"""

import re
from collections import deque

Event = str | tuple[int, int]  # output, or a new size

SCROLLBACK = 10_000  # rows
_ENOUGH_LINES = SCROLLBACK + 1000  # the rest is for the screen itself
_ENOUGH_CHARACTERS = 2_000_000  # for very long lines, or a progress bar
_MAX_INTRICATE = 65536  # drawing more at once would keep callers waiting
# Any sequence but those that stay within their line: styles, links, erasing and the like.
_INTRICATE = re.compile(r"\x1b(?!\[[\d;:]*[mKGCD]|\[\?25[hl]|\(B|\]8;|\\)")


class Backlog:
    def __init__(self) -> None:
        self._kept: list[Event] = []
        self._scrolling: deque[str] = deque()  # what has come since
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
