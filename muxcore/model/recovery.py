"""What to do next with a job. Pure decisions, the same on resume as under a live driver."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, get_args

from muxcore.model.launches import LaunchRecord
from muxcore.model.plans import Step
from muxcore.model.runs import AttemptRecord, JobRecord, Kind, Outcome, Phase
from muxcore.model.transitions import JobState, RunState

MOST_LOSSES = 3  # of one step under a live driver; the next one parks its job

Finding = Outcome | Literal["boundary", "adopt", "corrupt"]


class Reading(NamedTuple):
    """What a lost step's transcript says should become of it."""

    verdict: Literal["restart", "continue", "finished", "park"]
    why: str = ""


def assess(
    job: JobRecord,
    attempt: AttemptRecord | None,
    launch: LaunchRecord | None,
    *,
    revoked: bool,
    generation: int,
) -> Finding:
    """What a job's records show. `launch` is settled, so one that was never claimed is revoked."""
    if job.in_flight is None:
        return "boundary"
    if attempt is None or launch is None:
        return "corrupt"
    if launch.is_live:
        return "adopt"
    if launch.succeeded:
        return "succeeded"
    if launch.state == "lost":
        return "lost"
    if launch.state in ("aborted", "failed") and launch.stop_reason == "abort":
        return "aborted"
    if revoked and attempt.generation != generation:
        return "withdrawn"  # its driver left before the shell ran it, which is no fault of the step
    return "failed"


def next_kind(job: JobRecord, step: Step, message_waits: bool) -> Kind | None:
    """What to dispatch at a boundary, or None if the step is complete."""
    if job.phase in ("command", "continue"):
        return "continue" if job.phase == "continue" and step.continue_with else "command"
    if message_waits and step.continue_with:
        return "follow_up"
    return "verify" if job.phase == "verify" and step.verify else None


def after_success(job: JobRecord, kind: Kind) -> JobRecord:
    return job._replace(phase="verified" if kind == "verify" else "verify")


def after_step(job: JobRecord, steps: int) -> JobRecord:
    job = job._replace(steps_done=job.steps_done + 1, phase="command", failures=0, losses=0)
    return job._replace(state="done") if job.steps_done >= steps else job


def after_failure(job: JobRecord, step: Step, cause: str) -> JobRecord:
    job = job._replace(phase="command", failures=job.failures + 1)
    if job.failures <= step.retries:
        return job
    tries = f" ({job.failures} tries)" if job.failures > 1 else ""
    return _parked(job, step, cause + tries)


def after_loss(
    job: JobRecord, step: Step, kind: Kind, reading: Reading | None, witnessed: bool
) -> JobRecord:
    """`reading` is of the step's transcript, if it has one. `witnessed`: by a live driver."""
    job = job._replace(losses=job.losses + witnessed)
    if job.losses > MOST_LOSSES:
        return _parked(job, step, f"was lost {job.losses} times while its driver was running")
    if kind == "verify":
        return job._replace(phase="verify")
    if step.on_interrupt == "park":
        return _parked(job, step, 'was interrupted, and its on_interrupt is "park"')
    if step.on_interrupt == "restart":
        return job._replace(phase="command")
    match reading or Reading("continue"):
        case Reading("restart") if kind == "follow_up":
            return _parked(job, step, "lost a follow-up before it reached the transcript")
        case Reading("restart"):
            return job._replace(phase="command")
        case Reading("continue"):
            return job._replace(phase="continue")
        case Reading("finished"):
            return job._replace(phase="verify")
        case Reading(_, why):
            return _parked(job, step, f"was interrupted, and {why}")


def after_abort(job: JobRecord, reason: str) -> JobRecord:
    action = f"To run it again: {_retry_command(job)}"
    return job._replace(state="aborted", in_flight=None, reason=reason, action=action)


def reopened(job: JobRecord, phase: Phase = "command") -> JobRecord:
    return job._replace(
        state="interrupted", phase=phase, failures=0, losses=0, reason=None, action=None
    )


def readmitted(job: JobRecord, steps: int) -> JobRecord:
    """As a new driver takes it on, when its plan may have gained or lost steps."""
    if job.steps_done == steps:
        return job._replace(state="done", reason=None, action=None)
    if job.in_flight is not None:
        return job._replace(state="running")
    return reopened(job) if job.state == "done" else job


def failure_of(kind: Kind, launch: LaunchRecord) -> str:
    what = "failed verify, which " if kind == "verify" else ""
    if launch.state == "exited":
        return f"{what}exited with status {launch.exit_code}"
    if launch.stop_reason == "timeout":
        return f"{what}timed out"
    return f"{what}could not start: {launch.error}"


def startable(jobs: Sequence[JobRecord]) -> list[JobRecord]:
    """Jobs that could have a worker now: those under way first, then in the plan's order."""
    done = {job.name for job in jobs if job.state == "done"}
    ready = [
        job
        for job in jobs
        if job.has_work and (job.in_flight is not None or done.issuperset(job.needs.splitlines()))
    ]
    return sorted(ready, key=lambda job: (job.in_flight is None, job.state == "not_started"))


def ending(jobs: Sequence[JobRecord]) -> RunState:
    """The state of a run whose driver is leaving."""
    states = {job.state for job in jobs}
    if startable(jobs):
        return "interrupted"
    return "parked" if "parked" in states else "aborted" if "aborted" in states else "done"


def why_not_started(job: JobRecord, states: Mapping[str, str], run: RunState) -> tuple[str, str]:
    """The reason, and what a person can do about it."""
    unmet = [need for need in job.needs.splitlines() if states.get(need) != "done"]
    if unmet:
        needs = ", ".join(f"{need} ({states.get(need, '').replace('_', ' ')})" for need in unmet)
        return f"needs {needs}", f"It starts once {' and '.join(unmet)} can finish"
    if run == "running":
        return "waiting for its turn", "None: it starts when a running job ends"
    if run == "aborted":
        return "the run was aborted", "Run the plan again with --fresh"
    return "the run was interrupted", resume_advice(job)


def resume_advice(job: JobRecord) -> str:
    return f"To go on: muxcore resume {job.run}"


def inconsistency(job: JobRecord, steps: Sequence[str], tried: Sequence[AttemptRecord]) -> str:
    """What write-ahead cannot have produced in this job's records, or nothing."""
    if job.state not in get_args(JobState) or job.phase not in get_args(Phase):
        return "is in a state that does not exist"
    if not all(isinstance(count, int) for count in (job.steps_done, job.failures, job.losses)):
        return "has a count that is not a number"
    unconcluded = [attempt.number for attempt in tried if attempt.outcome is None]
    if unconcluded != ([] if job.in_flight is None else [job.in_flight]):
        return "is in flight with no dispatch record, or the reverse"
    steps_left = len(steps) - job.steps_done
    if not 0 <= steps_left <= len(steps) or (job.state == "done") != (steps_left == 0):
        return "has a count of finished steps that does not fit its steps"
    dispatched = {attempt.step for attempt in tried}
    if not dispatched.issuperset(steps[: job.steps_done]):
        return "has a finished step that was never dispatched"
    under_way = job.state in ("running", "interrupted")
    if unconcluded and (not under_way or tried[-1].step != steps[job.steps_done]):
        return "has a dispatch in flight for a step that it is not running"
    return ""


def _parked(job: JobRecord, step: Step, cause: str) -> JobRecord:
    ref = shlex.quote(job.ref)
    look = "Fix" if cause.startswith("could not start") else f"Look at `muxcore capture {ref}`, fix"
    advice = f"{look} the cause, then: {_retry_command(job)}"
    if step.continue_with:
        advice += f" (or continue it: muxcore send {ref} MESSAGE; muxcore resume {job.run})"
    reason = f"step {step.name} {cause}"
    return job._replace(state="parked", reason=reason, action=step.on_park or advice)


def _retry_command(job: JobRecord) -> str:
    separator = "=" if job.name.startswith("-") else " "
    return f"muxcore resume {job.run} --retry{separator}{shlex.quote(job.name)}"
