"""A fleet's run as users see it: the same document as a local run's."""

import dataclasses
import shlex
from collections.abc import Mapping

from muxcore.model.documents import JobStatus, RunStatus
from muxcore.model.durations import spell
from muxcore.model.plans import JobDefinition
from muxcore.model.transitions import JobState
from muxcore.temporal.records import Job, Run, drive_id, from_json, workflow_id
from muxcore.temporal.server import Heartbeat, Reading


def run_status(
    reading: Reading, address: str, heartbeats: Mapping[str, Heartbeat], only_job: str | None = None
) -> RunStatus:
    run, jobs, backends = reading.run, [], set()
    for job in [run.jobs[only_job]] if only_job else run.jobs.values():
        beat = heartbeats.get(job.name, Heartbeat())
        local = from_json(RunStatus, seen) if (seen := beat.seen or job.seen) else None
        backends |= {local.backend} if local else set()
        jobs.append(_job_status(run, job, local.jobs[0] if local else None, beat, address))
    state = run.state()
    return RunStatus(
        id=run.id,
        plan=run.plan.path,
        state=state,
        backend=", ".join(sorted(backends)) or run.backend or run.plan.backend or "any backend",
        generation=1,
        owner=None,
        created_at=run.created_at,
        ended_at=None if state == "running" else reading.changed_at,
        jobs=tuple(jobs),
    )


def state_of(job: Job) -> JobState:
    match job.phase:
        case "waiting":
            return "interrupted" if job.host else "not_started"
        case "stopping":
            return "running"
        case "away":
            return "parked"
    return job.phase


def _job_status(
    run: Run, job: Job, local: JobStatus | None, beat: Heartbeat, address: str
) -> JobStatus:
    steps = from_json(JobDefinition, run.definitions[job.name]).steps
    first = job.first_step or steps[0].name
    shown = local or JobStatus(job.name, "not_started", first, None, None, (), ())
    host = job.host and job.host.name
    temporal, ref = f"--temporal {shlex.quote(address)}", shlex.quote(f"{run.id}:{job.name}")
    retry = f"muxcore retry {ref} {temporal}"
    state, reason, action = state_of(job), job.reason or shown.reason, None
    if job.phase == "waiting":
        reason, action = _why_waiting(run, job, temporal)
    elif job.phase == "away":
        reason = f"its host {host} has not answered for {spell(run.park_after)}"
        action = f"Start its worker, and it goes on. To start it over on another host: {retry}"
    elif job.phase == "parked":
        look = f"Look at `muxcore --host {shlex.quote(host)} logs {ref}`, fix" if host else "Fix"
        advice = next((step.on_park for step in steps if local and step.name == local.step), None)
        action = advice or f"{look} the cause, then: {retry}"
    elif job.phase == "aborted":
        action = f"To run it again: {retry}"
    elif beat.is_paused:
        state, reason = "interrupted", "its activity is paused in Temporal"
        action = (
            f"To go on: temporal activity unpause --address {shlex.quote(address)} "
            f"--workflow-id {workflow_id(run.id)} --activity-id {drive_id(job.name)}"
        )
    elif not beat.has_worker:
        state, reason = "interrupted", f"the worker on {host} drained or died"
        action = f"Start it again: muxcore worker {temporal} --queue={shlex.quote(job.queue)}"
    elif shown.state != "running":
        reason = None  # it is of an earlier try
    return dataclasses.replace(shown, state=state, reason=reason, action=action, host=host)


def _why_waiting(run: Run, job: Job, temporal: str) -> tuple[str, str]:
    if run.aborted:
        return "the run was aborted", "Run the plan again with --fresh"
    if unmet := [run.jobs[need] for need in job.needs if run.jobs[need].phase != "done"]:
        needs = ", ".join(f"{need.name} ({state_of(need).replace('_', ' ')})" for need in unmet)
        names = " and ".join(need.name for need in unmet)
        return f"needs {needs}", f"It starts once {names} can finish"
    if job.host:
        return "waiting for its turn", "None: it goes on when a running job ends"
    return (
        f"waiting for its turn, and for a free worker of the queue {job.queue}",
        f"To add a worker: muxcore worker {temporal} --queue={shlex.quote(job.queue)}",
    )
