"""The last lines of a command's output, which it may still redraw.

It is a terminal with no right edge, so that long lines stay whole, and from which nothing is lost:
lines that scroll away or are cleared are given to the reader. Its fields are plain JSON values.
"""

import unicodedata
from dataclasses import dataclass, field

KEPT_ROWS = 200
_LONGEST_ROW = 65536


@dataclass
class Sheet:
    height: int  # of the screen
    rows: list[str] = field(default_factory=lambda: [""])
    given: list[str] = field(default_factory=list)  # what the reader has of each of the first rows
    settled: list[str] = field(default_factory=list)  # text that the reader is yet to take
    y: int = 0  # the cursor's index in `rows`
    x: int = 0  # and in its row
    top: int = 0  # the index of the screen's first row
    region: list[int] = field(default_factory=list)  # the first and last screen rows that scroll
    saved: list[int] = field(default_factory=lambda: [0, 0])

    @property
    def column(self) -> int:
        row = self.rows[self.y]
        return _width(row[: self.x]) + max(self.x - len(row), 0)

    @property
    def is_at_end(self) -> bool:
        return self.y == len(self.rows) - 1 and self.x >= len(self.rows[self.y])

    def write(self, text: str) -> None:
        """Text with newlines and tabs, and no other control."""
        first, *lines = text.split("\n")
        self._draw(first)
        for done, line in enumerate(lines):
            if self.y == len(self.rows) - 1 and not self.region:
                self.rows += lines[done:]
                self.y, self.x = len(self.rows) - 1, len(lines[-1])
                self.top = max(self.top, len(self.rows) - self.height)
                break
            self.line_feed()
            self.x = 0
            self._draw(line)
        if len(self.rows) > 2 * KEPT_ROWS:
            self._settle(min(len(self.rows) - KEPT_ROWS, self.y))

    def move(self, y: int, column: int) -> None:
        self.y = max(0, min(y, max(self.top + self.height, len(self.rows)) - 1))
        self.rows += [""] * (self.y + 1 - len(self.rows))
        self.x = _index(self.rows[self.y], max(column, 0))

    def line_feed(self) -> None:
        if self.region and self.y == self.top + self.region[1]:
            self.scroll(1)
        else:
            self.top = max(self.top, self.y + 2 - self.height)
            self.move(self.y + 1, self.column)

    def scroll(self, count: int, first: int | None = None) -> None:
        """Move the region's rows up, or down if `count` is negative, from the row `first` on."""
        start, last = (self.top + row for row in self.region or (0, self.height - 1))
        self.rows += [""] * (last + 1 - len(self.rows))
        into_history = count > 0 and first is None and start == self.top
        start = start if first is None else first
        count = max(min(count, last + 1 - start), start - last - 1) if start <= last else 0
        part, blank = self.rows[start : last + 1], [""] * abs(count)
        if into_history:
            self.rows[last + 1 : last + 1] = blank
            self.top, self.y = self.top + count, self.y + count
        elif count:
            self.rows[start : last + 1] = (
                part[count:] + blank if count > 0 else blank + part[:count]
            )

    def splice(self, removed: int, text: str) -> None:
        """Replace that many columns at the cursor."""
        row = self.rows[self.y].ljust(self.x)
        rest = row[self.x :]
        self.rows[self.y] = (row[: self.x] + text + rest[_index(rest, removed) :]).rstrip(" ")

    def clear(self) -> None:
        """Start afresh below all that was written."""
        self._settle(self._last_written() + 1)
        self.rows, self.given, self.y, self.x, self.top = [""], [], 0, 0, 0

    def take(self, *, but_last: int | None = None) -> str:
        """The text that has settled. With `but_last`, all the rest but that many whole lines."""
        self._settle(max(0, min(len(self.rows) - KEPT_ROWS, self.y)))
        if len(self.rows[self.y]) > _LONGEST_ROW:
            self._settle(self.y)
            self._give(0, self.rows[0])
            self.rows[0], self.x, self.given = "", 0, []
        for number in range(0 if but_last is None else self.y - but_last):
            self._give(number, self.rows[number] + "\n")
        text, self.settled = "".join(self.settled), []
        return text

    def take_all(self) -> str:
        last = max(self.y, self._last_written())
        for number in range(last + 1):
            self._give(number, self.rows[number] + ("\n" if number < last else ""))
        return self.take()

    def _draw(self, text: str) -> None:
        if not text:
            return
        if self.x >= len(self.rows[self.y]):
            self.rows[self.y] = self.rows[self.y].ljust(self.x) + text
        else:
            self.splice(_width(text), text)
        self.x += len(text)

    def _last_written(self) -> int:
        return max((number for number, row in enumerate(self.rows) if row.strip()), default=-1)

    def _give(self, number: int, line: str) -> None:
        """A line that has changed since it was given is given again."""
        self.given += [""] * (number + 1 - len(self.given))
        earlier, self.given[number] = self.given[number], line
        if line.startswith(earlier):
            self.settled.append(line[len(earlier) :])
        elif line:
            self.settled.append(line if earlier.endswith("\n") else f"\n{line}")

    def _settle(self, count: int) -> None:
        """Give the first rows for good."""
        known = min(count, len(self.given))
        for number in range(known):
            self._give(number, self.rows[number] + "\n")
        if count > known:
            self.settled.append("\n".join(self.rows[known:count]) + "\n")
        del self.rows[:count], self.given[:count]
        self.y, self.top = self.y - count, max(self.top - count, 0)


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_character_width, text))


def _character_width(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def _index(row: str, column: int) -> int:
    """Where that column is in the row, or would be if the row were padded."""
    if row.isascii():
        return column
    for index, character in enumerate(row):
        width = _character_width(character)
        if column <= 0 and width:
            return index
        column -= width
    return len(row) + max(column, 0)
