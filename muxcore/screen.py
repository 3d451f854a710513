"""What a pane shows at one moment. Backends make it, and agent plugins read it."""

import functools
import re
from typing import NamedTuple

from muxcore.terminal import escapes
from muxcore.values import Value

_TOKEN = re.compile(escapes.token_pattern(r"[^\x1b\a]+", escapes.STRING_BODY_IN_LINE))


class Cell(NamedTuple):
    character: str
    dim: bool = False
    reverse: bool = False
    colour: str = ""  # the foreground's SGR arguments, such as "31" or "38;5;8"; "" by default
    background: str = ""  # likewise, such as "41"


class Screen(Value):
    styled: str  # the visible rows, one to a line, with their SGR sequences
    cursor: tuple[int, int]  # its row and column, from 0
    title: str = ""  # as the program last set it
    application_keys: bool = False  # the program has asked for the other form of the arrow keys
    cursor_visible: bool = True

    @functools.cached_property
    def rows(self) -> list[str]:
        """The rows as plain text."""
        texts = [token[0] for token in _TOKEN.finditer(self.styled) if token.lastgroup == "text"]
        return [row.rstrip(" ") for row in "".join(texts).split("\n")]

    @functools.cached_property
    def cells(self) -> list[list[Cell]]:
        """The rows with their styles. A wide character is one cell."""
        rows: list[list[Cell]] = [[]]
        style = Cell("")
        for token in _TOKEN.finditer(self.styled):
            if token.lastgroup == "text":
                first, *others = (_cells_of(line, style) for line in token[0].split("\n"))
                rows[-1] += first
                rows += map(list, others)
            elif token["csi"] == "m" and not token["prefix"]:
                style = _restyled(style, token["arguments"])
        return rows


@functools.lru_cache(1024)  # an agent's screen is read many times a second, and changes little
def _cells_of(text: str, style: Cell) -> tuple[Cell, ...]:
    cells = {character: style._replace(character=character) for character in set(text)}
    return tuple(map(cells.__getitem__, text))


@functools.lru_cache(256)
def _restyled(style: Cell, arguments: str) -> Cell:
    for code in escapes.style_codes(arguments):
        if not code:
            style = Cell("")
        elif code in ("2", "22"):
            style = style._replace(dim=code == "2")
        elif code in ("7", "27"):
            style = style._replace(reverse=code == "7")
        elif re.match(r"[39]\d\b", code):
            style = style._replace(colour="" if code == "39" else re.sub(":+", ";", code))
        elif re.match(r"(4|10)\d\b", code):
            style = style._replace(background="" if code == "49" else re.sub(":+", ";", code))
    return style
