"""Aborts a launch, a job or a run, whether or not it has a driver."""

import contextlib
import time

from muxcore.agents.activity import observe
from muxcore.context import Context
from muxcore.errors import MuxcoreError, Refused
from muxcore.journal import Journal, launches, requests, runs, writer
from muxcore.launches import panes
from muxcore.launches.evidence import ask_to_stop, reconcile
from muxcore.launches.family import end_family, name_survivors, survivors
from muxcore.launches.folder import LaunchFolder
from muxcore.launches.interruptions import interrupter
from muxcore.model import graph, recovery
from muxcore.model.keys import RequestKey
from muxcore.model.records import JobRecord, LaunchRecord, RunRecord
from muxcore.monitor import Monitor
from muxcore.runs.lease import Lease
from muxcore.runs.status import record_ending
from muxcore.threads import side_by_side

_STOPPING = 15.0  # seconds for a command to end, even if the caller has less
_LAST_LOOK = 2.0  # seconds, as a stuck multiplexer must not hold up an abort


def abort(
    context: Context, thing: LaunchRecord | RunRecord | JobRecord, key: RequestKey | None = None
) -> None:
    """A repeat under `key` only finishes the first abort, and so spares a later retry."""
    journal = context.journal
    if isinstance(thing, LaunchRecord):
        if key:
            with journal.transaction():
                _is_first(journal, key, thing.ref)
        _abort_line(context, thing)
    elif isinstance(thing, JobRecord):
        _abort_job(journal, thing, key)
        complete_aborts(context, thing.run)
    else:
        abort_run(context, thing, key)
        is_stopped = (journal.reread(thing) or thing).state != "running"
        if is_stopped and runs.is_newest(journal, thing):  # so that `run --fresh` gets the lease
            lease = Lease(journal.root, thing.plan)
            context.deadline.within(5).until(lambda: not lease.is_taken(), every=0.02)


def abort_run(context: Context, run: RunRecord, key: RequestKey | None = None) -> None:
    journal = context.journal
    with journal.transaction(synced=True):
        if _is_first(journal, key, run.id):
            _mark_run(journal, run)
    try:
        complete_aborts(context, run.id)
    finally:
        _close_unused_panes(context, run.id)


def complete_aborts(context: Context, run_id: str) -> None:
    def may_live(record: LaunchRecord) -> bool:
        folder = LaunchFolder(context.journal.root, record.id)
        return record.is_live or record.state == "lost" or bool(survivors(folder))

    def end(record: LaunchRecord) -> str | None:
        try:
            _abort_launch(context, record.id)
        except Refused as refusal:
            return str(refusal)
        return None

    found = launches.of_run(context.journal, run_id, outcome="aborted")
    # Side by side, so that the launches' grace periods do not add up.
    if refusals := list(filter(None, side_by_side(end, filter(may_live, found)))):
        raise Refused("\n".join(refusals))


def _abort_line(context: Context, launch: LaunchRecord) -> None:
    """A sleeping agent is given up, also if it is falling asleep or waking just now."""
    journal, left = context.journal, [launch]
    if launch.is_live and interrupter(context.plugins, launch):  # it needs the conversation
        limit = context.within(_LAST_LOOK)
        with contextlib.suppress(MuxcoreError), limit.deadline.for_plugins():
            observe(limit, launch.id)
    while left:
        for each in left:
            _abort_launch(context, each.id)
        with journal.transaction():
            line = launches.line_of(journal, launch)
            for each in (each for each in line if each.state == "asleep"):
                writer.change(journal, each, state="aborted", stop_reason="abort")
        left = [each for each in line if each.is_live and each not in left]


def _abort_launch(context: Context, launch_id: str) -> None:
    """Raises `Refused` unless the command and all its descendants have ended."""
    journal, clock = context.journal, context.deadline.clock
    folder = LaunchFolder(journal.root, launch_id)
    ask_to_stop(journal, launch_id, "abort")
    monitor = Monitor(context, launch_id).regardless(_STOPPING)
    record = monitor.until_record(lambda record: not record.is_live or survivors(folder))
    if record.state == "lost" or survivors(folder):
        end_family(folder, record.process, clock)
    if (names := name_survivors(folder)) or reconcile(journal, launch_id, clock).is_live:
        raise Refused(
            f"launch {launch_id} is aborted, but SIGKILL did not end {names or 'its command'}. "
            "A process may belong to another user, or be stuck in the kernel. End it yourself."
        )


def _close_unused_panes(context: Context, run_id: str) -> None:
    """Close the panes of revoked launches, since an aborted run has no driver to do it."""
    for outcome in ("withdrawn", "aborted"):
        for record in launches.of_run(context.journal, run_id, outcome=outcome):
            is_revoked = LaunchFolder(context.journal.root, record.id).claim() == "revoked"
            if is_revoked and record.pane and not record.pane_closed:
                with contextlib.suppress(MuxcoreError):
                    panes.close(context, record)


def _is_first(journal: Journal, key: RequestKey | None, owner: str) -> bool:
    if is_first := requests.find(journal, key) is None:
        requests.claim(journal, key, owner)
    return is_first


def _mark_run(journal: Journal, run: RunRecord) -> None:
    state = (journal.reread(run) or run).state
    # Even an aborted run may have a job that was retried since, and waits for what it needs.
    for job in runs.jobs(journal, run.id) if state != "done" else ():
        if job.state != "not_started":
            _mark(journal, job, "the run was aborted")
    if state not in ("done", "aborted"):
        writer.change(journal, run, state="aborted", ended_at=time.time())


def _abort_job(journal: Journal, job: JobRecord, key: RequestKey | None) -> None:
    with journal.transaction(synced=True):
        if not _is_first(journal, key, job.ref):
            return
        run = runs.stored_run(journal, job.run)
        _mark(journal, journal.reread(job) or job, "it was aborted on request")
        driven = run.state == "running" and Lease(journal.root, run.plan).is_taken()
        if run.state not in ("aborted", "done") and not driven:
            record_ending(journal, run, graph.ending(runs.jobs(journal, run.id)))


def _mark(journal: Journal, job: JobRecord, reason: str) -> None:
    if job.state in ("done", "aborted"):
        return
    # Not through `job.in_flight`, as an abort is also the way out of corrupt records.
    for attempt in runs.attempts(journal, job):
        if attempt.outcome is None:
            ask_to_stop(journal, attempt.launch, "abort")
            writer.change(journal, attempt, outcome="aborted")
    writer.replace(journal, job, recovery.after_abort(job, reason))
