"""Draws a screen on a real terminal."""

import itertools
from collections.abc import Mapping

from pyte import graphics
from pyte.screens import Char

from .screen import Screen

_FOREGROUNDS = {name: code for code, name in (graphics.FG_ANSI | graphics.FG_AIXTERM).items()}
_BACKGROUNDS = {name: code for code, name in (graphics.BG_ANSI | graphics.BG_AIXTERM).items()}
_EFFECTS = {name[1:]: code for code, name in graphics.TEXT.items() if name.startswith("+")}


def paint(screen: Screen) -> str:
    parts = []
    if screen.covered is not None:
        parts += [_page(screen.covered, screen), "\x1b[?1049h"]
    parts.append(_page(screen.buffer, screen))
    if screen.margins:
        parts.append(f"\x1b[{screen.margins.top + 1};{screen.margins.bottom + 1}r")
    parts.append(f"\x1b[{screen.cursor.y + 1};{screen.cursor.x + 1}H{_style(screen.cursor.attrs)}")
    return "".join(parts)


def _page(rows: Mapping[int, Mapping[int, Char]], screen: Screen) -> str:
    parts = ["\x1b[m\x1b[H\x1b[2J"]
    for y in sorted(y for y in rows if y < screen.lines and rows[y]):
        parts.append(f"\x1b[{y + 1}H")
        cells = (rows[y][x] for x in range(min(max(rows[y]) + 1, screen.columns)))
        for style, run in itertools.groupby(cells, _style):
            parts += [style, *(cell.data for cell in run)]
    return "".join(parts)


def _style(cell: Char) -> str:
    effects = [str(code) for name, code in _EFFECTS.items() if getattr(cell, name)]
    colours = [_colour(cell.fg, _FOREGROUNDS, 38), _colour(cell.bg, _BACKGROUNDS, 48)]
    return f"\x1b[{';'.join(['0', *effects, *colours])}m"


def _colour(colour: str, named: Mapping[str, int], direct: int) -> str:
    if colour in named:
        return str(named[colour])
    return ";".join(map(str, (direct, 2, *bytes.fromhex(colour[:6]))))
