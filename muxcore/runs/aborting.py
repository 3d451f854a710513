"""Aborts a job or a run, whether or not it has a driver."""

import time

from muxcore.journal import Journal, launches, runs
from muxcore.journal.runs import JobRecord
from muxcore.launches.observing import end_survivors, stop
from muxcore.runs import recovery
from muxcore.runs.ownership import Seat


def abort_run(journal: Journal, run_id: str) -> None:
    with journal.transaction(synced=True):
        run = runs.find_run(journal, run_id)
        if run and run.state not in ("done", "aborted"):
            for job in runs.jobs(journal, run_id):
                if job.state != "not_started":
                    _mark(journal, job, "the run was aborted")
            journal.update("runs", {"state": "aborted", "ended_at": time.time()}, id=run_id)
    complete_aborts(journal, run_id)


def abort_job(journal: Journal, run_id: str, name: str) -> None:
    with journal.transaction(synced=True):
        run, job = runs.find_run(journal, run_id), runs.find_job(journal, run_id, name)
        if run and job:
            _mark(journal, job, "it was aborted on request")
            driven = run.state == "running" and Seat(journal.root, run.plan).is_taken()
            if run.state != "aborted" and not driven:
                state = recovery.ending(runs.jobs(journal, run_id))
                ended_at = None if state == "interrupted" else run.ended_at or time.time()
                journal.update("runs", {"state": state, "ended_at": ended_at}, id=run_id)
    complete_aborts(journal, run_id)


def complete_aborts(journal: Journal, run_id: str) -> None:
    clause = "WHERE id IN (SELECT launch FROM attempts WHERE run = ? AND outcome = 'aborted')"
    found = launches.select(journal, clause, run_id)
    if unended := [record for record in found if record.is_live or record.state == "lost"]:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(len(unended)) as pool:  # their grace periods run side by side
            list(pool.map(lambda record: _end(journal, record.id), unended))


def _end(journal: Journal, launch_id: str) -> None:
    if (record := stop(journal, launch_id)).state == "lost":
        end_survivors(record)


def _mark(journal: Journal, job: JobRecord, reason: str) -> None:
    if job.state in ("done", "aborted"):
        return
    # Not through `job.in_flight`, as an abort is also the way out of corrupt records.
    clause = "WHERE run = ? AND job = ? AND outcome IS NULL"
    for attempt in runs.select_attempts(journal, clause, job.run, job.name):
        launches.ask_to_stop(journal, attempt.launch, "abort", time.time())
        journal.update("attempts", {"outcome": "aborted"}, number=attempt.number)
    runs.save_job(journal, recovery.after_abort(job, reason))
