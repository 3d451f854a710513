import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY
from typing import Annotated

from muxcore.context import Context
from muxcore.launches.folder import LaunchFolder
from muxcore.launches.waiters import waiting_for
from muxcore.model.documents import Report
from muxcore.model.options import Duration, Option, seconds_or_none
from muxcore.model.records import LaunchRecord
from muxcore.runs.waits import WaitCondition, wait
from muxcore.verbs import refs
from muxcore.verbs.request import REFS, Request
from muxcore.verbs.status import report_on

_MOST_HELD = 64  # launches that a wait keeps `prune` from, as each takes a file descriptor


class Wait(Request[tuple[Report, ...]]):
    """Wait for launches, runs or jobs."""

    verb = "wait"
    task = "look and wait"
    examples = ("build docs --any", "agent --until idle,blocked", "server --output Listening")
    only_reads = True
    caller_waits = True
    spans_fleet = True
    tool = """Wait until launches, runs or jobs have ended, and return their statuses. A long wait
    returns early, with `timed_out` and `next`."""

    refs: Annotated[Sequence[str], REFS]
    _: KW_ONLY
    any: Annotated[bool, Option("return when the first does, and name it alone")] = False
    until: Annotated[
        Sequence[str],
        Option("return when its agent is, say, idle or blocked", "ACTIVITY,...", commas=True),
    ] = ()
    output: Annotated[
        str | None,
        Option("return once it has printed a match; fail if it ends with none", "REGEX", once=True),
    ] = None
    idle: Annotated[
        Duration | None, Option("also return once it has been still this long", "T")
    ] = None
    timeout: Annotated[
        Duration | None, Option("give up, stopping nothing (default: never)", "T")
    ] = None

    def perform(self, context: Context) -> tuple[Report, ...]:
        needs_pane = self.until or self.output is not None
        find = refs.launch_or_job if needs_pane else refs.resolve
        named = {ref: find(context.journal, ref) for ref in self.refs}
        limited = context.within(seconds_or_none(self.timeout, "timeout"))
        idle = seconds_or_none(self.idle, "idle time")
        condition = WaitCondition(limited, self.until, self.output, idle)
        with contextlib.ExitStack() as held:
            for launch in [e for e in named.values() if isinstance(e, LaunchRecord)][:_MOST_HELD]:
                held.enter_context(waiting_for(LaunchFolder(context.journal.root, launch.id)))
            ended = wait(limited, named, self.any, condition)
            return tuple(
                report_on(context, ref, named[ref])._replace(
                    matched=ended[ref].matched, no_match=ended[ref].no_match
                )
                for ref in (ended if self.any else self.refs)
            )


def no_match_in(reports: Iterable[Report]) -> str:
    """What the reports of a wait say was left unmet. Empty if nothing was."""
    return "\n".join(report.no_match for report in reports if report.no_match)
