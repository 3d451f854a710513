"""Aborts a launch, a job or a run, whether or not it has a driver."""

import contextlib
import time

from muxcore.context import Context
from muxcore.errors import MuxcoreError, Refused
from muxcore.journal import Journal, launches, runs, writer
from muxcore.launches import panes
from muxcore.launches.evidence import ask_to_stop, stop
from muxcore.launches.family import survivors
from muxcore.launches.folder import LaunchFolder
from muxcore.model import recovery
from muxcore.model.launches import LaunchRecord
from muxcore.model.runs import JobRecord, RunRecord
from muxcore.runs.lease import Lease
from muxcore.runs.status import record_ending


def abort(context: Context, thing: LaunchRecord | RunRecord | JobRecord) -> None:
    journal = context.journal
    if isinstance(thing, LaunchRecord):
        stop(context, thing.id)
    elif isinstance(thing, JobRecord):
        _abort_job(journal, thing)
        complete_aborts(context, thing.run)
    else:
        abort_run(context, thing)
        if runs.is_newest(journal, thing):  # so that a `run --fresh` finds the lease free
            lease = Lease(journal.root, thing.plan)
            context.deadline.within(5).until(lambda: not lease.is_taken(), every=0.02)


def abort_run(context: Context, run: RunRecord) -> None:
    journal = context.journal
    with journal.transaction(synced=True):
        state = (journal.reread(run) or run).state
        # Even an aborted run may have a job that was retried since, and waits for what it needs.
        for job in runs.jobs(journal, run.id) if state != "done" else ():
            if job.state != "not_started":
                _mark(journal, job, "the run was aborted")
        if state not in ("done", "aborted"):
            writer.change(journal, run, state="aborted", ended_at=time.time())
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
            stop(context, record.id)
        except Refused as refusal:
            return str(refusal)
        return None

    found = launches.of_run(context.journal, run_id, outcome="aborted")
    if unended := list(filter(may_live, found)):
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(len(unended)) as pool:  # their grace periods run side by side
            if refusals := list(filter(None, pool.map(end, unended))):
                raise Refused("\n".join(refusals))


def _close_unused_panes(context: Context, run_id: str) -> None:
    """Those of launches that were revoked. No driver will come by to do it."""
    for outcome in ("withdrawn", "aborted"):
        for record in launches.of_run(context.journal, run_id, outcome=outcome):
            is_revoked = LaunchFolder(context.journal.root, record.id).claim() == "revoked"
            if is_revoked and record.pane and not record.pane_closed:
                with contextlib.suppress(MuxcoreError):
                    panes.close(context, record)


def _abort_job(journal: Journal, job: JobRecord) -> None:
    with journal.transaction(synced=True):
        run = runs.stored_run(journal, job.run)
        _mark(journal, journal.reread(job) or job, "it was aborted on request")
        driven = run.state == "running" and Lease(journal.root, run.plan).is_taken()
        if run.state not in ("aborted", "done") and not driven:
            record_ending(journal, run, recovery.ending(runs.jobs(journal, run.id)))


def _mark(journal: Journal, job: JobRecord, reason: str) -> None:
    if job.state in ("done", "aborted"):
        return
    # Not through `job.in_flight`, as an abort is also the way out of corrupt records.
    for attempt in runs.attempts(journal, job):
        if attempt.outcome is None:
            ask_to_stop(journal, attempt.launch, "abort")
            writer.change(journal, attempt, outcome="aborted")
    writer.replace(journal, job, recovery.after_abort(job, reason))
