"""A page of a conversation, a log or a diff, of a size that a phone can take. These calls block."""

import collections
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from muxcore.client import Client
from muxcore.errors import TimedOut
from muxcore.model.transcripts import compact
from muxcore.model.work import Changes
from muxcore.verbs.capture import Capture
from muxcore.verbs.diff import Diff
from muxcore.verbs.logs import ReadLog, pages
from muxcore.verbs.transcript import ReadTranscript
from muxcore.web import diffs

_ENTRIES, _ENTRY_SIZE = 40, 3000  # on a page; and the characters after which one counts as two
_LINES, _LINE_SIZE = 300, 300
_PAGE_BYTES = 40_000  # of a diff, or of a log that is read from its start
_DIFF_LINES = 1000


class Piece(NamedTuple):
    kind: str
    text: str
    goes_on: bool = False  # from the piece before it


class Passage(NamedTuple):
    pieces: Sequence[Piece]
    has_earlier: bool = False
    next_offset: int | None = None  # in a log that is read from its start

    @property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces).rstrip()


class Patch(NamedTuple):
    files: Sequence[diffs.File]
    changes: Changes
    branch: str
    cursor: str | None
    following: diffs.Place


def conversation(ref: str, back: int, client: Client, cancel: threading.Event) -> Passage:
    """`back` counts pages from the end."""
    request = ReadTranscript(ref, tail=_ENTRIES * (back + 1) + 1, is_glance=True)
    pieces = (
        Piece(entry.kind, text, goes_on=number > 0)
        for entry in client.call(request, cancel=cancel).entries
        for number, text in enumerate(_cut(entry.text.strip("\n"), _ENTRY_SIZE))
    )
    return _from_end(pieces, _ENTRIES, back)


def log(launch: str, back: int, client: Client, cancel: threading.Event) -> Passage:
    found = pages(client, ReadLog(launch, tail=_LINES * (back + 1) + 1), cancel)
    lines = (line for page in found for line in page.text.splitlines(keepends=True))
    pieces = (Piece("output", text) for line in lines for text in _cut(line, _LINE_SIZE))
    passage = _from_end(pieces, _LINES, back)
    if cancel.is_set():
        raise TimedOut("that part of the log was not reached in time. Read it from its start.")
    return passage


def log_from(launch: str, offset: int, client: Client, cancel: threading.Event) -> Passage:
    page = client.call(ReadLog(launch, cursor=offset, limit=_PAGE_BYTES), cancel=cancel)
    return Passage([Piece("output", page.text)], False, None if page.at_end else int(page.cursor))


def screen(launch: str, client: Client, cancel: threading.Event) -> Passage:
    shown = client.call(Capture(launch, is_glance=True), cancel=cancel)
    lines = compact(shown).rstrip().split("\n")[-_LINES:]
    return Passage([Piece("output", f"{line.rstrip()}\n") for line in lines])


def patch(
    ref: str, cursor: str | None, start: diffs.Place, client: Client, cancel: threading.Event
) -> Patch:
    page = client.call(Diff(ref, cursor=cursor, limit=_PAGE_BYTES), cancel=cancel)
    if len(lines := page.text.split("\n")) > _DIFF_LINES + 1:
        size = len("\n".join(lines[:_DIFF_LINES]).encode(errors="surrogateescape")) + 1
        page = client.call(Diff(ref, cursor=cursor, limit=size), cancel=cancel)
    files, following = diffs.parse(page.text, start)
    return Patch(files, page.changes, page.branch, page.cursor, following)


def _from_end(pieces: Iterable[Piece], size: int, back: int) -> Passage:
    last = list(collections.deque(pieces, size * (back + 1) + 1))
    rest = last[: max(len(last) - size * back, 0)]
    return Passage(rest[-size:], has_earlier=len(rest) > size)


def _cut(text: str, size: int) -> Iterator[str]:
    """At the end of a line, where there is one."""
    start = 0
    while len(text) - start > size:
        end = text.rfind("\n", start, start + size) + 1 or start + size
        yield text[start:end]
        start = end
    yield text[start:]
