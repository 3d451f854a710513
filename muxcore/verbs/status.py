import contextlib
from dataclasses import KW_ONLY
from typing import Annotated

from muxcore.agents import accounts
from muxcore.agents.activity import observe
from muxcore.context import Context
from muxcore.errors import NotFound
from muxcore.journal import launches, runs
from muxcore.launches.evidence import status_of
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
    examples = ("", "plan.toml --json", "--host one --host two")
    only_reads = True
    hosts = "many"
    spans_fleet = True
    tool = """Show one launch, run or job; or, with no `ref`, all that is live or recent. An agent's
    `activity` is starting, idle, working, blocked (see `dialog` and `options`), limited or
    unknown."""

    _: KW_ONLY
    all: Annotated[bool, Option("list the older launches and runs too")] = False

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


def report_on(context: Context, ref: str, found: refs.Named) -> Report:
    journal = context.journal
    if isinstance(found, LaunchRecord):
        enforce_ready_limit(context, found)
        return Report("launch", ref, status_of(journal, observe(context, found.id).launch))
    refresh(context, launches.belonging_to(journal, found))
    if isinstance(found, RunRecord):
        return Report("run", ref, run_status(journal, found))
    return Report("job", ref, run_status(journal, runs.stored_run(journal, found.run), found.name))
