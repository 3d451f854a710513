"""How an attempt ended, given what its agent recorded. An exit status alone says too little."""

from collections.abc import Sequence

from muxcore.entries import Limit
from muxcore.model import limits, recovery
from muxcore.model.conversations import Fold, brief
from muxcore.model.plans import Step
from muxcore.model.records import JobRecord, LaunchRecord, Outcome

_LONGEST_QUOTE = 400


def outcome_of(outcome: Outcome, step: Step, launch: LaunchRecord, fold: Fold) -> Outcome:
    """`outcome` is what the launch alone shows."""
    if outcome in ("aborted", "withdrawn") or step.ready:
        return outcome
    if launch.stop_reason in ("budget", "background", "timeout"):
        return "failed"
    if outcome == "succeeded" and not step.has_agent:
        return outcome  # a script that runs an agent has the last word
    if launch.stop_reason == "limit" or fold.limit:
        return "limited"
    return "failed" if outcome == "succeeded" and _cut_off(step, launch, fold) else outcome


def cause_of(step: Step, launch: LaunchRecord, fold: Fold, output: str = "") -> str:
    """Why a try failed, worded to follow "the step". `output` is the end of what it printed."""
    cause = recovery.failure_of("command", launch)
    if launch.succeeded and step.has_agent:
        cause = _cut_off(step, launch, fold) or cause
    if launch.stop_reason == "background":
        commands = ", ".join(work.summary for work in fold.work if work.summary)
        cause += f" ({brief(commands)})" * bool(commands)
        return f'{cause}. Give it a `timeout`, or `background = "stop"`'
    last = fold.last
    words = last.answer if last and last.state in ("failed", "interrupted") else None
    if launch.exit_code and not words:
        words = " ".join(output.strip().splitlines()[-3:])
    if words:
        cause += f': "{brief(words, _LONGEST_QUOTE)}"'
    if fold.denials and launch.succeeded:
        cause += f". It was denied: {denials(fold)}"
    return cause


def denials(fold: Fold) -> str:
    return _listed(fold.denials)


def no_change(answer: str | None, denied: Sequence[str]) -> str:
    """Worded to follow "the step"."""
    cause = "changed nothing in its worktree"
    cause += f'. Its answer was "{brief(answer, _LONGEST_QUOTE)}"' if answer else ""
    return f"{cause}. It was denied: {_listed(denied)}" if denied else cause


def _listed(denied: Sequence[str]) -> str:
    return brief("; ".join(dict.fromkeys(denied)), _LONGEST_QUOTE)


def after_limit(
    job: JobRecord, step: Step, launch: LaunchRecord, fold: Fold, now: float
) -> JobRecord:
    """It spends no retry. If the agent has lost its prompt, the same launch is made again."""
    limit = (fold.limit or Limit(until=job.limited_until))._replace(resumes=False)
    job = limits.waiting(job, launch.agent or "", limit, now, has_spent=bool(launch.usage))
    if limits.is_too_long(job, step, now):
        return after_pause(job, step, fold, limits.too_long(job, step, limit, now))
    return _going_on(job, fold)


def after_pause(job: JobRecord, step: Step, fold: Fold, cause: str) -> JobRecord:
    return recovery.paused(limits.lifted(_going_on(job, fold)), step, cause)


def _going_on(job: JobRecord, fold: Fold) -> JobRecord:
    return job._replace(phase="continue") if fold.has_prompt else job


def _cut_off(step: Step, launch: LaunchRecord, fold: Fold) -> str | None:
    """Agents exit 0 whatever has become of their turn."""
    if launch.stop_reason or (last := fold.last) is None:
        return None
    if last.state == "failed":
        return "failed, as its agent's turn ended in an error"
    if step.interactive:  # a person has ended it, and may have finished the work first
        return "failed, as its agent was ended in mid-turn" if last.state == "working" else None
    left = [work for work in fold.work if work.kind == "subagent" or step.background == "wait"]
    if last.state == "interrupted" or (last.state == "working" and not (fold.said or left)):
        return "failed, as its agent's turn was cut off"
    if left:
        what = brief(", ".join(work.summary or work.kind for work in left))
        return f"failed, as its agent exited without waiting for its background work ({what})"
    return None
