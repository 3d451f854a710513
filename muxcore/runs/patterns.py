"""Users' regular expressions, and a search that no text can hold up.

Python's `re` takes no time limit, so the search uses the `regex` library, which does.
"""

from __future__ import annotations

import re
import warnings
from collections import deque
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from regex import Pattern

_MOST_REPEATS = 100_000  # the library writes out each repeat that is required
_TIME_LIMITS = (0.005, 0.05, 0.5)  # seconds for the first, second and last try at a text
_MOST_SET_ASIDE = 1000

# An escape, a count, or text that the library would take for a fuzzy match or a POSIX class.
_SPECIAL = re.compile(r"\\N\{[^}]*+\}|\\.|\{\d*+,?\d*+\}|(\{|(?<=\[):)", re.DOTALL)
_PART = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]|\{(\d++)(?:,\d*+)?\}|.", re.DOTALL)


def compiled(pattern: str) -> Pattern[str]:
    """With the syntax of Python's `re`. Raises `ValueError`, which says what is wrong."""
    import regex  # slow to import, and most verbs have no pattern

    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            re.compile(pattern)
        if _written_out(pattern) > _MOST_REPEATS:
            raise ValueError(f"it asks for over {_MOST_REPEATS:,} repeats; use + or *")
        plain = _SPECIAL.sub(lambda found: f"\\{found[1]}" if found[1] else found[0], pattern)
        return regex.compile(plain, regex.MULTILINE | regex.VERSION0)
    except (re.error, regex.error, RecursionError, OverflowError) as error:
        raise ValueError(str(error)) from None


def _written_out(pattern: str) -> int:
    """About how long the pattern is once each count, such as {3}, is written out."""
    groups, last = [0], 0
    for part in _PART.finditer(pattern):
        if part[1]:
            groups[-1] += last * max(0, int(part[1]) - 1)
        elif part[0] == "(":
            groups.append(0)
        else:
            last = groups.pop() if part[0] == ")" and len(groups) > 1 else 1
            groups[-1] += last
    return sum(groups)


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
        self._slow_lines: set[int] = set()  # hashes, as texts overlap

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
