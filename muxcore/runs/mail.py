"""A job's side of the mailbox: what it accepts, and how long a sender waits for its driver."""

from muxcore.agents.activity import observe
from muxcore.context import Context
from muxcore.errors import Refused, TimedOut
from muxcore.hints import hint
from muxcore.journal import Journal, runs, writer
from muxcore.launches.evidence import reconcile
from muxcore.messages import mailbox
from muxcore.model import merges
from muxcore.model.documents import Message
from muxcore.model.plans import is_managed
from muxcore.model.records import (
    NO_AGENT,
    OUTLINE,
    JobRecord,
    MessageKind,
    MessageRecord,
    RunRecord,
)
from muxcore.runs import edits
from muxcore.runs.lease import Lease


def send_to_job(context: Context, job: JobRecord, message: MessageRecord) -> Message:
    """Store the message, and wait for as long as a driver could be typing it."""
    journal = context.journal
    attempt = runs.in_flight(journal, job)
    ended = bool(attempt and not reconcile(journal, attempt.launch).is_live)
    with journal.transaction(synced=True):
        job = journal.reread(job) or job
        run = runs.stored_run(journal, job.run)
        if not (is_sent_back := _is_at_rest(job) and not is_managed(run.plan)):
            if refusal := _why_closed(journal, job):
                raise refusal
            message = _store(journal, job, message._replace(wakes=ended))
    if is_sent_back:
        return _send_back(context, run, job, message)
    with mailbox.withdrawn_on_error(journal, message):
        return _await_delivery(context, job, message)


def _send_back(context: Context, run: RunRecord, job: JobRecord, message: MessageRecord) -> Message:
    """Reopen a done or parked job, and give its run a driver if it has none."""
    from muxcore.runs import admission  # slow to import, and most messages need no driver

    journal = context.journal

    def store(_newest: RunRecord) -> None:
        [now, *_] = runs.job_and_needs(journal, run.id, job.name)
        if not _is_at_rest(now) and (refusal := _why_closed(journal, now)):
            raise refusal
        _store(journal, now, message)
        if _is_at_rest(now):
            edits.wake(journal, now)

    admission.check_may_drive(journal, run)
    admission.reopen(context, run.plan, store)
    return Message(message.id, "queued", (journal.reread(message) or message).kind, deferred=True)


def _is_at_rest(job: JobRecord) -> bool:
    return job.state in ("done", "parked")


def _store(journal: Journal, job: JobRecord, message: MessageRecord) -> MessageRecord:
    wakes = message.wakes or _is_at_rest(job) or job.phase == "merge"
    message = message._replace(kind=_kind(journal, job, message.kind), wakes=wakes)
    writer.add(journal, message)
    if _is_at_rest(job):  # its adder's environment was erased when it stopped
        edits.stand_in_for_adder(journal, job)
    return message


def _await_delivery(context: Context, job: JobRecord, message: MessageRecord) -> Message:
    journal = context.journal
    lease = Lease(journal.root, runs.stored_run(journal, job.run).plan)
    while True:
        if context.deadline.cancelled and mailbox.withdraw(journal, message):
            raise TimedOut("the message was cancelled, so nothing was sent.")
        if message.kind == "follow_up":
            return Message(message.id, "queued", message.kind, deferred=True)
        # The message is read last, so that its state is no older than the reason to stop waiting.
        driven, now = lease.is_taken(), journal.reread(job) or job
        due = driven and now.state == "running" and now.steps_done == job.steps_done
        refusal = _why_closed(journal, now)
        message = journal.reread(message) or message
        if message.refusal:
            raise Refused(message.refusal)
        if refusal and message.state == "queued":
            raise refusal
        if message.state == "queued" and context.deadline.cancelled:
            continue
        if due and message.state == "queued" and context.deadline.over:
            _withdraw_from_agent(context, now, message)
            message = journal.reread(message) or message
        if message.finished or not due or context.deadline.over:
            deferred = message.state == "queued" and not due
            return Message(message.id, message.state, message.kind, deferred)
        context.deadline.pause(0.02)


def _withdraw_from_agent(context: Context, job: JobRecord, message: MessageRecord) -> None:
    """Withdraw a message that a known agent did not take in time, and raise `TimedOut`."""
    journal = context.journal
    definition, attempt = runs.definition(journal, job), runs.in_flight(journal, job)
    agent = definition.steps[job.steps_done].agent if definition else None
    launch = observe(context, attempt.launch).launch if attempt else None
    if (agent or (launch and launch.agent)) in (None, NO_AGENT) or message.force:
        return
    if mailbox.withdraw(journal, message):
        state = f" It is {launch.activity}." if launch and launch.activity else ""
        raise TimedOut(
            f"the agent of job {job.ref} had no free input box in time, so nothing was sent, and "
            f"nothing will be.{state} See {hint('status', job.ref)}."
        )


def _why_closed(journal: Journal, job: JobRecord) -> Refused | None:
    run = runs.find_run(journal, job.run)
    if job.state in ("done", "aborted"):
        state = job.state
    elif run is None or run.state == "aborted":
        state = "aborted"
    else:
        return None
    return Refused(f"job {job.ref} is {state}, so nothing was sent. See {hint('status', job.run)}.")


def _kind(journal: Journal, job: JobRecord, asked: MessageKind) -> MessageKind:
    if job.version == OUTLINE:
        raise Refused(
            f"job {job.ref} has been pruned, so muxcore no longer knows its conversation. Nothing "
            f"was sent. To run it anew: {hint('retry', job.ref)}"
        )
    step = runs.current_step(journal, job) if job.phase != "merge" else None
    if step and step.interactive and asked == "steer":
        return "steer"
    if step and step.continues:
        return "follow_up"
    # A job that has stopped, or is being merged, can go back to an earlier step's conversation.
    definition = runs.definition(journal, job) if _is_at_rest(job) or job.merging else None
    if definition and merges.listener(job, definition) is not None:
        return "follow_up"
    if job.state == "done":
        raise Refused(
            f"job {job.ref} is done, and has no step whose conversation muxcore can continue, so "
            f"nothing was sent. To run it anew: {hint('retry', job.ref)}"
        )
    raise Refused(
        f"job {job.ref} is at a step with no `continue_with` or `agent`, so it cannot take a "
        "follow-up. Give it one; to steer it while it runs, set `interactive = true`."
    )
