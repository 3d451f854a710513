"""Compiles a user's pattern with the `regex` library, whose searches can have a time limit."""

from __future__ import annotations

import re
import warnings
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from regex import Pattern

MOST_REPEATS = 100_000  # the library writes out each repeat that is required

# An escape, a count, or text that the library would take for a fuzzy match or a POSIX class.
_SPECIAL = re.compile(r"\\N\{[^}]*+\}|\\.|\{\d*+,?\d*+\}|(\{|(?<=\[):)", re.DOTALL)
_PART = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]|\{(\d++)(?:,\d*+)?\}|.", re.DOTALL)


def compiled(pattern: str, most_repeats: int = MOST_REPEATS) -> Pattern[str]:
    """With the syntax of Python's `re`. Raises `ValueError`, which says what is wrong."""
    import regex  # slow to import, and most verbs have no pattern

    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            re.compile(pattern)
        if _written_out(pattern) > most_repeats:
            raise ValueError(f"it asks for over {most_repeats:,} repeats; use + or *")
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
