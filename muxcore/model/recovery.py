"""What to do next with a job. Pure decisions, the same on resume as under a live driver."""

from collections.abc import Sequence
from functools import partial
from typing import Literal, get_args

from muxcore.errors import BadInput
from muxcore.model import advice, limits
from muxcore.model.conversations import Judgement
from muxcore.model.plans import Step
from muxcore.model.records import AttemptRecord, JobRecord, Kind, LaunchRecord, Outcome, Phase
from muxcore.model.transitions import JobState

MOST_LOSSES = 3  # of one step under a live driver. A further loss parks the job

MERGE_ONLY = "merge"  # the step of a job that the verb `merge` has made. It never runs

Finding = Outcome | Literal["boundary", "adopt", "corrupt"]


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
    if has_succeeded(launch):
        return "succeeded"
    if launch.state == "lost" and launch.stop_reason in (None, "abort", "timeout"):
        return "lost"
    if launch.state in ("aborted", "failed") and launch.stop_reason == "abort":
        return "aborted"
    if revoked and attempt.generation != generation:
        return "withdrawn"  # its driver left before the shell ran it, which is no fault of the step
    return "failed"


def has_succeeded(launch: LaunchRecord) -> bool:
    """An agent that is stopped once its turn is over has done as well as that turn."""
    return launch.stop_reason == "answered" or (
        launch.succeeded and launch.stop_reason != "unanswered"
    )


def next_kind(job: JobRecord, step: Step, message_waits: bool) -> Kind | None:
    """What to dispatch at a boundary, or None if the step is complete."""
    if job.phase not in ("verify", "verified"):
        goes_on = job.phase != "command" or job.merging or job.sent_back
        return "continue" if goes_on and step.continues else "command"
    if message_waits and step.continues:
        return "follow_up"
    return "verify" if job.phase == "verify" and step.verify and not job.merging else None


def after_success(job: JobRecord, kind: Kind) -> JobRecord:
    return job._replace(phase="verified" if kind == "verify" else "verify")


def after_step(job: JobRecord, steps: int) -> JobRecord:
    job = job._replace(steps_done=job.steps_done + 1, phase="command", failures=0, losses=0)
    job = job._replace(conversation=None, transcript=None, sent_back=False)
    return job._replace(state="done") if job.steps_done >= steps else job


def after_failure(job: JobRecord, step: Step, cause: str, *, ran: bool = True) -> JobRecord:
    goes_on = step.on_fail == "continue" and (ran or job.phase != "command")
    job = job._replace(phase="feedback" if goes_on else "command", failures=job.failures + 1)
    if job.failures <= step.retries:
        return job
    tries = f" ({job.failures} tries)" if job.failures > 1 else ""
    return _parked(job, step, cause + tries, ran=ran)


def paused(job: JobRecord, step: Step, cause: str) -> JobRecord:
    """Parked for a cause that no further try would mend, such as a spent budget."""
    action = step.on_park or advice.to_store(partial(advice.for_paused, job.ref))
    return _parked(job, step, cause)._replace(paused=True, action=action)


def parked_for(job: JobRecord, reason: str, *, has_output: bool, continues: bool) -> JobRecord:
    """For a reason that is the whole job's, and no step's."""
    advise = partial(advice.for_parked, job.ref, has_output=has_output, continues=continues)
    return job._replace(state="parked", reason=reason, action=advice.to_store(advise))


def after_no_change(job: JobRecord, step: Step, cause: str) -> JobRecord:
    job = _parked(job, step, cause)
    if step.on_park or not step.continues:
        return job
    return job._replace(action=advice.to_store(partial(advice.for_unchanged, job.ref)))


def after_false_start(job: JobRecord, step: Step, cause: str) -> JobRecord:
    """The pane closed, or the agent failed, before any work. That is a loss, and uses no retry."""
    job = job._replace(losses=job.losses + 1)
    return _parked(job, step, cause, ran=False) if job.losses > MOST_LOSSES else job


def after_loss(
    job: JobRecord, step: Step, kind: Kind, judged: Judgement | None, witnessed: bool
) -> JobRecord:
    """`judged` is from the step's transcript, if it has one. `witnessed`: by a live driver."""
    job = job._replace(losses=job.losses + witnessed)
    if job.losses > MOST_LOSSES:
        return _parked(job, step, f"was lost {job.losses} times while its driver was running")
    if kind == "verify":
        return job if job.phase == "merge" else job._replace(phase="verify")
    if step.on_interrupt == "park":
        return _parked(job, step, 'was interrupted, and its on_interrupt is "park"')
    if step.on_interrupt == "restart":
        return job._replace(phase="command")
    match judged or Judgement("continue"):
        case Judgement("restart") if kind == "follow_up":
            return _parked(job, step, "lost a follow-up before it reached the transcript")
        case Judgement("restart") if kind == "continue" and moves_mark(job, step, kind):
            return job  # only this try had added nothing, so the conversation is as it was
        case Judgement("restart"):
            return job._replace(phase="command")
        case Judgement("continue"):
            return job._replace(phase="continue")
        case Judgement("finished"):
            return job._replace(phase="continue" if step.ready else "verify")
        case Judgement(_, why):
            return _parked(job, step, f"was interrupted, and {why}")


def after_setup(job: JobRecord, outcome: Outcome, cause: str, witnessed: bool) -> JobRecord:
    """The step is where it was, and has spent no retry. `cause` follows "its setup"."""
    job = job._replace(losses=job.losses + (outcome == "lost" and witnessed))
    if outcome == "aborted":
        return after_abort(job, "its setup was aborted")
    if outcome == "failed" or job.losses > MOST_LOSSES:
        job = parked_for(job, f"its setup {cause}", has_output=True, continues=False)
        return job._replace(paused=True)
    return job


def after_survival(job: JobRecord, step: Step, survivors: str) -> JobRecord:
    """Another try would run beside what is left of the last."""
    return _parked(job, step, f"left processes that SIGKILL did not end: {survivors}")


def moves_mark(job: JobRecord, step: Step, kind: Kind) -> bool:
    """Whether this launch is to be judged only by what it adds to the transcript itself."""
    return kind != "verify" and (kind != "continue" or step.has_agent or job.phase == "feedback")


def after_abort(job: JobRecord, reason: str) -> JobRecord:
    job = unready(job)._replace(in_flight=None)
    action = advice.to_store(partial(advice.for_aborted, job.ref))
    return job._replace(state="aborted", reason=reason, action=action)


def unready(job: JobRecord) -> JobRecord:
    return job._replace(phase="command") if job.phase == "ready" else job


def reopened(job: JobRecord, phase: Phase = "command") -> JobRecord:
    job = job._replace(failures=0, losses=0, failed_at=None, reason=None, action=None)
    job = job._replace(sent_back=job.sent_back and phase != "command")
    return limits.lifted(job)._replace(state="interrupted", phase=phase, paused=False)


def redefined(job: JobRecord, steps: int) -> JobRecord:
    """After an edit of the plan, by which the job may have gained or lost steps."""
    if job.steps_done == steps:
        return job if job.state == "done" else job._replace(state="done", reason=None, action=None)
    return reopened(job) if job.state == "done" else job


def adopted(job: JobRecord) -> JobRecord:
    """As a new driver takes it on. A service must show that driver that it is still ready."""
    return job if job.in_flight is None else unready(job)._replace(state="running")


def failure_of(kind: Kind, launch: LaunchRecord) -> str:
    what = "failed verify, which " if kind == "verify" else ""
    if launch.stop_reason == "unanswered":
        return "failed, as its agent's turn ended in an error"
    if launch.stop_reason == "background":
        return "still had commands running in the background, long after its agent's turn"
    if launch.stop_reason in ("budget", "limit"):
        return f"was stopped at its {launch.stop_reason}"
    if launch.state == "exited":
        return f"{what}exited with status {launch.exit_code}"
    if launch.stop_reason == "timeout":
        return f"{what}timed out"
    return f"{what}could not start: {launch.error or ''}"


def inconsistency(job: JobRecord, steps: Sequence[str], tried: Sequence[AttemptRecord]) -> str:
    """A fault in the job's records that no crash can explain. Empty if there is none."""
    if job.state not in get_args(JobState) or job.phase not in get_args(Phase):
        return "is in a state that does not exist"
    if not all(isinstance(count, int) for count in (job.steps_done, job.failures, job.losses)):
        return "has a count that is not a number"
    try:
        if (job.merging or job.phase == "merge") and job.merge.last_step >= len(steps):
            return "has a merge that does not fit its steps"
    except (ValueError, BadInput):
        return "has a merge that cannot be read"
    unconcluded = [attempt.number for attempt in tried if attempt.outcome is None]
    if unconcluded != ([] if job.in_flight is None else [job.in_flight]):
        return "is in flight with no dispatch record, or the reverse"
    steps_left = len(steps) - job.steps_done
    if not 0 <= steps_left <= len(steps) or (job.state == "done") != (steps_left == 0):
        return "has a count of finished steps that does not fit its steps"
    dispatched = {MERGE_ONLY, *(attempt.step for attempt in tried)}
    if not dispatched.issuperset(steps[: job.steps_done]):
        return "has a finished step that was never dispatched"
    under_way = job.state in ("running", "interrupted")
    if unconcluded and (not under_way or tried[-1].step != steps[job.steps_done]):
        return "has a dispatch in flight for a step that it is not running"
    return ""


def _parked(job: JobRecord, step: Step, cause: str, *, ran: bool = True) -> JobRecord:
    job = parked_for(job, f"step {step.name} {cause}", has_output=ran, continues=step.continues)
    return job._replace(action=step.on_park or job.action)
