"""What a pane shows at one moment. Backends make it, and agent plugins read it."""

import functools
import re
from dataclasses import dataclass
from typing import NamedTuple

_TOKEN = re.compile(
    r"\x1b\[([\d;:]*)m|\x1b\][^\a\x1b]*(?:\a|\x1b\\)|\x1b[\[(][0-?]*[@-~]|(.)", re.S
)
_COLOUR_LENGTHS = {"5": 2, "2": 4}  # how many arguments follow 38, 48 or 58


class Cell(NamedTuple):
    character: str
    dim: bool = False
    reverse: bool = False
    colour: str = ""  # the foreground's SGR arguments, such as "31" or "38;5;8"; "" by default


@dataclass(frozen=True)
class Screen:
    styled: str  # the visible rows, one to a line, with their SGR sequences
    cursor: tuple[int, int]  # its row and column, from 0
    title: str = ""  # as the program last set it
    application_keys: bool = False  # the program has asked for the other form of the arrow keys
    cursor_visible: bool = True

    @functools.cached_property
    def rows(self) -> list[str]:
        """The rows as plain text."""
        return [row.rstrip(" ") for row in _TOKEN.sub(r"\2", self.styled).split("\n")]

    @functools.cached_property
    def cells(self) -> list[list[Cell]]:
        """The rows with their styles. A wide character is one cell."""
        rows: list[list[Cell]] = [[]]
        style = Cell("")
        for token in _TOKEN.finditer(self.styled):
            arguments, character = token.groups()
            if character == "\n":
                rows.append([])
            elif character:
                rows[-1].append(Cell(character, *style[1:]))
            elif arguments is not None:
                style = _restyled(style, arguments.split(";"))
        return rows


def _restyled(style: Cell, arguments: list[str]) -> Cell:
    while arguments:
        code = arguments.pop(0)
        if code in ("38", "48", "58") and arguments:
            length = _COLOUR_LENGTHS.get(arguments[0], 0)
            code, arguments = ";".join([code, *arguments[:length]]), arguments[length:]
        if code in ("", "0"):
            style = Cell("")
        elif code in ("2", "22"):
            style = style._replace(dim=code == "2")
        elif code in ("7", "27"):
            style = style._replace(reverse=code == "7")
        elif re.match(r"[39]\d\b", code):
            style = style._replace(colour="" if code == "39" else re.sub(":+", ";", code))
    return style
