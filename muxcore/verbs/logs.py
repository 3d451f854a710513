import contextlib
import dataclasses
import threading
from collections.abc import Iterator
from dataclasses import KW_ONLY
from typing import Annotated, Literal, NamedTuple

from muxcore import logs
from muxcore.context import Context
from muxcore.errors import BadInput, PaneGone
from muxcore.journal import launches
from muxcore.launches import panes
from muxcore.launches.evidence import reconcile
from muxcore.launches.folder import LaunchFolder
from muxcore.model.options import Option
from muxcore.model.records import LaunchRecord
from muxcore.verbs import refs
from muxcore.verbs.request import Caller, Ref, Request

_LONGEST_WAIT = 10.0  # seconds, after which a follower gets an empty page and asks again
_LARGEST_PAGE = 16 << 20


class Log(NamedTuple):
    output: str
    complete: bool  # nothing is missing from it


class LogPage(NamedTuple):
    text: str  # raw bytes that are not UTF-8 are surrogate escapes
    cursor: str | int
    complete: bool
    at_end: bool
    source: Literal["log", "screen"]
    launch: str  # its id. Ask for the next page by this, since a name may pass to another
    has_transcript: bool = False


class ReadLog(Request[LogPage]):
    """Print all that a command has printed.

    One request gives the first page, or the one after `cursor`. With `follow`, it waits some
    seconds for more. With no recording, the one page is the screen.
    """

    verb = "logs"
    task = "look and wait"
    examples = ("build", "server --follow --tail 20")
    only_reads = True
    tool = """Read all that a command has printed, as plain text, a page at a time. `complete` is
    false if some was never recorded."""

    ref: Ref
    _: KW_ONLY
    follow: Annotated[bool, Option("go on printing until the command ends", for_models=False)] = (
        False
    )
    tail: Annotated[int | None, Option("start with the last N lines", "N")] = None
    raw: Annotated[
        bool, Option("print the bytes as they were, with their escape sequences", for_models=False)
    ] = False
    cursor: str | int | None = None
    limit: int = logs.PAGE_SIZE

    @property
    def follows(self) -> bool:
        return self.follow

    def perform(self, context: Context) -> LogPage:
        if self.tail is not None and self.tail < 0:
            raise BadInput(f"tail is a number of lines, so it cannot be {self.tail}.")
        # An id means that very launch, also if its agent has gone on in another.
        by_id = launches.find(context.journal, self.ref)
        record = by_id or refs.one_launch(context.journal, self.ref)
        record = reconcile(context.journal, record.id)
        log = LaunchFolder(context.journal.root, record.id) / "log"
        limit, cursor = context.deadline.within(_LONGEST_WAIT), self.cursor
        while True:
            size = logs.size_of(log)
            page = self._page(context, record, cursor)
            if page.text or page.at_end or not self.follow or limit.over:
                return page._replace(has_transcript=record.has_agent)
            if page.cursor == cursor:  # it has caught up
                while record.is_live and logs.size_of(log) == size and not limit.over:
                    limit.pause(0.05)
                    record = reconcile(context.journal, record.id)
            cursor = page.cursor

    def _page(self, context: Context, record: LaunchRecord, cursor: str | int | None) -> LogPage:
        folder = LaunchFolder(context.journal.root, record.id)
        if not (record.is_live or folder.claim() == "runner") and not logs.size_of(folder / "log"):
            return self._screen(context, record)  # it never ran, so no recorder is worth awaiting
        page = logs.read_page(
            folder / "log",
            cursor,
            ended=not record.is_live,
            raw=self.raw,
            tail=self.tail,
            follow=self.follow,
            limit=min(self.limit, _LARGEST_PAGE),
            deadline=context.deadline,
        )
        if page.at_end and not page.complete and not logs.size_of(folder / "log"):
            if not logs.is_recorded(folder / "log"):
                return self._screen(context, record)
            with contextlib.suppress(PaneGone):
                return self._screen(context, record)
        return LogPage(*page, "log", record.id)

    def _screen(self, context: Context, record: LaunchRecord) -> LogPage:
        text = panes.screen_output(context, record)
        lines = [f"{line}\n" for line in text.split("\n")] if text else []
        first = 0 if self.tail is None else max(len(lines) - self.tail, 0)
        return LogPage("".join(lines[first:]), 0, False, True, "screen", record.id)


def pages(
    caller: Caller, request: ReadLog, cancel: threading.Event | None = None
) -> Iterator[LogPage]:
    """From that request's page to the last, or until `cancel` is set."""
    while True:
        yield (page := caller.call(request, cancel=cancel))
        if page.at_end or (cancel and cancel.is_set()):
            return
        request = dataclasses.replace(request, ref=page.launch, cursor=page.cursor, tail=None)
