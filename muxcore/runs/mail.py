"""A job's side of the mailbox: what it accepts, and how long a sender waits for its driver."""

from muxcore.agents.activity import observe
from muxcore.context import Context
from muxcore.errors import Refused, TimedOut
from muxcore.hints import hint
from muxcore.journal import Journal, runs, writer
from muxcore.launches.evidence import reconcile
from muxcore.messages import mailbox
from muxcore.model.documents import Message
from muxcore.model.records import NO_AGENT, JobRecord, MessageKind, MessageRecord
from muxcore.runs import edits
from muxcore.runs.lease import Lease


def send_to_job(context: Context, job: JobRecord, message: MessageRecord) -> Message:
    """Store the message, and wait for as long as a driver could be typing it."""
    journal = context.journal
    attempt = runs.in_flight(journal, job)
    ended = bool(attempt and not reconcile(journal, attempt.launch).is_live)
    with journal.transaction(synced=True):
        job = journal.reread(job) or job
        if refusal := _why_closed(journal, job):
            raise refusal
        kind = _kind(journal, job, message.kind)
        message = message._replace(kind=kind, wakes=job.state == "parked" or ended)
        writer.add(journal, message)
        if job.state == "parked":  # its adder's environment was erased when it parked
            edits.stand_in_for_adder(journal, job)
    with mailbox.withdrawn_on_error(journal, message):
        return _await_delivery(context, job, message)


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
    step = runs.current_step(journal, job)
    if step and step.interactive and asked == "steer":
        return "steer"
    if step and step.continues:
        return "follow_up"
    raise Refused(
        f"job {job.ref} is at a step with no `continue_with` or `agent`, so it cannot take a "
        "follow-up. Give it one; to steer it while it runs, set `interactive = true`."
    )
