"""Messages to a job. They wait in the journal, and the job's driver delivers them."""

import time
from collections.abc import Callable

from muxcore.engine.sending import Message, check_text, receipt
from muxcore.engine.settling import settle
from muxcore.errors import Refused
from muxcore.journal import Journal, messages, new_id, runs
from muxcore.journal.messages import MessageKind, MessageRecord
from muxcore.journal.runs import JobRecord, RunRecord
from muxcore.runs.ownership import Seat


def send(
    journal: Journal,
    run: RunRecord,
    job: JobRecord,
    text: str,
    *,
    when_ready: bool,
    follow_up: bool,
    deadline: float,
    cancelled: Callable[[], bool],
) -> Message:
    check_text(text)
    attempt = runs.in_flight(journal, job)
    ended = bool(attempt and not settle(journal, attempt.launch).is_live)
    with journal.transaction(synced=True):
        run = runs.find_run(journal, run.id) or run
        job = runs.find_job(journal, run.id, job.name) or job
        kind = _kind(journal, run, job, follow_up)
        wakes = job.state == "parked" or ended
        message = MessageRecord(new_id(), job.ref, kind, text, when_ready=when_ready, wakes=wakes)
        messages.add(journal, message)
    seat = Seat(journal.root, run.plan)
    while True:
        now = runs.find_job(journal, run.id, job.name) or job
        deliverable = kind == "steer" and now.state == "running" and seat.is_taken()
        deliverable = deliverable and now.steps_done == job.steps_done
        message = messages.find(journal, message.id) or message
        if message.finished or not deliverable or time.monotonic() >= deadline or cancelled():
            deferred = message.state == "queued" and not deliverable and now.state != "done"
            return receipt(message, deferred or kind == "follow_up")
        time.sleep(0.02)


def _kind(journal: Journal, run: RunRecord, job: JobRecord, follow_up: bool) -> MessageKind:
    step = runs.current_step(journal, job)
    if step is None or job.state == "aborted" or (run.state == "aborted"):
        state = job.state if job.state in ("done", "aborted") else "in an aborted run"
        raise Refused(f"job {job.ref} is {state}, so there is nothing to send to.")
    if step.interactive and not follow_up:
        return "steer"
    if not step.continues:
        raise Refused(
            f"step {step.name} of job {job.ref} has no `continue_with`, so it cannot take a "
            "follow-up. Give it one; to steer it while it runs, set `interactive = true`."
        )
    return "follow_up"
