"""The emulator's cells: pyte's screen, with scrollback, wrapped lines and the alternate screen."""

import contextlib
import copy
import functools
import itertools
import re
import unicodedata
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

import pyte
from pyte import modes
from pyte.screens import Char, Margins, StaticDefaultDict, wcwidth

from muxcore.terminal import escapes

_LONGEST_TITLE = 4096
# Mode 3 would change the width without telling the pty. Mode 5 makes pyte restyle every cell.
_IGNORED_MODES = {3, 5}
_WRAPPED = -1  # a row that runs on into the next has this column

# pyte's own parser prints the tails of sequences that it does not know, and mistakes others for
# ones that it does. This splits output by the general grammar, so the unknown is skipped whole.
_TOKEN = re.compile(escapes.token_pattern(r"[^\x00-\x1f\x7f-\x9f]+", escapes.STRING_BODY))
_CONTROLS = {key: name for key, name in pyte.Stream.basic.items() if not name.startswith("shift")}
_ESCAPES = pyte.Stream.escape | {"E": "next_line"}
_SEQUENCES = pyte.Stream.csi | {
    "S": "scroll_up",
    "T": "scroll_down",
    "Z": "back_tab",
    "`": "cursor_to_column",
    "b": "repeat",
    "s": "save_cursor",
    "u": "restore_cursor",
}

_PLAIN = Char(" ")
_EFFECTS = {
    "1": "bold",
    "2": "blink",
    "3": "italics",
    "4": "underscore",
    "7": "reverse",
    "9": "strikethrough",
}
_UNDOING = {"22": "12", "23": "3", "24": "4", "4:0": "4", "27": "7", "29": "9"}
_FOREGROUND = re.compile(r"[39][0-7]|38[;:].*")
_BACKGROUND = re.compile(r"(?:4|10)[0-7]|48[;:].*")


class Grid(pyte.Screen):
    def __init__(self, rows: int, columns: int, scrollback: int) -> None:
        self.history: deque[str] = deque(maxlen=scrollback)
        # The main screen's rows, while the alternate screen is shown.
        self.covered: dict[int, StaticDefaultDict[int, Char]] | None = None
        self._covered_cursor = pyte.screens.Cursor(0, 0)
        self._string: str | None = None  # a title or the like, while more of it may come
        self._last_drawn = " "
        super().__init__(columns, rows)

    def feed(self, output: str) -> None:
        """Take output that is not cut inside a sequence, unless that is a title or other string."""
        for token in _TOKEN.finditer((self._string or "") + output):
            self._string = token[0][:_LONGEST_TITLE] if token.lastgroup == "string" else None
            with contextlib.suppress(Exception):  # nothing that a program prints may end its pane
                self._apply(token)

    def text(self) -> str:
        rows = (row_text(self.buffer[y]) for y in range(self.lines))
        lines = "".join((*self.history, *rows)).split("\n")
        return "\n".join(line.rstrip(" ") for line in lines).rstrip("\n")

    def text_before_cursor(self) -> str:
        y = self.cursor.y
        above = row_text(self.buffer[y - 1]) if y and _WRAPPED in self.buffer[y - 1] else ""
        return above + "".join(self.buffer[y][x].data for x in range(self.cursor.x))

    def paint(self) -> str:
        """The output that draws this screen on a real terminal."""
        parts = []
        if self.covered is not None:
            parts += [self._page(self.covered), "\x1b[?1049h"]
        parts.append(self._page(self.buffer))
        if self.margins:
            parts.append(f"\x1b[{self.margins.top + 1};{self.margins.bottom + 1}r")
        cursor = self.cursor
        parts.append(f"\x1b[{cursor.y + 1};{cursor.x + 1}H{sequence(cursor.attrs)}")
        return "".join(parts)

    def styled_rows(self) -> str:
        return "\n".join(_styled_row(self.buffer[y], self.columns) for y in range(self.lines))

    def _page(self, rows: Mapping[int, Mapping[int, Char]]) -> str:
        shown = sorted(y for y in rows if y < self.lines and rows[y])
        drawn = (f"\x1b[{y + 1}H{_styled_row(rows[y], self.columns)}" for y in shown)
        return "\x1b[m\x1b[H\x1b[2J" + "".join(drawn)

    def _apply(self, token: re.Match[str]) -> None:
        match token.lastgroup:
            case "text":
                self.draw(token[0])
            case "control" if token[0] in _CONTROLS:
                getattr(self, _CONTROLS[token[0]])()
            case "escape" if token["escape"] in _ESCAPES:
                getattr(self, _ESCAPES[token["escape"]])()
            case "escape" if token["escape"] in ("(0", "(B"):
                self.define_charset(token["escape"][1], "(")
            case "string" if token["string"].startswith(("]0;", "]2;")):
                self.title = token["string"][3:_LONGEST_TITLE]
            case "csi" if token["csi"] == "m" and not token["prefix"]:
                self.cursor.attrs = restyled(self.cursor.attrs, token["arguments"][:256])
            case "csi" if token["csi"] in _SEQUENCES:
                action = getattr(self, _SEQUENCES[token["csi"]])
                if not token["prefix"]:
                    action(*_numbers(token["arguments"]))
                elif token["prefix"] == "?" and token["csi"] in "hlJK":
                    action(*_numbers(token["arguments"]), private=True)

    def draw(self, data: str) -> None:
        self._last_drawn = data[-1]
        plain = self.g0_charset is pyte.charsets.LAT1_MAP and modes.IRM not in self.mode
        if plain and modes.DECAWM in self.mode and (data.isascii() or _is_narrow(data)):
            self._draw_narrow(data)
            return
        for character in data:
            width = wcwidth(character)
            if width > 0:
                self._make_room(width)
                super().draw(character)
            elif self.cursor.x:  # pyte drops joiners and variation selectors, and all that follows
                row = self.buffer[self.cursor.y]
                cell = row[self.cursor.x - 1]
                joined = unicodedata.normalize("NFC", cell.data + character)[:32]
                row[self.cursor.x - 1] = cell._replace(data=joined)

    def _draw_narrow(self, data: str) -> None:
        """A row at a time: pyte's cell by cell would hold a talkative command back."""
        cell_of = _cell_maker(self.cursor.attrs)
        done = 0
        while done < len(data):
            self._make_room(1)
            piece = data[done : done + self.columns - self.cursor.x]
            self.buffer[self.cursor.y].update(enumerate(map(cell_of, piece), self.cursor.x))
            self.cursor.x += len(piece)
            done += len(piece)

    def _make_room(self, width: int) -> None:
        if self.cursor.x + width > self.columns and modes.DECAWM in self.mode:
            self.buffer[self.cursor.y][_WRAPPED] = self.default_char
            self.next_line()

    def next_line(self) -> None:
        self.carriage_return()
        self.index()

    def index(self) -> None:
        top, bottom = self.margins or Margins(0, self.lines - 1)
        if self.cursor.y == bottom and top == 0 and self.covered is None:
            self.history.append(row_text(self.buffer[0]))
        super().index()

    def scroll_up(self, count: int = 1) -> None:
        top, bottom = self.margins or Margins(0, self.lines - 1)
        count = min(count or 1, bottom + 1 - top)
        if top == 0 and self.covered is None:
            self.history.extend(row_text(self.buffer.get(y, {})) for y in range(count))
        self._shift_rows(-count)

    def scroll_down(self, count: int = 1) -> None:
        self._shift_rows(count or 1)

    def _shift_rows(self, down: int) -> None:
        top, bottom = self.margins or Margins(0, self.lines - 1)
        rows = {y + down: self.buffer.pop(y) for y in list(self.buffer) if top <= y <= bottom}
        self.buffer.update({y: row for y, row in rows.items() if top <= y <= bottom})

    def back_tab(self, count: int = 1) -> None:
        stops = [0, *sorted(stop for stop in self.tabstops if stop < self.cursor.x)]
        self.cursor.x = stops[max(len(stops) - (count or 1), 0)]

    def repeat(self, count: int = 1) -> None:
        """Only to the end of the row, so a few bytes cannot make a flood."""
        if count := min(count or 1, self.columns - self.cursor.x):
            self.draw(self._last_drawn * count)

    def save_cursor(self) -> None:
        self.savepoints.clear()  # a terminal has one slot; pyte's stack would grow for ever
        super().save_cursor()

    def restore_cursor(self) -> None:
        saved = [point._replace(cursor=copy.copy(point.cursor)) for point in self.savepoints]
        super().restore_cursor()
        self.savepoints = saved

    def delete_lines(self, count: int | None = None) -> None:
        for y in range(self.lines):
            self.buffer[y]  # pyte moves only the rows that exist
        super().delete_lines(count)

    def erase_in_line(self, how: int = 0, private: bool = False) -> None:
        row = self.buffer[self.cursor.y]
        if how != 1:
            for x in [x for x in row if x == _WRAPPED or x >= self.columns]:
                del row[x]
        super().erase_in_line(how)

    def erase_in_display(self, how: int = 0, *_: Any, **__: Any) -> None:
        if how == 3:
            self.history.clear()
            return
        if how == 2 or (how == 0 and self.cursor.x == self.cursor.y == 0):
            self._keep_in_history()
        y = self.cursor.y
        for erased in (range(y + 1, self.lines), range(y), range(self.lines))[how]:
            self.buffer.pop(erased, None)
        if how != 2:
            self.erase_in_line(how)

    def _keep_in_history(self) -> None:
        if self.covered is None:
            rows = [row_text(self.buffer[y]) for y in range(self.lines)]
            while rows and not rows[-1].strip():
                rows.pop()
            self.history.extend(rows)

    def reset(self) -> None:
        self.covered = None
        super().reset()

    def set_mode(self, *numbers: int, **kind: Any) -> None:
        if kind and escapes.ALTERNATE_SCREEN_MODES & set(numbers) and self.covered is None:
            self.covered, self._covered_cursor = dict(self.buffer), copy.copy(self.cursor)
            self.buffer.clear()
        super().set_mode(*(number for number in numbers if number not in _IGNORED_MODES), **kind)

    def reset_mode(self, *numbers: int, **kind: Any) -> None:
        if kind and escapes.ALTERNATE_SCREEN_MODES & set(numbers) and self.covered is not None:
            self.buffer.clear()
            self.buffer.update(self.covered)
            self.covered, self.cursor = None, self._covered_cursor
            self._fit()
        super().reset_mode(*(number for number in numbers if number not in _IGNORED_MODES), **kind)

    def resize(self, lines: int | None = None, columns: int | None = None) -> None:
        """Unlike pyte's, this loses no text: rows keep what no longer shows, or scroll away."""
        self.lines, self.columns = lines or self.lines, columns or self.columns
        self.margins = None
        self.tabstops = set(range(8, self.columns, 8))
        self._fit()

    def _fit(self) -> None:
        excess = max(self.cursor.y + 1 - self.lines, 0)
        if self.covered is None:
            self.history.extend(row_text(self.buffer[y]) for y in range(excess))
        kept = {y: self.buffer[y + excess] for y in range(self.lines)}
        self.buffer.clear()
        self.buffer.update(kept)
        self.cursor.y -= excess
        self.cursor.x = min(self.cursor.x, self.columns)


def row_text(row: Mapping[int, Char]) -> str:
    """The row's text, with a newline unless it runs on."""
    text = "".join([row[x].data for x in range(max(row, default=-1) + 1)])
    return text if _WRAPPED in row else text.rstrip(" ") + "\n"


def _is_narrow(text: str) -> bool:
    return all(wcwidth(character) == 1 for character in set(text))


@functools.lru_cache(maxsize=64)
def _cell_maker(style: Char) -> Callable[[str], Char]:
    return functools.lru_cache(maxsize=256)(lambda character: Char(character, *style[1:]))


def _numbers(arguments: str) -> list[int]:
    plain = (part for part in arguments.split(";") if ":" not in part)
    return [min(int(part or 0), 9999) for part in plain] if arguments else []


@functools.lru_cache(maxsize=1024)
def restyled(style: Char, arguments: str) -> Char:
    """The style after an SGR sequence with these arguments.

    pyte would turn each colour into hex digits, but a reader of the screen needs the colour as the
    program wrote it, so a cell holds the SGR code. pyte has no field for dim, so blink holds that.
    """
    for code in escapes.style_codes(arguments):
        if not code:
            style = _PLAIN
        elif code in _UNDOING:
            style = _with_effects(style, _UNDOING[code], False)
        elif (effect := code.partition(":")[0]) in _EFFECTS:
            style = _with_effects(style, effect, True)
        elif code == "39" or _FOREGROUND.fullmatch(code):
            style = style._replace(fg=_PLAIN.fg if code == "39" else code)
        elif code == "49" or _BACKGROUND.fullmatch(code):
            style = style._replace(bg=_PLAIN.bg if code == "49" else code)
    return style


@functools.lru_cache(maxsize=4096)
def sequence(cell: Char) -> str:
    """The SGR sequence that gives the cell's style, whatever came before."""
    effects = [code for code, name in _EFFECTS.items() if getattr(cell, name)]
    colours = [
        c for c in (cell.fg, cell.bg) if _FOREGROUND.fullmatch(c) or _BACKGROUND.fullmatch(c)
    ]
    return f"\x1b[{';'.join(['0', *effects, *colours])}m"


def _with_effects(style: Char, codes: str, on: bool) -> Char:
    return Char._make((style._asdict() | {_EFFECTS[code]: on for code in codes}).values())


def _styled_row(row: Mapping[int, Char], columns: int) -> str:
    cells = (row[x] for x in range(min(max(row, default=-1) + 1, columns)))
    runs = itertools.groupby(cells, sequence)
    return "".join(style + "".join([cell.data for cell in run]) for style, run in runs)
