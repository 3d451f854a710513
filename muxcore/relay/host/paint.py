"""Turns a screen back into text and escape sequences.

A relay that was started before an upgrade imports this file late, so `paint` keeps its signature.
"""

import itertools
from collections.abc import Mapping

from pyte.screens import Char

from .screen import Screen
from .styles import sequence


def paint(screen: Screen) -> str:
    """What draws the screen on a real terminal."""
    parts = []
    if screen.covered is not None:
        parts += [_page(screen.covered, screen), "\x1b[?1049h"]
    parts.append(_page(screen.buffer, screen))
    if screen.margins:
        parts.append(f"\x1b[{screen.margins.top + 1};{screen.margins.bottom + 1}r")
    cursor = screen.cursor
    parts.append(f"\x1b[{cursor.y + 1};{cursor.x + 1}H{sequence(cursor.attrs)}")
    return "".join(parts)


def styled_rows(screen: Screen) -> str:
    return "\n".join(_row(screen.buffer[y], screen.columns) for y in range(screen.lines))


def _page(rows: Mapping[int, Mapping[int, Char]], screen: Screen) -> str:
    shown = sorted(y for y in rows if y < screen.lines and rows[y])
    drawn = (f"\x1b[{y + 1}H{_row(rows[y], screen.columns)}" for y in shown)
    return "\x1b[m\x1b[H\x1b[2J" + "".join(drawn)


def _row(row: Mapping[int, Char], columns: int) -> str:
    cells = (row[x] for x in range(min(max(row, default=-1) + 1, columns)))
    runs = itertools.groupby(cells, sequence)
    return "".join(style + "".join([cell.data for cell in run]) for style, run in runs)
