import dataclasses
import os
import re
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import KW_ONLY
from typing import Annotated, NamedTuple

from muxcore.context import Context
from muxcore.errors import BadInput, Refused
from muxcore.hints import hint
from muxcore.model.options import Option
from muxcore.model.work import Changes
from muxcore.verbs.clean import worktrees_named
from muxcore.verbs.merge import usual_target
from muxcore.verbs.request import Caller, Ref, Request
from muxcore.worktrees import changes
from muxcore.worktrees.changes import Span
from muxcore.worktrees.notes import Worktree

PAGE_SIZE, LARGEST_PAGE = 1 << 20, 16 << 20  # bytes
_CURSOR = re.compile(r"((?:[0-9a-f]{40,64}\.[0-9a-f]{40,64},)+)([0-9]{1,18})")


class DiffPage(NamedTuple):
    text: str  # bytes that are not UTF-8 are surrogate escapes
    cursor: str | None  # of the next page, if there is one
    branch: str
    worktree: str
    changes: Changes  # of the whole diff
    target: str | None  # the branch that `merge` would choose


class Diff(Request[DiffPage]):
    """Show a worktree against its base, uncommitted work included.

    One request gives the first page, or the one at `cursor`. All pages show the worktree as it was
    for the first.
    """

    verb = "diff"
    task = "look and wait"
    examples = ("plan.toml:fix", "fix --stat")
    only_reads = True
    tool = """Read what a job or a launch has changed in its worktree, committed or not, as a git
    diff, a page at a time."""

    ref: Ref
    _: KW_ONLY
    stat: Annotated[bool, Option("only count the changes to each file")] = False
    to_terminal: bool = False  # so it is in colour, unless the user has told git otherwise
    cursor: str | None = None
    limit: int = PAGE_SIZE

    def perform(self, context: Context) -> DiffPage:
        worktree = self._worktree(context)
        spans, start = _parse(self.cursor) if self.cursor else (changes.spans(worktree), 0)
        if not spans:
            raise Refused(
                f"nothing is known of the worktree of {self.ref}: it has not been made yet, or it "
                f"is gone. See {hint('status', self.ref)}."
            )
        limit = min(max(self.limit, 4), LARGEST_PAGE)
        with tempfile.TemporaryFile(buffering=0) as file:
            changes.write_diff(worktree, spans, file, stat=self.stat, to_terminal=self.to_terminal)
            file.seek(start)
            data, cursor = file.read(limit + 1), None
        if len(data) > limit:
            data = _whole(data)
            cursor = "".join(f"{old}.{new}," for old, new in spans) + str(start + len(data))
        text, total = data.decode(errors="surrogateescape"), changes.total(worktree, spans)
        target = usual_target(context.journal, self.ref)
        return DiffPage(text, cursor, worktree.branch, os.fspath(worktree.path), total, target)

    def _worktree(self, context: Context) -> Worktree:
        found = worktrees_named(context.journal, self.ref)
        if len(found) != 1:
            raise BadInput(
                f"{self.ref} has {len(found) or 'no'} worktrees. Name one job, as RUN:JOB. "
                f"See {hint('status', self.ref)}."
            )
        return found[0]


def diff_pages(
    caller: Caller, request: Diff, cancel: threading.Event | None = None
) -> Iterator[DiffPage]:
    """From that request's page to the last, or until `cancel` is set."""
    while True:
        yield (page := caller.call(request, cancel=cancel))
        if page.cursor is None or (cancel and cancel.is_set()):
            return
        request = dataclasses.replace(request, cursor=page.cursor)


def _parse(cursor: str) -> tuple[list[Span], int]:
    if not (match := _CURSOR.fullmatch(cursor)):
        raise BadInput("the cursor is not one that `diff` gave. Leave it out, to start again.")
    return re.findall(r"(\w+)\.(\w+)", match[1]), int(match[2])


def _whole(data: bytes) -> bytes:
    """Less its last byte, and ending with a whole line, or else with a whole character."""
    if end := data.rfind(b"\n", 0, -1) + 1:
        return data[:end]
    starts = (at for at in range(-1, -5, -1) if data[at] & 0xC0 != 0x80)
    return data[: next(starts, -1)]
