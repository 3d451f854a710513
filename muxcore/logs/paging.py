"""Reads a log a page at a time. All that a reader needs to go on is in its cursor."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from muxcore.logs.stored import Stored, await_end
from muxcore.system.deadline import Deadline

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
    from muxcore.logs.reader import Reader  # slow to import, and a launch reads nothing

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


def pages(log: Path, *, ended: bool, raw: bool = False, tail: int | None = None) -> Iterator[Page]:
    """All that the log holds now. There is always a last page, which may be empty."""
    yield (page := read_page(log, ended=ended, raw=raw, tail=tail))
    while not page.at_end:
        yield (page := read_page(log, page.cursor, ended=ended, raw=raw))
