"""A run as users see it: the queue summary, read from the journal."""

import contextlib
import dataclasses
import time
from collections.abc import Mapping

from muxcore.errors import MuxcoreError, NotFound
from muxcore.journal import Journal, launches, messages, runs, writer
from muxcore.launches.evidence import reconcile, status_of
from muxcore.model import advice, graph, limits
from muxcore.model.conversations import LONGEST_TASK, as_task
from muxcore.model.documents import AttemptStatus, JobStatus, MessageStatus, RunStatus
from muxcore.model.menus import options_of
from muxcore.model.records import AttemptRecord, JobRecord, LaunchRecord, RunRecord
from muxcore.model.transitions import RunState
from muxcore.model.usage import total_of
from muxcore.runs.damage import check_records, fault_in, fault_in_job
from muxcore.runs.lease import Lease


def record_ending(journal: Journal, run: RunRecord, state: RunState) -> None:
    """For a run whose driver is leaving, or has gone."""
    with journal.transaction():
        for job in runs.jobs(journal, run.id):
            if job.state == "running":
                writer.change(journal, job, state="interrupted")
        ended_at = None if state == "interrupted" else run.ended_at or time.time()
        writer.change(journal, run, state=state, ended_at=ended_at)


def notice_dead_driver(journal: Journal, run: RunRecord) -> None:
    lease = Lease(journal.root, run.plan)
    if run.state == "running" and not lease.is_taken():
        with contextlib.suppress(MuxcoreError):  # a status must work where nothing can be written
            check_records(journal, run)
            with journal.transaction():
                if journal.reread(run) == run and not lease.is_taken():
                    record_ending(journal, run, "interrupted")


def run_status(journal: Journal, run: RunRecord, only_job: str | None = None) -> RunStatus:
    chosen = {"job": only_job} if only_job else {}
    for record in launches.of_run(journal, run.id, **chosen):
        if record.is_live:
            with contextlib.suppress(NotFound):  # it has been pruned meanwhile
                reconcile(journal, record.id)
    notice_dead_driver(journal, journal.reread(run) or run)
    lease = Lease(journal.root, run.plan)
    driven = lease.is_taken()  # on both sides of the reading, as a driver may be coming or going
    with journal.snapshot():
        run = runs.stored_run(journal, run.id)
        driven = run.state == "running" and (driven or lease.is_taken())
        state = "interrupted" if run.state == "running" and not driven else run.state
        records = {record.id: record for record in launches.of_run(journal, run.id, **chosen)}
        found = runs.job_and_needs(journal, run.id, only_job) if only_job else None
        jobs = {job.name: _seen(job, driven) for job in found or runs.jobs(journal, run.id)}
        obstacle = _obstacle(journal, run, state, found[0] if found else None)
        limited = runs.limited_jobs(journal, run.id) if driven else []
        spent = total_of(launches.usages(journal, run.id, only_job))
        branches = runs.branches(journal, run.id, only_job)
        prompts = runs.prompts(journal, run.id, only_job, 4 * LONGEST_TASK)
        shown = tuple(
            dataclasses.replace(
                _job_status(journal, _explained(job, jobs, state, obstacle), records, limited),
                branch=branches.get(job.name),
                task=as_task(prompts[job.name]) if job.name in prompts else None,
            )
            for job in jobs.values()
            if only_job in (None, job.name)
        )
    facts = (run.backend, run.generation, run.owner if driven else None)
    times = (run.created_at, run.ended_at)
    return RunStatus(run.id, run.plan, state, *facts, *times, shown, None, bool(run.pruned), *spent)


def _seen(job: JobRecord, driven: bool) -> JobRecord:
    return job._replace(state="interrupted") if job.state == "running" and not driven else job


def _obstacle(
    journal: Journal, run: RunRecord, state: RunState, only: JobRecord | None
) -> str | None:
    """What to say in place of every action, if none of them would work."""
    if not runs.is_newest(journal, run):
        return "None: a fresh run has replaced this one"
    if state == "interrupted" and (fault_in_job(journal, only) if only else fault_in(journal, run)):
        return f"The run's records are corrupt. Restore them, or {advice.to_start_anew(run)}"
    return None


def _explained(
    job: JobRecord, jobs: Mapping[str, JobRecord], run: RunState, obstacle: str | None
) -> JobRecord:
    """With a reason and an action that hold at this moment."""
    reason, action = job.reason, advice.for_this_reader(job.ref, job.action)
    if job.has_work:
        reason, action = advice.for_waiting(job, jobs, run)
    return job._replace(reason=reason, action=action and (obstacle or action))


def _job_status(
    journal: Journal, job: JobRecord, records: dict[str, LaunchRecord], limited: list[JobRecord]
) -> JobStatus:
    step = runs.current_step(journal, job)
    tried = tuple(
        _attempt_status(journal, a, records.get(a.launch)) for a in runs.attempts(journal, job)
    )
    mail = tuple(MessageStatus(m.id, m.state, m.kind) for m in messages.accepted(journal, job.ref))
    newest = records.get(tried[-1].launch) if tried else None
    agent = (newest.activity, newest.dialog) if newest else (None, None)
    at = "merge" if job.phase == "merge" else step.name if step else None
    usage, is_estimate = total_of(records[a.launch].usage for a in tried if a.launch in records)
    status = JobStatus(
        *(job.name, job.state, at, job.reason, job.action, tried, mail, *agent),
        usage=usage,
        cost_is_estimate=is_estimate,
        limited_until=newest.limited_until if newest and newest.activity == "limited" else None,
        merged=job.merged,
        dialog_id=newest.dialog_id if newest else None,
        options=options_of(newest) if newest else None,
        waiting_since=_waiting_since(job, newest) if newest else None,
    )
    return _with_limit(journal, job, status, limited) if job.has_work else status


def _waiting_since(job: JobRecord, newest: LaunchRecord) -> float | None:
    if newest.activity == "blocked":
        return newest.waiting_since
    return newest.ended_at if job.state == "parked" else None


def _with_limit(
    journal: Journal, job: JobRecord, status: JobStatus, limited: list[JobRecord]
) -> JobStatus:
    """A job waits for its own agent's limit, or for one that another job of the run has met."""
    if not limited:  # as with no driver, when a job will not go on by itself
        return status
    agent, until, now = job.limited_agent, job.limited_until, time.time()
    if agent and (until or not job.in_flight or status.activity == "limited"):
        until = until or status.limited_until  # this look may be newer than the driver's
        status = dataclasses.replace(status, activity="limited", limited_until=until)
    elif job.in_flight or job.phase in ("verify", "verified", "merge"):
        return status
    else:
        definition = runs.definition(journal, job)
        agent = definition.steps[job.steps_done].agent if definition else None
    holders = [each.limited_until or 0 for each in limited if each.limited_agent == agent]
    if not (agent and holders) or (status.reason or "").startswith(("needs ", "comes after ")):
        return status
    reason = limits.reason(agent, max(holders), now)
    if status.state == "interrupted":  # its new driver has nothing to start until the reset
        status = dataclasses.replace(status, state="running")
    return dataclasses.replace(status, reason=reason, action="None: it goes on by itself")


def _attempt_status(
    journal: Journal, attempt: AttemptRecord, record: LaunchRecord | None
) -> AttemptStatus:
    dispatch = (attempt.step, attempt.kind, attempt.launch, attempt.generation, attempt.owner)
    if record is None:
        return AttemptStatus(*dispatch)
    seen = status_of(journal, record)
    # muxcore ends an agent whose turn is done, so that launch has no exit status of its own.
    answered = not record.is_live and record.stop_reason == "answered"
    facts = (seen.pane, seen.exit_code, seen.started_at, seen.ended_at)
    return AttemptStatus(*dispatch, "succeeded" if answered else seen.state, *facts)


def state_without_driver(journal: Journal, run_id: str) -> RunState:
    """A parked job that a message is to wake counts as work."""
    jobs, mail = runs.jobs(journal, run_id), messages.jobs_with_mail(journal, run_id)
    woken = any(job.state == "parked" and mail.get(job.name) for job in jobs)
    return "interrupted" if woken else graph.ending(jobs)
