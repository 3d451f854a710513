"""What a person can do next. Each command works when pasted, with or without a live driver."""

import shlex
from collections.abc import Mapping

from muxcore.model.plans import is_file
from muxcore.model.runs import JobRecord, RunRecord
from muxcore.model.transitions import RunState


def for_parked(job: JobRecord, *, has_output: bool, continues: bool) -> str:
    ref = shlex.quote(job.ref)
    look = f"Look at `muxcore logs {ref}`, fix" if has_output else "Fix"
    advice = f"{look} the cause, then `{retry_command(job)}`"
    if continues:
        advice += f". Or continue it: `muxcore send {ref} MESSAGE && muxcore up {job.run}`"
    return advice


def for_aborted(job: JobRecord) -> str:
    return f"To run it again: `{retry_command(job)}`"


def for_waiting(
    job: JobRecord, jobs: Mapping[str, JobRecord], run: RunState
) -> tuple[str | None, str | None]:
    """The reason and the action for a job that has work. `jobs` holds those that it needs."""
    unmet = [jobs[name] for name in job.needed if name in jobs and not jobs[name].meets_needs]
    if unmet and not job.in_flight:
        names = " and ".join(need.name for need in unmet)
        outcome = "is ready" if all(need.is_serving for need in unmet) else "can finish"
        return f"needs {', '.join(map(_with_state, unmet))}", f"It starts once {names} {outcome}"
    if run == "aborted":
        return "the run was aborted", f"To go on with the run: `{retry_command(job)}`"
    if run != "running":
        reason = (
            "the run was interrupted"
            if job.state == "not_started"
            else "its driver drained or died"
        )
        return reason, f"To go on: `muxcore resume {job.run}`"
    if job.state != "running":
        return "waiting for its turn", "None: it starts when a running job ends"
    if job.is_serving:
        return "ready" if job.meets_needs else job.reason or "not ready yet", None
    return "waiting to retry" if job.failed_at and not job.in_flight else None, None


def to_start_anew(run: RunRecord) -> str:
    """It completes a sentence. The abort sends away a live driver, which `--fresh` would not."""
    fresh = f" && muxcore run --fresh {shlex.quote(run.plan)}"
    if is_file(run.plan):
        return f"start anew: `muxcore abort {run.id}{fresh}`"
    return f"give the queue up with `muxcore abort {run.id}`, and add its jobs to another."


def retry_command(job: JobRecord) -> str:
    return f"muxcore retry {shlex.quote(job.ref)}"


def in_keys_of_a_plan(error: str) -> str:
    """A launch's error advises the flags of `launch`."""
    return error.replace("--timeout", "`start_timeout`").replace("--no-gate", "`gate = false`")


def _with_state(need: JobRecord) -> str:
    is_starting = need.is_serving and need.state == "running"
    return f"{need.name} ({'not ready' if is_starting else need.state.replace('_', ' ')})"
