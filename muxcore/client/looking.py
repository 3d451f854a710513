"""Requests that only look."""

import contextlib
from collections.abc import Iterable
from typing import ClassVar, Literal, NamedTuple

from muxcore.agents.activity import observe
from muxcore.client import refs
from muxcore.client.request import Request
from muxcore.context import Context
from muxcore.errors import BadInput
from muxcore.journal import Journal, launches, runs
from muxcore.journal.launches import piled_up
from muxcore.launches import panes
from muxcore.launches.evidence import status_of
from muxcore.model.documents import Index, LaunchStatus, RunStatus
from muxcore.model.durations import Duration, seconds_or_none
from muxcore.model.launches import LaunchRecord
from muxcore.model.runs import RunRecord
from muxcore.plugins import agents, backends
from muxcore.plugins.agents import AgentReport as AgentReport
from muxcore.plugins.backends import BackendReport as BackendReport
from muxcore.protocol import Pane
from muxcore.runs.lookout import enforce_ready_limit, refresh

RECENT_LAUNCHES, RECENT_RUNS = 50, 10


class Target(NamedTuple):
    kind: Literal["launch", "run", "job"]
    ref: str  # one that always names this very thing
    plan: str = ""


class Report(NamedTuple):
    """Where one thing stands. A job's status is that of its run, with that job alone."""

    kind: Literal["launch", "run", "job"]
    ref: str  # as it was given
    status: LaunchStatus | RunStatus
    matched: bool = False  # it met the condition of a wait
    no_match: str | None = None  # says that it ended with that condition unmet


class Find(Request[Target]):
    only_reads: ClassVar = True
    ref: str
    narrow_to: Literal["job", "launch"] | None = None

    def perform(self, context: Context) -> Target:
        find = {None: refs.resolve, "job": refs.launch_or_job, "launch": refs.one_launch}
        found = find[self.narrow_to](context.journal, self.ref)
        if isinstance(found, LaunchRecord):
            return Target("launch", found.id)
        if isinstance(found, RunRecord):
            return Target("run", found.id, found.plan)
        return Target("job", found.ref, runs.stored_run(context.journal, found.run).plan)


class Status(Request[Report]):
    only_reads: ClassVar = True
    ref: str

    def perform(self, context: Context) -> Report:
        return report_on(context, self.ref, refs.resolve(context.journal, self.ref))


class List(Request[Index]):
    """What is live or unfinished, and what is recent."""

    only_reads: ClassVar = True
    all: bool = False

    def perform(self, context: Context) -> Index:
        journal = context.journal
        refresh(context, launches.live(journal))
        found = launches.live_and_recent(journal, -1 if self.all else RECENT_LAUNCHES)
        found_runs = runs.unfinished_and_recent(journal, -1 if self.all else RECENT_RUNS)
        of_runs = []
        for run in found_runs:
            with contextlib.suppress(BadInput):  # it has been pruned meanwhile
                of_runs.append(_run_status(journal, run))
        of_launches = tuple(status_of(journal, record) for record in found)
        return Index(of_launches, tuple(of_runs), piled_up(journal))


class Wait(Request[tuple[Report, ...]]):
    """Until all have ended or met a condition; with `any`, until the first has."""

    only_reads: ClassVar = True
    refs: tuple[str, ...]
    any: bool = False
    idle: Duration | None = None
    timeout: Duration | None = None
    until: tuple[str, ...] = ()
    output: str | None = None

    def perform(self, context: Context) -> tuple[Report, ...]:
        from muxcore.runs.waits import Condition, wait

        needs_pane = self.until or self.output is not None
        find = refs.launch_or_job if needs_pane else refs.resolve
        named = {ref: find(context.journal, ref) for ref in self.refs}
        limited = context.within(seconds_or_none(self.timeout, "timeout"))
        idle = seconds_or_none(self.idle, "idle time")
        ended = wait(limited, named, self.any, Condition(limited, self.until, self.output, idle))
        return tuple(
            report_on(context, ref, named[ref])._replace(
                matched=ended[ref].matched, no_match=ended[ref].no_match
            )
            for ref in (ended if self.any else self.refs)
        )


class Capture(Request[str]):
    only_reads: ClassVar = True
    ref: str

    def perform(self, context: Context) -> str:
        return panes.capture(context, refs.one_launch(context.journal, self.ref))


class IsViewed(Request[bool]):
    """Is the launch's pane on someone's screen?"""

    only_reads: ClassVar = True
    ref: str

    def perform(self, context: Context) -> bool:
        return panes.is_viewed(context, refs.one_launch(context.journal, self.ref))


class PaneHandle(Request[Pane]):
    only_reads: ClassVar = True
    ref: str

    def perform(self, context: Context) -> Pane:
        return panes.locate(context, refs.one_launch(context.journal, self.ref))[1]


class ListBackends(Request[tuple[BackendReport, ...]]):
    only_reads: ClassVar = True
    uses_journal: ClassVar = False

    def perform(self, context: Context) -> tuple[BackendReport, ...]:
        return backends.reports(context.plugins)


class ListAgents(Request[tuple[AgentReport, ...]]):
    only_reads: ClassVar = True
    uses_journal: ClassVar = False

    def perform(self, context: Context) -> tuple[AgentReport, ...]:
        return agents.reports(context.plugins)


def no_match_in(reports: Iterable[Report]) -> str:
    """What the reports of a wait say was left unmet. Empty if nothing was."""
    return "\n".join(report.no_match for report in reports if report.no_match)


def report_on(context: Context, ref: str, found: refs.Named) -> Report:
    journal = context.journal
    if isinstance(found, LaunchRecord):
        enforce_ready_limit(context, found)
        return Report("launch", ref, status_of(journal, observe(context, found.id)))
    refresh(context, launches.belonging_to(journal, found))
    if isinstance(found, RunRecord):
        return Report("run", ref, _run_status(journal, found))
    return Report("job", ref, _run_status(journal, runs.stored_run(journal, found.run), found.name))


def _run_status(journal: Journal, run: RunRecord, only_job: str | None = None) -> RunStatus:
    from muxcore.runs.status import run_status  # many callers have no runs

    return run_status(journal, run, only_job)
