import contextlib
from dataclasses import KW_ONLY
from typing import Annotated

from muxcore.agents import accounts
from muxcore.agents.activity import observe
from muxcore.context import Context
from muxcore.errors import NotFound
from muxcore.journal import launches, runs
from muxcore.launches.evidence import note_seen, status_of
from muxcore.line import StatusLine, status_line
from muxcore.model.documents import Index, Report
from muxcore.model.options import Option
from muxcore.model.records import LaunchRecord, RunRecord
from muxcore.runs.lookout import enforce_ready_limit, refresh
from muxcore.runs.status import run_status
from muxcore.verbs import refs
from muxcore.verbs.request import Request

RECENT_LAUNCHES, RECENT_RUNS = 50, 10


class List(Request[Index]):
    """List what is live, unfinished or recent, or show one thing in detail."""

    verb = "status"
    task = "look and wait"
    examples = ("", "plan.toml --json", "--line", "--host one --host two")
    only_reads = True
    hosts = "many"
    spans_fleet = True
    tool = """Show one launch, run or job; or, with no `ref`, a summary of what is live or recent.
    An agent's `activity` is starting, idle, working, blocked (its own status has `dialog` and
    `options`), limited or unknown."""

    _: KW_ONLY
    all: Annotated[bool, Option("list what ended long ago too, and each job's launches")] = False

    def perform(self, context: Context) -> Index:
        journal = context.journal
        refresh(context, launches.live(journal))
        recent = launches.live_and_recent(journal, -1 if self.all else RECENT_LAUNCHES)
        found = accounts.close_all(context, recent)
        found_runs = runs.unfinished_and_recent(journal, -1 if self.all else RECENT_RUNS)
        of_runs = []
        for run in found_runs:
            with contextlib.suppress(NotFound):  # it has been pruned meanwhile
                of_runs.append(run_status(journal, run))
        of_launches = tuple(status_of(journal, record) for record in found)
        return Index(of_launches, tuple(of_runs), launches.piled_up(journal))


class Status(Request[Report]):
    verb = "status.one"
    only_reads = True

    ref: str

    def perform(self, context: Context) -> Report:
        return report_on(context, self.ref, refs.resolve(context.journal, self.ref))


class ReadLine(Request[StatusLine]):
    """Count what is live, for a status bar or a prompt. It waits for nothing."""

    verb = "status.line"
    only_reads = True
    uses_journal = False

    def perform(self, context: Context) -> StatusLine:
        return status_line(context.journal.root)


class NoteSeen(Request[None]):
    """For a display that knows when a person has looked at a launch."""

    verb = "status.seen"
    only_reads = True

    ref: str

    def perform(self, context: Context) -> None:
        note_seen(context.journal, refs.one_launch(context.journal, self.ref))


def report_on(context: Context, ref: str, found: refs.Named) -> Report:
    journal = context.journal
    if isinstance(found, LaunchRecord):
        enforce_ready_limit(context, found)
        return Report("launch", ref, status_of(journal, observe(context, found.id).launch))
    refresh(context, launches.belonging_to(journal, found))
    if isinstance(found, RunRecord):
        return Report("run", ref, run_status(journal, found))
    return Report("job", ref, run_status(journal, runs.stored_run(journal, found.run), found.name))
