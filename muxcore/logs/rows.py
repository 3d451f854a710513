"""One row of a terminal, as cells. No change to a row costs more than the row's width."""

import functools
import unicodedata
from dataclasses import dataclass, field

BLANK = "\0"  # a cell that was skipped or erased, unlike a space that was printed
FILLER = ""  # a further cell of a wide character or of a tab
_LONGEST_CELL = 256  # characters


@dataclass(slots=True)
class Row:
    cells: list[str] = field(default_factory=list)
    wraps: bool = False  # the text went on in the next row
    is_edited: bool = False  # so spaces at its end were meant to erase
    given: str = ""  # what the reader has of it

    @property
    def runs_on(self) -> bool:
        """A row whose end was erased reads as a whole line, though a resize still joins it."""
        return self.wraps and self.cells[-1:] != [BLANK]

    @property
    def text(self) -> str:
        text = "".join(self.cells)
        if self.runs_on:
            return text.replace(BLANK, " ")
        return text.rstrip(" \t\0" if self.is_edited else BLANK).replace(BLANK, " ") + "\n"

    def put(self, x: int, cells: list[str]) -> None:
        """Print from that column on. A wide character that is half overwritten goes whole."""
        own, end = self.cells, x + len(cells)
        if x >= len(own):
            own += [BLANK] * (x - len(own)) + cells
            return
        self._prepare_edit()
        start = x
        while start and own[start] == FILLER:
            start -= 1
        is_wide = start and width_of(own[start][0]) == 2
        if start < x and not is_wide and "".join(cells[:1]).isascii():
            start += 1  # the multiplexer's own history keeps this one
        own[start:end] = [BLANK] * (x - start) + cells
        while own[end : end + 1] == [FILLER]:
            own[end], end = BLANK, end + 1

    def attach(self, x: int, marks: str) -> None:
        """Add what has no width to the character before that column."""
        if 0 < x <= len(self.cells):
            x -= 2 if x > 1 and self.cells[x - 1] == FILLER else 1
            self.cells[x] = (self.cells[x] + marks)[:_LONGEST_CELL]

    def erase(self, start: int, end: int) -> None:
        if (count := min(end, len(self.cells)) - start) > 0:
            self._prepare_edit()
            self.cells[start:end] = [BLANK] * count

    def insert(self, x: int, count: int, width: int) -> None:
        if x < len(self.cells):
            self._prepare_edit()
            self.cells[x:x] = [BLANK] * min(count, width)
            del self.cells[width:]

    def delete(self, x: int, count: int) -> None:
        if x < len(self.cells):
            self._prepare_edit()
            length = len(self.cells)
            del self.cells[x : x + count]
            self.cells += [BLANK] * (length - len(self.cells))

    def _prepare_edit(self) -> None:
        """A tab stays a tab only in a row that is printed straight through."""
        if not self.is_edited and "\t" in "".join(self.cells):
            in_tab = False
            for x, cell in enumerate(self.cells):
                in_tab = cell.startswith("\t") or (in_tab and cell == FILLER)
                self.cells[x] = BLANK if in_tab else cell.replace("\t", "")
        self.is_edited = True


def cells_of(text: str) -> tuple[str, list[str]]:
    """The marks with which the text begins, which belong to an earlier cell, and its own cells."""
    if text.isascii():
        return "", list(text)
    cells, last = [""], 0
    for character in text:
        if width := width_of(character):
            last = len(cells)
            cells += (character, FILLER)[:width]
        elif len(cells[last]) < _LONGEST_CELL:
            cells[last] += character
    return cells[0], cells[1:]


@functools.lru_cache(maxsize=16384)
def width_of(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf") or "\u1160" <= character <= "\u11ff":
        return int(character == "\N{SOFT HYPHEN}")
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def rewrapped(line: list[Row], width: int) -> list[Row]:
    """The rows of one line, in a terminal of another width."""
    if len(line) == 1 and len(line[0].cells) <= width:
        return line
    cells, start = [cell for row in line for cell in row.cells], 0
    rows: list[Row] = []
    is_edited = any(row.is_edited for row in line)
    while start < len(cells) or not rows:
        end = start + width
        if width > 1 and cells[end : end + 1] == [FILLER] and cells[end - 1] not in (FILLER, "\t"):
            end -= 1
        rows.append(Row(cells[start:end], end < len(cells), is_edited))
        start = end
    if all(row.given == row.text for row in line):
        for row in rows:
            row.given = row.text
    else:
        rows[0].given = "".join(row.given for row in line)
    return rows
