"""What a pane shows at one moment. Backends make it, and agent plugins read it."""

import functools
import re
from dataclasses import dataclass
from typing import NamedTuple

_ESCAPE = re.compile(r"\x1b\[([\d;:]*)m|\x1b\][^\a\x1b]*(?:\a|\x1b\\)|\x1b[\[(][0-?]*[@-~]")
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
        return [row.rstrip(" ") for row in _ESCAPE.sub("", self.styled).split("\n")]

    @functools.cached_property
    def cells(self) -> list[list[Cell]]:
        """The rows with their styles. A wide character is one cell."""
        rows: list[list[Cell]] = [[]]
        style = Cell("")
        parts = _ESCAPE.split(self.styled)  # texts, with SGR arguments or None between them
        for text, arguments in zip(parts[::2], [*parts[1::2], None], strict=True):
            first, *others = (_cells_of(line, style) for line in text.split("\n"))
            rows[-1] += first
            rows += map(list, others)
            if arguments is not None:
                style = _restyled(style, arguments)
        return rows


@functools.lru_cache(1024)  # an agent's screen is read many times a second, and changes little
def _cells_of(text: str, style: Cell) -> tuple[Cell, ...]:
    cells = {character: style._replace(character=character) for character in set(text)}
    return tuple(map(cells.__getitem__, text))


@functools.lru_cache(256)
def _restyled(style: Cell, parameters: str) -> Cell:
    arguments = parameters.split(";")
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
