"""Waiting for launches, runs and jobs. A caller that stops waiting stops nothing else."""

import contextlib
import time
from collections.abc import Mapping
from typing import NamedTuple

from muxcore.context import Context
from muxcore.errors import BackendError, TimedOut
from muxcore.journal import messages, runs
from muxcore.launches import observing, panes
from muxcore.launches.sleeping import pause_until_change
from muxcore.model.launches import LaunchRecord
from muxcore.model.runs import JobRecord, RunRecord
from muxcore.runs.conditions import Condition
from muxcore.runs.lease import Lease

Awaited = LaunchRecord | RunRecord | JobRecord
_RUN_POLL = 0.1  # the end of a launch wakes its waiters, but that of a run or job does not


class Progress(NamedTuple):
    ended_at: float | None
    launch: LaunchRecord | None = None  # the one that may meet the condition


def wait(
    context: Context, awaited: Mapping[str, Awaited], first: bool, condition: Condition
) -> list[str]:
    """The refs of all, once each has ended or met the condition; or that of the first alone."""
    ended: dict[str, float] = {}
    while True:
        left = {ref: _look(context, thing) for ref, thing in awaited.items() if ref not in ended}
        for ref, (ended_at, launch) in list(left.items()):
            if launch and isinstance(awaited[ref], LaunchRecord):
                condition.check_applies(launch)
            if ended_at or (launch and condition.is_met(launch)):
                ended[ref] = ended_at or time.time()
                del left[ref]
        if first and ended:
            return [min(ended, key=ended.__getitem__)]
        if not left:
            return list(ended)
        if context.deadline.over:
            names = ", ".join(left)
            raise TimedOut(f"gave up waiting for {names}. Nothing was stopped; you can wait again.")
        watched = [seen.launch for ref, seen in left.items() if seen.launch]
        watched = [launch for launch in watched if launch.is_live]
        only_launches = all(isinstance(awaited[ref], LaunchRecord) for ref in left)
        longest = min(condition.interval, 60 if only_launches else _RUN_POLL)
        pause_until_change(context, watched, longest)


def _look(context: Context, thing: Awaited) -> Progress:
    journal = context.journal
    if isinstance(thing, LaunchRecord):
        launch = observing.settle(journal, thing.id)
        if not launch.is_live:
            panes.keep_last_screen(context, launch)
        if launch.succeeded and launch.close_on_success and not launch.pane_closed:
            with contextlib.suppress(BackendError):  # its runner is seeing to it too
                panes.close(context, launch)
        return Progress(launch.ended_at, launch)
    run = thing if isinstance(thing, RunRecord) else runs.stored_run(journal, thing.run)
    lease = Lease(journal.root, run.plan)
    if not (lease.is_taken_or_changing_hands() and runs.is_newest(journal, run)):
        return Progress((journal.reread(run) or run).ended_at or time.time())
    if isinstance(thing, RunRecord):
        return Progress(None)
    # Read before the job, as the driver clears this when it reopens a parked job.
    will_wake = messages.jobs_with_mail(journal, run.id).get(thing.name)
    job = journal.reread(thing)
    if job is None or not (job.has_work or (job.state == "parked" and will_wake)):
        return Progress(time.time())
    attempt = runs.in_flight(journal, job)
    return Progress(None, observing.settle(journal, attempt.launch) if attempt else None)
