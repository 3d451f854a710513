"""Searches a launch's output for a user's pattern, in a way that no text can hold up."""

from __future__ import annotations

import re
from collections import deque
from dataclasses import dataclass
from typing import TYPE_CHECKING

from muxcore import logs
from muxcore.context import Context
from muxcore.errors import BackendError, BadInput, PaneGone
from muxcore.launches import panes
from muxcore.launches.folder import LaunchFolder
from muxcore.model.patterns import compiled
from muxcore.model.records import LaunchRecord

if TYPE_CHECKING:
    from regex import Pattern

_TIME_LIMITS = (0.005, 0.05, 0.5)  # seconds for the first, second and last try at a text
_MOST_SET_ASIDE = 1000
_OVERLAP = 8192  # characters of earlier output that a match may reach back into
_TURN = 0.5  # seconds of searching, after which the caller gets to see to other things
_SHORTEST_TURN = 0.05  # so that a wait with a timeout of 0 still searches


class Matcher:
    """Searches texts in short turns.

    A text that takes too long is searched a line at a time. What is slow is set aside for a longer
    try, which comes after all the quick work. So a slow line hides no match on another line.
    """

    def __init__(self, pattern: Pattern[str]) -> None:
        self.found = False
        self.gave_up = False  # on some text, which may hold a match
        self._pattern = pattern
        self._new: list[str] = []
        self._lines: list[str] = []
        self._set_aside: deque[tuple[str, int]] = deque()  # each with the number of its next try
        self._slow_lines: set[int] = set()  # their hashes; a line can be in several texts

    @property
    def has_quick_work(self) -> bool:
        return bool(self._new or self._lines)

    @property
    def has_work(self) -> bool:
        return self.has_quick_work or bool(self._set_aside)

    def add(self, text: str) -> None:
        self._new.append(text)

    def work(self) -> None:
        """One try at one text."""
        if self._lines:
            line = self._lines.pop()
            if hash(line) not in self._slow_lines and not self._try(line, 0):
                self._slow_lines.add(hash(line))
        elif self._new:
            if not self._try(text := self._new.pop(), 1):
                self._lines = re.findall(r".*\n|.+", text)
        elif self._set_aside:
            self._try(*self._set_aside.popleft())

    def _try(self, text: str, number: int) -> bool:
        """False if the time ran out."""
        try:
            match = self._pattern.search(text, timeout=_TIME_LIMITS[number], concurrent=True)
        except (TimeoutError, MemoryError):
            if number + 1 < len(_TIME_LIMITS) and len(self._set_aside) < _MOST_SET_ASIDE:
                self._set_aside.append((text, number + 1))
            else:
                self.gave_up = True
            return False
        self.found |= bool(match)
        return True


@dataclass
class _Reading:
    """How far the search of one launch's output has got."""

    matcher: Matcher
    cursor: logs.Cursor | None = None
    earlier: str = ""  # the end of the text before the cursor
    unsettled: str = ""  # the text that may yet change, as it was last searched
    has_more: bool = True
    is_whole: bool = False  # the command has ended, and all its output has been read

    @property
    def is_behind(self) -> bool:
        return not self.matcher.found and (self.has_more or self.matcher.has_work)


class OutputSearch:
    """Looks for a pattern in all that a launch has printed, reading each part of its log once."""

    def __init__(self, context: Context, pattern: str) -> None:
        try:
            self._compiled = compiled(pattern)
        except ValueError as error:
            raise BadInput(f"bad pattern {pattern[:80]!r}: {error}. Correct it.") from None
        self._context, self.pattern = context, pattern
        self._readings: dict[str, _Reading] = {}

    def finds_it(self, launch: LaunchRecord) -> bool:
        """Searches for a short turn. The next call goes on from there."""
        if launch.state in ("pending", "failed"):
            return False
        reading = self._readings.setdefault(launch.id, _Reading(Matcher(self._compiled)))
        deadline, matcher = self._context.deadline, reading.matcher
        turn = deadline.regardless(max(_SHORTEST_TURN, min(_TURN, deadline.left)))
        reading.has_more = not reading.is_whole
        while reading.is_behind:
            if reading.has_more and not matcher.has_quick_work:
                self._read(launch, reading)
            matcher.work()
            if turn.over:
                break
        return matcher.found

    def is_behind(self, launch: LaunchRecord) -> bool:
        """Whether some of the launch's output is still to be searched."""
        return launch.id in self._readings and self._readings[launch.id].is_behind

    def gave_up(self) -> bool:
        return any(reading.matcher.gave_up for reading in self._readings.values())

    def _read(self, launch: LaunchRecord, reading: _Reading) -> None:
        log, ended = LaunchFolder(self._context.journal.root, launch.id) / "log", not launch.is_live
        if not logs.is_recorded(log):
            self._reach_end(reading, self._screen(launch), ended)
            return
        deadline = self._context.deadline
        page = logs.read_page(log, reading.cursor, ended=ended, follow=True, deadline=deadline)
        has_caught_up = page.at_end or page.cursor == reading.cursor
        reading.cursor = page.cursor
        if page.text:
            reading.matcher.add(text := reading.earlier + page.text)
            start = text.rfind("\n", 0, -_OVERLAP) + 1  # of a line, or `^` would match in mid-line
            reading.earlier, reading.unsettled = text[start:], ""
        may_lack_its_end = ended and deadline.over and not page.complete
        if has_caught_up and not may_lack_its_end:
            # A follower is not given lines that may yet change, such as a prompt's.
            rest = "" if ended else logs.read_page(log, page.cursor, ended=False).text
            self._reach_end(reading, rest, ended)

    def _reach_end(self, reading: _Reading, unsettled: str, ended: bool) -> None:
        if unsettled and unsettled != reading.unsettled:
            reading.matcher.add(reading.earlier + unsettled)
        reading.unsettled, reading.has_more, reading.is_whole = unsettled, False, ended

    def _screen(self, launch: LaunchRecord) -> str:
        deadline = self._context.deadline
        try:
            with deadline.for_plugins():
                return panes.screen_output(self._context, launch)
        except BackendError as error:
            if isinstance(error, PaneGone) or deadline.over:
                return ""
            raise
