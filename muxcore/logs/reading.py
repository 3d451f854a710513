"""Reads a log a page at a time. All that a reader needs to go on is in its cursor."""

import codecs
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from muxcore.errors import BadInput
from muxcore.logs.plain import PlainText
from muxcore.logs.sheet import KEPT_ROWS, Sheet
from muxcore.logs.stored import Stored, await_end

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
) -> Page:
    """The first page, or the one after `cursor`. `ended` says that the command had ended before.

    The pages end where the log did when the first was read. With `follow` they end only with the
    command, and a line is held back while it may still change.

    A cursor holds up to 200 lines that may yet be redrawn. To get a short one, pass the number 0
    at first: each page is then read on its own, so what is redrawn across two may be in both.
    """
    reader = _Reader.resume(cursor, raw) if isinstance(cursor, str) else None
    if ended and (reader is None or reader.until is None):
        await_end(log)
    stored = Stored.look(log)
    if reader is None:
        reader = _Reader.at(cursor if isinstance(cursor, int) else 0, stored, raw)
        if tail is not None and not cursor:
            reader = _Reader.before_last(tail, stored, raw)
    if reader.until is None and (ended or not follow):
        reader.until = stored.size
    text = reader.read(stored, max(limit, _SMALLEST_PAGE), alone=isinstance(cursor, int))
    if at_end := reader.is_at_end:
        reader.until = None  # so that the cursor can ask later for what has been added
    following = reader.offset if isinstance(cursor, int) else json.dumps(reader, default=vars)
    return Page(text, following, stored.is_complete(ended), at_end)


def pages(log: Path, *, ended: bool, raw: bool = False, tail: int | None = None) -> Iterator[Page]:
    """All that the log holds now. There is always a last page, which may be empty."""
    yield (page := read_page(log, ended=ended, raw=raw, tail=tail))
    while not page.at_end:
        yield (page := read_page(log, page.cursor, ended=ended, raw=raw))


@dataclasses.dataclass
class _Reader:
    offset: int
    plain: PlainText | None  # None for raw bytes
    until: int | None = None  # the offset at which the pages end, once that is known
    skip: int = 0  # lines to leave out, which came before the tail

    @classmethod
    def at(cls, offset: int, stored: Stored, raw: bool) -> "_Reader":
        return cls(max(offset, 0), None if raw else PlainText(Sheet(stored.rows)))

    @classmethod
    def resume(cls, cursor: str, raw: bool) -> "_Reader":
        try:
            fields = json.loads(cursor)
            plain = fields.pop("plain")
            if raw:
                return cls(plain=None, **fields)
            return cls(plain=PlainText(Sheet(**plain.pop("sheet")), **plain), **fields)
        except (ValueError, TypeError, KeyError, AttributeError):
            raise BadInput(
                "that cursor is not from this kind of read. Start without one."
            ) from None

    @classmethod
    def before_last(cls, count: int, stored: Stored, raw: bool) -> "_Reader":
        """Go back further and further, until there are enough lines and some to spare."""
        span = PAGE_SIZE
        while True:
            start = max(stored.size - span, 0)
            trial, lines, last = cls.at(start, stored, raw), 0, "\n"
            trial.until = stored.size
            while not trial.is_at_end:
                text = trial.read(stored, PAGE_SIZE)
                lines, last = lines + text.count("\n"), text[-1:] or last
            lines += last != "\n"
            if start == 0 or lines > count + KEPT_ROWS:
                reader = cls.at(start, stored, raw)
                reader.skip = max(lines - count, 0)
                return reader
            span *= 4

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
            self.plain.sheet.clear()
            self.plain.sheet.write(f"[muxcore: {start - self.offset:,} bytes are missing here]\n")
        data = data[: max(end - start, 0)]
        is_short = len(data) < limit
        if alone and not is_short:
            data = data[: data.rfind(b"\n") + 1] or data
        # Nothing will follow these bytes if they end the pages, or if a gap comes next.
        is_last = start + len(data) == self.until or (is_short and start + len(data) < end)
        if self.plain is None:
            text, taken = codecs.utf_8_decode(data, "surrogateescape", is_last)
        else:
            text, taken = "", self.plain.feed(data, is_last=is_last)
        self.offset = start + taken if data else max(start, end)
        if self.plain is None:
            return text
        if alone or self.is_at_end:
            return self.plain.sheet.take_all()
        is_waiting = self.until is None and start + len(data) >= end
        return self.plain.sheet.take(but_last=self.plain.reach if is_waiting else None)

    def _skipped(self, text: str) -> str:
        if not self.skip:
            return text
        *skipped, rest = text.split("\n", self.skip)
        self.skip -= len(skipped)
        return "" if self.skip else rest
