"""The screen on which a log is played back, with the last rows that have scrolled off it.

It wraps, scrolls and resizes as the default multiplexer does, quirks included, and a test compares
the two. It loses nothing that scrolls away or is cleared: that text is given to the reader, with
wrapped rows joined.
"""

import functools
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

BLANK = "\0"  # a cell that was skipped or erased, unlike a space that was printed
FILLER = ""  # a further cell of a wide character or of a tab
_LONGEST_CELL = 256  # characters


@dataclass(slots=True)
class Row:
    cells: list[str] = field(default_factory=list)
    wraps: bool = False  # the text went on in the next row
    is_edited: bool = False  # if so, spaces at its end were meant to erase
    given: str = ""  # the part of its text that the reader already has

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


HISTORY = 100  # rows above the screen, which a resize can bring back to it
TAB = 8
_WIDEST = 1000  # columns, if the pane's width is unknown
_NARROWEST = 10  # a line of this length is taken never to have wrapped


@dataclass
class Sheet:
    height: int
    columns: int  # 0 if that is unknown, as in a log from an earlier muxcore
    rows: list[Row] = field(default_factory=lambda: [Row()])  # without blank rows at the end
    settled: list[str] = field(default_factory=list)  # text that the reader is yet to take
    top: int = 0  # the index in `rows` of the screen's first row
    y: int = 0  # the index in `rows` of the cursor's row
    x: int = 0  # the cursor's column. After a full row it is one past the last
    region: list[int] = field(default_factory=list)  # the first and last screen rows that scroll
    spare: int = 0  # how many leading rows are left out of the text unless they are written on
    doubt: int = 0  # how many rows must scroll before the cursor's place on the screen is known
    lowest_long: int = -1  # with no known width, the index of the last row that may have wrapped
    is_alternate: bool = False
    wraps: bool = True
    inserts: bool = False
    steps: int = 0  # a measure of the work done

    @classmethod
    def starting_at(cls, row: int, height: int, columns: int) -> "Sheet":
        row = min(row, height - 1)
        return cls(height, columns, [Row() for _ in range(row + 1)], y=row, spare=row)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Sheet":
        rows = [Row(list(cells), *rest) for cells, *rest in fields.pop("rows")]
        return cls(rows=rows, **fields)

    def to_json(self) -> dict[str, Any]:
        rows = []
        for row in self.rows:
            text = "".join(row.cells)
            is_simple = len(text) == len(row.cells) and FILLER not in row.cells
            rows.append([text if is_simple else row.cells, row.wraps, row.is_edited, row.given])
        return vars(self) | {"rows": rows, "steps": 0}

    @property
    def width(self) -> int:
        return self.columns or _WIDEST

    @property
    def row(self) -> Row:
        return self.rows[self.y]

    @property
    def margins(self) -> tuple[int, int]:
        """The indices of the first and last rows that scroll."""
        first, last = self.region or (0, self.height - 1)
        return self.top + first, self.top + last

    @property
    def only_appends(self) -> bool:
        """Would text and newlines leave all that is there as it is?"""
        is_at_end = self.y == len(self.rows) - 1 and self.x >= len(self.row.cells)
        return is_at_end and self.wraps and not self.region

    # Printing

    def write(self, text: str) -> None:
        """Text with newlines and tabs, and no other control."""
        first, *lines = text.split("\n")
        self._draw(first)
        if len(lines) > (kept := self.height + HISTORY) and self.only_appends:
            self._settle(len(self.rows))  # most of a flood only passes through the screen
            self.settled.append("\n".join(lines[:-kept]) + "\n")
            self.rows, self.top, self.y, self.x = [Row()], 0, 0, 0
            self.doubt = 0 if self.columns else self.height
            first, *lines = lines[-kept:]
            self._draw(first)
        for line in lines:
            self.line_feed()
            self.x = 0
            self._draw(line)

    def _draw(self, text: str) -> None:
        first, *others = text.split("\t")
        self._print(first)
        for piece in others:
            self._tab()
            self._print(piece)

    def _tab(self) -> None:
        row, stop = self.row, min(self.x + TAB - self.x % TAB, self.width - 1)
        if self.x >= len(row.cells) and not row.is_edited:
            if stop > self.x:
                row.put(self.x, ["\t", *[FILLER] * (stop - self.x - 1)])
            else:
                row.attach(self.x, "\t")
        self.x = max(self.x, stop)
        self.steps += 1

    def _print(self, text: str) -> None:
        if not text:
            return
        marks, cells = cells_of(text)
        if marks:
            self.row.attach(self.x, marks)
        done, width = 0, self.width
        while done < len(cells):
            end = done + max(width - self.x, 0)
            if end < len(cells) and cells[end] == FILLER and (self.x or width > 1):
                end -= 1
            if end > done:
                piece = cells[done:end]
                if self.inserts:
                    self.row.insert(self.x, len(piece), width)
                self.row.put(self.x, piece)
                self.x, done = self.x + len(piece), end
            elif self.wraps:
                self._wrap()
            else:  # each narrow character in turn takes the last column
                self.row.put(width - 1, [cells[-1]] if cells[-1] else [])
                break
        if not self.wraps:
            self.x = min(self.x, width - 1)
        if not self.columns and self.x > _NARROWEST:
            self.lowest_long = max(self.lowest_long, self.y)

    def _wrap(self) -> None:
        if self.row.cells[self.x :] == [BLANK]:  # a wide character did not fit there
            self.row.cells.pop()
        self.row.wraps = True
        self.line_feed()
        self.x = 0

    # Moving

    def go_to(self, y: int) -> None:
        self.y = max(self.top, min(y, self.top + self.height - 1))
        self._make_rows(self.y)

    def go_to_screen_row(self, row: int) -> None:
        if self.doubt:  # there is no telling which line is there, so none is overwritten
            self.clear()
            self.doubt = 0
        self.go_to(self.top + row)

    def go_up(self, count: int) -> None:
        if max(self.y - count, -1) < self.lowest_long <= self.y and not self.is_alternate:
            self.clear()  # the line may have wrapped, so the row to move to is unknown
        first, _ = self.margins
        self.go_to(max(self.y - count, first if self.y >= first else self.top))

    def go_down(self, count: int) -> None:
        _, last = self.margins
        self.go_to(min(self.y + count, last) if self.y <= last else self.y + count)

    def go_back(self) -> None:
        if self.x:
            self.x -= 1
        elif self.y > self.top and self.rows[self.y - 1].wraps:
            self.y, self.x = self.y - 1, self.width - 1

    def line_feed(self) -> None:
        self.steps += 1
        if self.y == self.margins[1]:
            self.scroll_up(1)
        else:
            self.go_to(self.y + 1)

    def _make_rows(self, last: int) -> None:
        while len(self.rows) <= last:
            self.rows.append(Row())
            self.steps += 1

    # Scrolling and erasing

    def scroll_up(self, count: int) -> None:
        """The rows that leave the region go to the history."""
        first, last = self.margins
        count = min(count, last + 1 - first)
        if self.is_alternate and first > self.top:
            self.shift(first, -count)
            return
        if self.region:
            self._make_rows(last)
            self.rows[last + 1 : last + 1] = [Row() for _ in range(count)]
            above, leaving = self.rows[self.top : first], self.rows[first : first + count]
            self.rows[self.top : first + count] = leaving + above
            self.steps += count
        self.top, self.y = self.top + count, self.y + count
        self._make_rows(self.y)
        if self.doubt and self.columns:
            self.doubt = max(self.doubt - count, 0)
        if self.top > 3 * HISTORY:
            self._settle_history()

    def shift(self, start: int, count: int) -> None:
        """Move the rows from `start` on down, or up if `count` is negative."""
        first, last = self.margins
        if is_outside := not first <= start <= last:
            last = self.top + self.height - 1
        self._make_rows(last)
        part = self.rows[start : last + 1]
        blank = [Row() for _ in range(min(abs(count), len(part)))]
        kept = part[: len(part) - len(blank)] if count > 0 else part[len(blank) :]
        if is_outside and count > 0:  # there only the rows that move are blanked
            blank[len(kept) :] = part[len(kept) : len(blank)]
        self.rows[start : last + 1] = blank + kept if count > 0 else kept + blank
        self.steps += len(blank)
        if start:
            self.rows[start - 1].wraps = False
        if kept:
            (part[len(blank) - 1] if count > 0 else kept[-1]).wraps = False

    def erase(self, start: int, end: int) -> None:
        """Erase these columns of the cursor's row."""
        if start == 0 and end >= self.width:
            self.erase_rows(self.y, self.y + 1)
        else:
            self.row.erase(start, end)

    def erase_rows(self, start: int, end: int) -> None:
        for row in self.rows[start:end]:
            row.cells, row.wraps, row.is_edited = [], False, False
            self.steps += 1
        if 0 < start < end:
            self.rows[start - 1].wraps = False

    def clear(self) -> None:
        """Go on with a blank screen, below all that was written."""
        row = self.y - self.top
        self.give_all()
        self.rows = [Row() for _ in range(row + 1)]
        self.top, self.y, self.spare, self.lowest_long = 0, row, row, -1

    # Resizing

    def resize(self, height: int, columns: int, redrawn: int = 0) -> None:
        """`redrawn` is how many rows above the cursor the program is known to keep redrawing."""
        if (height, columns) == (self.height, self.columns):
            return
        # Terminals differ here, and a program may now take finished lines for its own display.
        if self._last_written() > self.y and (height < self.height or not self.is_alternate):
            self.give_all()
        elif not self.is_alternate:
            held = 1 if columns > self.columns else max(redrawn, 1)
            self._give(self._line_start(self.y - held))
        self._change_height(height)
        if columns != self.columns and not self.is_alternate:
            self._rewrap(columns or _WIDEST)
        self.columns = columns
        self.x = min(self.x, self.width)
        if self.top < 0:  # the screen now shows rows from before the first that is known here
            self.top, self.doubt = 0, height
        self.go_to(self.y)

    def _change_height(self, height: int) -> None:
        if height < self.height:  # rows below the cursor go first
            end = max(self.top + height, self.y + 1)
            del self.rows[end:]
            self.top = end - height
        elif not self.is_alternate:
            self._make_rows(self.top + self.height - 1)
            self.top -= height - self.height
        if height != self.height:
            self.height, self.region = height, []

    def _rewrap(self, width: int) -> None:
        self._make_rows(self.top + self.height - 1)
        rows: list[Row] = []
        first, y, x = 0, self.y, self.x
        for line in _lines(self.rows, lambda row: row.wraps):
            new = rewrapped(line, width)
            if first <= y < first + len(line):
                self.y, self.x = len(rows) + len(new) - 1, len(new[-1].cells)
                if x < len(self.rows[y].cells):  # else it stays at the end of its line
                    self.y, self.x = len(rows), x + sum(len(r.cells) for r in line[: y - first])
                    for row in new[:-1]:
                        if self.x < len(row.cells):
                            break
                        self.y, self.x = self.y + 1, self.x - len(row.cells)
            first += len(line)
            rows += new
        self.rows, self.top = rows, len(rows) - self.height
        self.steps += len(rows)
        if self.y < self.top:
            self.y, self.x = self.top, 0

    # Giving text to the reader

    def take(self, *, but_last: int | None = None) -> str:
        """The text that has settled. With `but_last`, also the lines above that many rows."""
        self._settle_history()
        if but_last is not None:
            self._give(self._line_start(self.y - but_last))
        text, self.settled = "".join(self.settled), []
        return text

    def take_all(self) -> str:
        self._give(max(self.y, self._last_written()) + 1, is_open=True)
        return self.take()

    def give_all(self) -> None:
        self._give(self._last_written() + 1)

    def _last_written(self) -> int:
        for number in reversed(range(len(self.rows))):
            if self.rows[number].cells and self.rows[number].text.strip():
                return number
        return -1

    def _line_start(self, number: int) -> int:
        while number > 0 and self.rows[number - 1].runs_on:
            number -= 1
        return max(number, 0)

    def _give(self, count: int, is_open: bool = False, is_cut: bool = False) -> None:
        """The first rows. A line that has changed since it was given is given again.

        With `is_open` the last line gets no newline, and with `is_cut` only if it ends there.
        """
        self.steps += len(self.rows)
        for line in _lines(self.rows[self._spare_rows() : count], lambda row: row.runs_on):
            earlier = "".join([row.given for row in line])
            for row in line:
                row.given = row.text
            if (last := line[-1]) is self.rows[count - 1] and not is_cut:
                last.given = last.given.removesuffix("\n") + ("" if is_open else "\n")
            text = "".join([row.given for row in line])
            if text.startswith(earlier):
                self.settled.append(text[len(earlier) :])
            elif earlier == f"{text}\n":
                last.given += "\n"
            elif text.strip() or not earlier.endswith("\n"):
                self.settled.append(text if earlier.endswith("\n") else f"\n{text}")

    def _spare_rows(self) -> int:
        unused = (not (row.cells or row.given) for row in self.rows[: self.spare])
        return [*unused, False].index(False)

    def _settle_history(self) -> None:
        if (count := self.top - HISTORY) > 0:
            whole = self._line_start(count)
            self._settle(whole if count - whole < HISTORY else count)

    def _settle(self, count: int) -> None:
        """Hand the first rows to the reader, and drop them."""
        self._give(count, is_cut=count < len(self.rows))
        self.spare = max(self._spare_rows() - count, 0)
        del self.rows[:count]
        self.y, self.top = self.y - count, self.top - count
        self.lowest_long = max(self.lowest_long - count, -1)


def _lines(rows: list[Row], goes_on: Callable[[Row], bool]) -> Iterator[list[Row]]:
    start = 0
    for end, row in enumerate(rows, 1):
        if end == len(rows) or not goes_on(row):
            yield rows[start:end]
            start = end
