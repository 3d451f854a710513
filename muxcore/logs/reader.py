"""Reads a log a page at a time. All that a reader needs to go on is in its cursor.

The playback of a terminal is imported late, since a launch and `status` read no log.
"""

from __future__ import annotations

import codecs
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from muxcore.errors import BadInput, TimedOut
from muxcore.logs.files import Size, Stored, await_end
from muxcore.system.deadline import Deadline

if TYPE_CHECKING:
    from muxcore.terminal.playback import PlainText

_STRIDE = 256 << 10  # bytes, in the search for the last lines
_FAREWELL = 4 << 10  # bytes that a program may print as it exits
_ENTERS_ALTERNATE, _LEAVES_ALTERNATE = b"\x1b[?1049h", b"\x1b[?1049l"
_SPARE_LINES = 200  # before the last ones, since the first that are read may be parts of a redraw


@dataclasses.dataclass
class Reader:
    offset: int
    plain: PlainText | None  # None for raw bytes
    until: int | None = None  # the offset at which the pages end, once that is known
    skip: int = 0  # lines to leave out, which came before the tail
    sizes_passed: int = 0  # how many of the pane's recorded sizes have been applied

    @classmethod
    def at(cls, offset: int, stored: Stored, raw: bool) -> Reader:
        from muxcore.terminal.playback import PlainText
        from muxcore.terminal.sheet import Sheet

        offset = max(offset, 0)
        if raw:
            return cls(offset, None)
        passed = [size for size in stored.sizes if size.offset <= offset] if offset else []
        size = (passed or stored.sizes or [Size(0, stored.rows, 0)])[-1 if passed else 0]
        # The runner starts a command on the screen's second row. Later it is likely on the last.
        sheet = Sheet.starting_at(size.rows if offset else 1, size.rows, size.columns)
        sheet.doubt = size.rows if offset or not size.columns else 0
        return cls(offset, PlainText(sheet), sizes_passed=len(passed))

    @classmethod
    def resume(cls, cursor: str, raw: bool) -> Reader:
        from muxcore.terminal.playback import PlainText

        try:
            fields = json.loads(cursor)
            plain = fields.pop("plain")
            if raw:
                return cls(plain=None, **fields)
            return cls(plain=PlainText.from_json(plain), **fields)
        except (ValueError, TypeError, KeyError, AttributeError):
            raise BadInput(
                "that cursor is not from this kind of read. Start without one."
            ) from None

    @classmethod
    def before_last(cls, count: int, stored: Stored, raw: bool, deadline: Deadline) -> Reader:
        """Go back further and further, until there are enough lines and some to spare."""
        span = _STRIDE
        while True:
            start = max(stored.size - span, 0)
            trial, lines, last = cls.at(start, stored, raw), 0, "\n"
            trial.until = stored.size
            while not trial.is_at_end:
                if trial.offset > start and deadline.over:
                    raise TimedOut("the log's last lines were not found in time. Ask for fewer.")
                text = trial.read(stored, _STRIDE)
                lines, last = lines + text.count("\n"), text[-1:] or last
            lines += last != "\n"
            if start == 0 or lines > count + _SPARE_LINES:
                reader = cls.at(start, stored, raw)
                reader.skip = max(lines - count, 0)
                return reader
            span *= 4

    @property
    def cursor(self) -> str:
        return json.dumps(vars(self) | {"plain": self.plain and self.plain.to_json()})

    @property
    def is_at_end(self) -> bool:
        return self.until is not None and self.offset >= self.until

    def read(self, stored: Stored, limit: int, alone: bool = False) -> str:
        """A page. With `alone`, it ends with a line if it can, and nothing is held back."""
        while True:
            text = self._skipped(self._read(stored, limit, alone))
            if not (alone and self.skip) or self.offset >= stored.size or self.is_at_end:
                return text

    def _read(self, stored: Stored, limit: int, alone: bool) -> str:
        end = stored.size if self.until is None else self.until
        start, data = stored.read(self.offset, limit)
        if self.plain and start > self.offset:
            self.plain.note_gap(f"[muxcore: {start - self.offset:,} bytes are missing here]")
        data = data[: max(end - start, 0)]
        is_short = len(data) < limit
        if alone and not is_short:
            data = data[: data.rfind(b"\n") + 1] or data
        # Nothing will follow these bytes if they end the pages, or if a gap comes next.
        is_last = start + len(data) == self.until or (is_short and start + len(data) < end)
        self.offset = start if data else max(start, end)
        if self.plain is None:
            text, taken = codecs.utf_8_decode(data, "surrogateescape", is_last)
            self.offset += taken
            return text
        self._play(self.plain, data, stored.sizes, is_last)
        while alone and self.plain.is_tired:  # no state is carried over, so `limit` alone ends it
            self._play(self.plain, data[self.offset - start :], stored.sizes, is_last)
        if alone or self.is_at_end:
            return self.plain.sheet.take_all()
        is_waiting = self.until is None and start + len(data) >= end and not self.plain.is_tired
        return self.plain.sheet.take(but_last=self.plain.reach if is_waiting else None)

    def _play(self, plain: PlainText, data: bytes, sizes: list[Size], is_last: bool) -> None:
        """Play back `data`, which starts at the offset, until one page's work is done."""
        start, plain.sheet.steps = self.offset, 0
        for size in sizes[self.sizes_passed :]:
            if size.offset >= start + len(data):
                break
            before = data[self.offset - start : max(size.offset - start, 0)]
            self.offset += plain.feed(before, is_last=False)
            if plain.is_tired:
                return
            plain.resize(size.rows, size.columns)
            if size.is_resumed:
                plain.sheet.doubt = size.rows
            self.sizes_passed += 1
        self.offset += plain.feed(data[self.offset - start :], is_last=is_last)

    def _skipped(self, text: str) -> str:
        if not self.skip:
            return text
        *skipped, rest = text.split("\n", self.skip)
        self.skip -= len(skipped)
        return "" if self.skip else rest


Cursor = str | int

PAGE_SIZE = 256 << 10  # bytes of the log
_SMALLEST_PAGE = 512  # more than any sequence that is left for the next page


class Page(NamedTuple):
    text: str  # raw bytes that are not UTF-8 are surrogate escapes
    cursor: Cursor  # asks for what follows
    complete: bool  # nothing is missing from the log so far
    at_end: bool


def read_page(
    log: Path,
    cursor: Cursor | None = None,
    *,
    ended: bool,
    raw: bool = False,
    tail: int | None = None,
    follow: bool = False,
    limit: int = PAGE_SIZE,
    deadline: Deadline | None = None,
) -> Page:
    """The first page, or the one after `cursor`. `ended` says that the command had ended before.

    The pages end where the log did when the first was read. With `follow` they end only with the
    command, and a line is held back while it may still change.

    A page takes about a tenth of a second at most, so it may cover less than `limit` bytes, and
    may be empty before the end. A caller with a time limit checks that between pages, and
    passes it as `deadline`, which ends the search for a tail and the wait for the last bytes.

    A cursor holds the rows that may yet be redrawn. To get a short one, pass the number 0
    at first: each page is then read whole and on its own, so what is redrawn across two may be in
    both.
    """

    reader = Reader.resume(cursor, raw) if isinstance(cursor, str) else None
    if ended and (reader is None or reader.until is None):
        await_end(log, deadline)
    stored = Stored.look(log)
    if reader is None:
        reader = Reader.at(cursor if isinstance(cursor, int) else 0, stored, raw)
        if tail is not None and not cursor:
            reader = Reader.before_last(tail, stored, raw, deadline or Deadline())
    if reader.until is None and (ended or not follow):
        reader.until = stored.size
    text = reader.read(stored, max(limit, _SMALLEST_PAGE), alone=isinstance(cursor, int))
    if at_end := reader.is_at_end:
        reader.until = None  # so that the cursor can ask later for what has been added
    following = reader.offset if isinstance(cursor, int) else reader.cursor
    return Page(text, following, stored.is_complete(ended), at_end)


def last_screen(log: Path) -> str:
    """The rows that the command last showed, with some that had scrolled off. "" with no log.

    A program that leaves the alternate screen as it exits has last shown that one.
    """
    from muxcore.terminal.sheet import BLANK

    stored = Stored.look(log)
    start, end = stored.read(max(stored.size - _FAREWELL, 0), _FAREWELL)
    left = end.rfind(_LEAVES_ALTERNATE)
    reader = Reader.at(stored.size - 2 * _STRIDE, stored, raw=False)
    reader.until = start + left if left > end.rfind(_ENTERS_ALTERNATE) else stored.size
    assert reader.plain
    reader.plain.sheet.doubt = 0
    while not reader.is_at_end:
        reader.read(stored, _STRIDE)
    return "\n".join("".join(row.cells).replace(BLANK, " ") for row in reader.plain.sheet.rows)


def pages(log: Path, *, ended: bool, raw: bool = False, tail: int | None = None) -> Iterator[Page]:
    """All that the log holds now. There is always a last page, which may be empty."""
    yield (page := read_page(log, ended=ended, raw=raw, tail=tail))
    while not page.at_end:
        yield (page := read_page(log, page.cursor, ended=ended, raw=raw))
