"""Messages to a job. They wait in the journal, and the job's driver delivers them."""

import time
from collections.abc import Callable

from muxcore.errors import Refused
from muxcore.journal import Journal, messages, new_id, runs
from muxcore.journal.messages import MessageKind, MessageRecord
from muxcore.journal.runs import JobRecord, RunRecord
from muxcore.launches.observing import settle
from muxcore.messages.sending import Message, checked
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
    """Store the message, and wait for as long as a driver could be typing it."""
    text = checked(text)
    attempt = runs.in_flight(journal, job)
    ended = bool(attempt and not settle(journal, attempt.launch).is_live)
    with journal.transaction(synced=True):
        job = _reread(journal, job)
        if refusal := _why_closed(journal, job):
            raise refusal
        kind = _kind(journal, job, follow_up)
        wakes = job.state == "parked" or ended
        message = MessageRecord(new_id(), job.ref, kind, text, when_ready=when_ready, wakes=wakes)
        messages.add(journal, message)
    if kind == "follow_up":
        return Message(message.id, "queued", kind, deferred=True)
    try:
        return _await_delivery(journal, run, job, message, deadline, cancelled)
    except KeyboardInterrupt:  # its sender learns no id, and would send it again
        messages.withdraw(journal, message.id)
        raise


def _await_delivery(
    journal: Journal,
    run: RunRecord,
    job: JobRecord,
    message: MessageRecord,
    deadline: float,
    cancelled: Callable[[], bool],
) -> Message:
    seat = Seat(journal.root, run.plan)
    while True:
        # The message is read last, so that its state is no older than the reason to stop waiting.
        driven, now = seat.is_taken(), _reread(journal, job)
        due = driven and now.state == "running" and now.steps_done == job.steps_done
        refusal = _why_closed(journal, now)
        message = messages.find(journal, message.id) or message
        if message.refusal:
            raise Refused(message.refusal)
        if refusal and message.state == "queued":
            messages.withdraw(journal, message.id)
            raise refusal
        if message.finished or not due or time.monotonic() >= deadline or cancelled():
            deferred = message.state == "queued" and not due
            return Message(message.id, message.state, message.kind, deferred)
        time.sleep(0.02)


def _reread(journal: Journal, job: JobRecord) -> JobRecord:
    return runs.find_job(journal, job.run, job.name) or job


def _why_closed(journal: Journal, job: JobRecord) -> Refused | None:
    run = runs.find_run(journal, job.run)
    if job.state in ("done", "aborted"):
        state = job.state
    elif run is None or run.state == "aborted":
        state = "aborted"
    else:
        return None
    return Refused(
        f"job {job.ref} is {state}, so nothing was sent. See `muxcore status {job.run}`."
    )


def _kind(journal: Journal, job: JobRecord, follow_up: bool) -> MessageKind:
    step = runs.current_step(journal, job)
    if step and step.interactive and not follow_up:
        return "steer"
    if step and step.continues:
        return "follow_up"
    raise Refused(
        f"job {job.ref} is at a step with no `continue_with`, so it cannot take a follow-up. "
        "Give it one; to steer it while it runs, set `interactive = true`."
    )
