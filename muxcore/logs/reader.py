"""A reader's place in a log, with the lines that it is yet to be given."""

import codecs
import dataclasses
import json

from muxcore.errors import BadInput
from muxcore.logs.plain import PlainText
from muxcore.logs.sheet import KEPT_ROWS, Sheet
from muxcore.logs.stored import Stored

_STRIDE = 256 << 10  # bytes, in the search for the last lines


@dataclasses.dataclass
class Reader:
    offset: int
    plain: PlainText | None  # None for raw bytes
    until: int | None = None  # the offset at which the pages end, once that is known
    skip: int = 0  # lines to leave out, which came before the tail

    @classmethod
    def at(cls, offset: int, stored: Stored, raw: bool) -> "Reader":
        return cls(max(offset, 0), None if raw else PlainText(Sheet(stored.rows)))

    @classmethod
    def resume(cls, cursor: str, raw: bool) -> "Reader":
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
    def before_last(cls, count: int, stored: Stored, raw: bool) -> "Reader":
        """Go back further and further, until there are enough lines and some to spare."""
        span = _STRIDE
        while True:
            start = max(stored.size - span, 0)
            trial, lines, last = cls.at(start, stored, raw), 0, "\n"
            trial.until = stored.size
            while not trial.is_at_end:
                text = trial.read(stored, _STRIDE)
                lines, last = lines + text.count("\n"), text[-1:] or last
            lines += last != "\n"
            if start == 0 or lines > count + KEPT_ROWS:
                reader = cls.at(start, stored, raw)
                reader.skip = max(lines - count, 0)
                return reader
            span *= 4

    @property
    def cursor(self) -> str:
        return json.dumps(self, default=vars)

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
