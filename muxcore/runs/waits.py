"""Waiting for launches, runs and jobs. A caller that stops waiting stops nothing else."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple, get_args

from muxcore.agent_protocol import Activity
from muxcore.agents.activity import observe
from muxcore.context import Context
from muxcore.errors import BackendError, BadInput, PaneGone, TimedOut
from muxcore.hints import hint
from muxcore.journal import Journal, launches, messages, runs
from muxcore.launches import evidence, panes
from muxcore.launches.search import OutputSearch
from muxcore.model.records import AttemptRecord, JobRecord, LaunchRecord, RunRecord
from muxcore.monitor import USUAL, pause_until_change
from muxcore.runs.lease import Lease
from muxcore.runs.lookout import enforce_ready_limit, refresh
from muxcore.system.processes import ProcessId

_WRAPPER = 5.0  # seconds that a command has to turn out to be an agent

Awaited = LaunchRecord | RunRecord | JobRecord


class WaitCondition:
    """What ends a wait early: an activity, a pattern in the output, or a time of stillness."""

    def __init__(
        self, context: Context, until: Sequence[str], output: str | None, idle: float | None
    ) -> None:
        if unknown := set(until) - set(get_args(Activity)):
            choices = ", ".join(get_args(Activity))
            raise BadInput(f"{min(unknown)!r} is no activity. Choose from: {choices}.")
        self._context, self._until, self._idle = context, until, idle
        self._output = None if output is None else OutputSearch(context, output)
        self._last: dict[str, tuple[int, float]] = {}
        self.reads_output = output is not None

    @property
    def interval(self) -> float:
        """Seconds until it is worth checking again."""
        longest = USUAL if self._until or self._output else 60.0
        return longest if self._idle is None else min(longest, 0.5, max(0.02, self._idle / 8))

    def check_applies(self, launch: LaunchRecord) -> None:
        if not self._until or launch.has_agent:
            return
        if launch.agent is None and launch.is_live and not self._context.deadline.over:
            young = not launch.process or ProcessId.parse(launch.process).age() < _WRAPPER
            if young or observe(self._context, launch.id).launch.agent:
                return
        raise BadInput(
            f"launch {launch.id} is no known agent, so it has no activity. Wait with --idle or "
            "--output instead, or name the agent with `launch --agent`."
        )

    def has_printed(self, launches: Sequence[LaunchRecord]) -> bool:
        return any(self._output and self._output.finds_it(launch) for launch in launches)

    def is_searching(self, launches: Sequence[LaunchRecord]) -> bool:
        """Whether some of what they have printed is yet to be searched."""
        return any(self._output and self._output.is_behind(launch) for launch in launches)

    def is_met(self, launch: LaunchRecord) -> bool:
        """Whether the launch meets the condition by its activity or its stillness."""
        if launch.state != "running" or not (self._until or self._idle is not None):
            return False
        deadline = self._context.deadline
        try:
            with deadline.for_plugins():
                fresh = refresh(self._context, [launch])
                return any(now.activity in self._until or self._is_still(now) for now in fresh)
        except BackendError as error:
            if isinstance(error, PaneGone) or deadline.over:
                return False
            raise

    def missed_by_ending(self) -> str | None:
        """What an ending leaves unmet, worded to follow "it ended". An ending counts as idle."""
        if self._idle is not None or "idle" in self._until:
            return None
        missed = [f"with no match of {self._output.pattern[:80]!r}"] if self._output else []
        missed += [f"while it was not {' or '.join(self._until)}"] if self._until else []
        return " and ".join(missed) or None

    def caveat(self) -> str:
        """A sentence to add to the news that there was no match."""
        if self._output and self._output.gave_up():
            return " The pattern was too slow to be tried on all of the output, so simplify it."
        return ""

    def _is_still(self, launch: LaunchRecord) -> bool:
        if self._idle is None:
            return False
        if launch.activity in ("starting", "working"):
            self._last.pop(launch.id, None)
            return False
        at_rest = launch.activity in ("idle", "blocked", "limited")
        seen = hash(launch.activity if at_rest else panes.capture(self._context, launch))
        now = self._context.deadline.clock.now()
        if self._last.setdefault(launch.id, (seen, now))[0] != seen:
            self._last[launch.id] = (seen, now)
        return now - self._last[launch.id][1] >= self._idle


class _Standing(NamedTuple):
    """Where an awaited launch, job or run stands now."""

    ended_at: float | None
    launch: LaunchRecord | None = None  # the launch that may meet the condition
    printers: tuple[LaunchRecord, ...] = ()  # the launches whose output counts


class WaitResult(NamedTuple):
    at: float
    matched: bool = False  # it met the condition
    no_match: str | None = None  # says that it ended, and what it left unmet


def wait(
    context: Context, awaited: Mapping[str, Awaited], first: bool, condition: WaitCondition
) -> dict[str, WaitResult]:
    """Wait until each thing has ended or met the condition; with `first`, until one thing has.

    A thing that ends with the condition unmet does not count as the first.
    """
    results: dict[str, WaitResult] = {}
    while True:
        left = {
            ref: _standing(context, thing, condition.reads_output)
            for ref, thing in awaited.items()
            if ref not in results
        }
        for ref, seen in list(left.items()):
            if seen.launch and isinstance(awaited[ref], LaunchRecord):
                condition.check_applies(seen.launch)
            if result := _judge(ref, seen, condition):
                results[ref] = result
                del left[ref]
        if first and (good := [ref for ref in results if not results[ref].no_match]):
            earliest = min(good, key=lambda ref: results[ref].at)
            return {earliest: results[earliest]}
        if not left:
            return results
        if context.deadline.over:
            raise TimedOut(
                f"gave up waiting for {', '.join(left)}. Nothing was stopped; you can wait again."
                f"{condition.caveat()}"
            )
        if any(condition.is_searching(seen.printers) for seen in left.values()):
            continue
        watched = [seen.launch for seen in left.values() if seen.launch and seen.launch.is_live]
        # The end of a launch wakes its waiters, but the end of a run or a job does not.
        only_launches = all(isinstance(awaited[ref], LaunchRecord) for ref in left)
        longest = min(condition.interval, 60 if only_launches else USUAL)
        pause_until_change(context, watched, longest)


def _judge(ref: str, seen: _Standing, condition: WaitCondition) -> WaitResult | None:
    if condition.has_printed(seen.printers) or (seen.launch and condition.is_met(seen.launch)):
        return WaitResult(seen.ended_at or time.time(), matched=True)
    if not seen.ended_at or condition.is_searching(seen.printers):
        return None
    if missed := condition.missed_by_ending():
        advice = f"See {hint('status', ref)}.{condition.caveat()}"
        return WaitResult(seen.ended_at, no_match=f"{ref} ended {missed}. {advice}")
    return WaitResult(seen.ended_at)


def _standing(context: Context, thing: Awaited, with_output: bool) -> _Standing:
    journal = context.journal
    if isinstance(thing, LaunchRecord):
        enforce_ready_limit(context, journal.reread(thing) or thing)
        launch = evidence.reconcile(journal, thing.id, context.deadline.clock)
        if not launch.is_live:
            panes.keep_last_screen(context, launch)
        if launch.succeeded and launch.close_on_success and not launch.pane_closed:
            with contextlib.suppress(BackendError):  # its runner is seeing to it too
                panes.close(context, launch)
        return _Standing(launch.ended_at, launch, (launch,))
    seen = _standing_of_run(journal, thing)
    if with_output and isinstance(thing, JobRecord) and (seen.ended_at or seen.launch):
        return seen._replace(printers=_latest_launches(journal, thing))
    return seen


def _latest_launches(journal: Journal, job: JobRecord) -> tuple[LaunchRecord, ...]:
    """A step that is started again makes its earlier output, and that of later steps, stale."""
    kept: list[AttemptRecord] = []
    for attempt in runs.attempts(journal, job):
        if attempt.kind == "command":
            kept = kept[: [*(each.step for each in kept), attempt.step].index(attempt.step)]
        kept.append(attempt)
    found = (launches.find(journal, attempt.launch) for attempt in kept)
    return tuple(evidence.reconcile(journal, launch.id) for launch in found if launch)


def _standing_of_run(journal: Journal, thing: RunRecord | JobRecord) -> _Standing:
    run = thing if isinstance(thing, RunRecord) else runs.stored_run(journal, thing.run)
    lease = Lease(journal.root, run.plan)
    if not (lease.is_taken_or_changing_hands() and runs.is_newest(journal, run)):
        return _Standing((journal.reread(run) or run).ended_at or time.time())
    if isinstance(thing, RunRecord):
        return _Standing(None)
    # Read before the job, as the driver clears this when it reopens a parked job.
    will_wake = messages.jobs_with_mail(journal, run.id).get(thing.name)
    job = journal.reread(thing)
    if job is None or not (job.has_work or (job.state == "parked" and will_wake)):
        return _Standing(time.time())
    attempt = runs.in_flight(journal, job)
    return _Standing(None, evidence.reconcile(journal, attempt.launch) if attempt else None)
