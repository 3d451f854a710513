"""What to do next with a job that is to be merged or sent back. Pure decisions.

A job whose steps are done joins its target's queue, in the phase "merge". In its turn it makes a
round: the target's tip is brought into its worktree, a candidate commit is made and checked, and
the target is moved to that commit. If the target has moved meanwhile, a new round begins.

A fault that an agent can mend takes the job out of the queue, and back to the step that wrote the
work. The job keeps its `Merging` meanwhile, so it returns straight to the queue afterwards.
"""

import dataclasses
from collections.abc import Container, Iterable, Sequence
from typing import Any, Literal

from muxcore.model import recovery
from muxcore.model.plans import JobDefinition, Step
from muxcore.model.records import JobRecord, Merging, Phase

Action = Literal["finish", "withdraw", "listen", "prepare", "check", "land"]
Queue = tuple[str, str]  # a directory of the repository, and the target


def after_step(job: JobRecord, definition: JobDefinition, now: float) -> JobRecord:
    if job.merging:
        return queued(job, job.merge, failures=job.failures)
    if definition.merge and is_at_last_step(job, definition):
        order = (definition.cwd, definition.merge, definition.squash)
        return queued(job, Merging(*order, job.steps_done, now))
    return recovery.after_step(job, len(definition.steps))


def is_at_last_step(job: JobRecord, definition: JobDefinition) -> bool:
    return job.steps_done >= len(definition.steps) - 1


def queued(job: JobRecord, merge: Merging, *, failures: int = 0) -> JobRecord:
    job = _at(job, merge.last_step, "merge")._replace(failures=failures, losses=0)
    return job._replace(merging=merge._replace(tip=None).stored())


def retried(job: JobRecord, now: float, *, alone: bool) -> JobRecord:
    """A retry is one more try, so the agent is asked even with no `retries`, unless `alone`."""
    merge = job.merge._replace(since=now, fault=None, failed_check=None)
    return queued(job, merge._replace(spare_tries=None if alone else 1))


def asked_for(job: JobRecord, order: Merging) -> JobRecord:
    """By the verb `merge`. An earlier candidate may have landed as the job was stopped."""
    if job.merging and job.merge.target == order.target:
        order = order._replace(head=job.merge.head, candidate=job.merge.candidate)
    return queued(recovery.reopened(job), order)


def noted(job: JobRecord, **changes: Any) -> JobRecord:
    return job._replace(merging=job.merge._replace(**changes).stored())


def queue_of(job: JobRecord) -> Queue:
    return job.merge.cwd, job.merge.target


def whose_turn(waiting: Iterable[JobRecord], busy: Container[Queue | None]) -> set[str]:
    """The first job of each queue that is not busy. A check in flight is always seen to."""
    first: dict[Queue, str] = {}
    in_order = sorted(waiting, key=lambda job: (not job.in_flight, job.merge.since))
    for job in in_order:
        if queue_of(job) not in busy:
            first.setdefault(queue_of(job), job.name)
    return {*first.values(), *(job.name for job in in_order if job.in_flight)}


def next_action(
    job: JobRecord, definition: JobDefinition, tip: str, *, has_landed: bool, has_mail: bool
) -> Action:
    """`tip` is the target's. `has_landed` says that it has the candidate."""
    merge = job.merge
    if has_landed:
        return "finish"
    planned = (definition.merge, definition.squash)
    if not merge.is_asked_for and (merge.target, merge.squash) != planned:
        return "withdraw"  # the plan has been edited
    if has_mail and listener(job, definition) is not None:
        return "listen"
    if merge.tip != tip:
        return "prepare"
    return "check" if merge.passed < len(checks(merge, definition)) else "land"


def checks(merge: Merging, definition: JobDefinition) -> list[int]:
    """The position of the step that each check runs as. That of `merge --verify` comes first."""
    distinct: dict[str, int] = {}
    for position, step in enumerate(definition.steps[: merge.last_step + 1]):
        if step.verify:
            distinct.setdefault(repr((step.verify, step.cwd, step.env)), position)
    return [merge.last_step] * bool(merge.verify) + list(distinct.values())


def at_check(job: JobRecord, definition: JobDefinition) -> JobRecord:
    return job._replace(steps_done=checks(job.merge, definition)[job.merge.passed])


def as_it_runs(step: Step, job: JobRecord) -> Step:
    """The job's current step, with what a merge or a message has changed about it."""
    if job.phase == "merge":
        is_extra = job.merge.verify and not job.merge.passed
        return dataclasses.replace(step, verify=job.merge.verify, cwd=None) if is_extra else step
    if not (job.merging or job.sent_back):
        return step
    return dataclasses.replace(
        step,
        on_fail="continue",
        on_interrupt="park" if step.on_interrupt == "park" else "continue",
        retries=step.retries + ((job.merge.spare_tries or 0) if job.merging else 0),
    )


def in_round(
    job: JobRecord, definition: JobDefinition, tip: str, head: str, candidate: str | None
) -> JobRecord:
    """With no candidate, the work adds nothing to the target, and there is no round to go on."""
    facts = {"tip": tip if candidate else None, "head": head, "candidate": candidate}
    job = noted(job, **facts, passed=0, is_bringing=False)._replace(state="running")
    if candidate is None and job.merge.fault:
        return parked(job, definition, "would add nothing, as its agent has undone all its work")
    return job


def after_pass(job: JobRecord) -> JobRecord:
    return noted(job, passed=job.merge.passed + 1)


def after_fault(
    job: JobRecord, definition: JobDefinition, cause: str, advice: str, check: str | None = None
) -> JobRecord:
    """`cause` follows "the merge". `advice` is for the agent. `check` is a failed launch."""
    told = f"Your work is to be merged into {job.merge.target}, but the merge {cause}. {advice}"
    job = noted(job, fault=told, failed_check=check, is_bringing=False)
    job, position = job._replace(failures=job.failures + 1), listener(job, definition)
    if position is None or job.merge.spare_tries is None:
        return parked(job, definition, cause, has_output=bool(check))
    if job.failures <= definition.steps[position].retries + job.merge.spare_tries:
        return _at(job, position, "feedback")
    tries = f" ({job.failures} tries)" if job.failures > 1 else ""
    return parked(job, definition, cause + tries, has_output=bool(check))


def parked(
    job: JobRecord, definition: JobDefinition, cause: str, *, has_output: bool = False
) -> JobRecord:
    reason = f"its merge into {job.merge.target} {cause}"
    continues = listener(job, definition) is not None
    job = job._replace(steps_done=min(job.merge.last_step, len(definition.steps) - 1))
    return recovery.parked_for(job, reason, has_output=has_output, continues=continues)


def withdrawn(job: JobRecord) -> JobRecord:
    """Its last step is completed again, as the plan now stands."""
    return _at(job, job.merge.last_step, "verified")._replace(merging=None)


def finished(
    job: JobRecord, definition: JobDefinition, commit: str | None, *, has_mail: bool
) -> JobRecord:
    """With no commit, there was nothing to merge. A message that came too late reopens the job."""
    merge, remark = job.merge, None
    if commit is None:
        remark = f"{merge.target} already has all of its work"
    elif not checks(merge, definition):
        remark = f"merged into {merge.target} unchecked, as it has no `verify`"
    job = recovery.after_step(withdrawn(job), len(definition.steps))
    job = job._replace(merged=commit or job.merged)
    if job.has_work:  # the plan has gained a step
        return job
    if has_mail and listener(job, definition) is not None:
        return sent_back(job, definition)._replace(state="running")
    return job._replace(reason=remark)


def unchanged(job: JobRecord, definition: JobDefinition, position: int, said: str) -> JobRecord:
    """For a job whose agent changed nothing. It parks at that agent's step."""
    job = _at(job, position, "command") if position != job.steps_done else job
    return recovery.after_no_change(job, definition.steps[position], said)


def listener(job: JobRecord, definition: JobDefinition) -> int | None:
    """The position of the step whose conversation a message or a fault goes to."""
    steps = definition.steps
    if job.state != "done" and job.phase != "merge" and steps[job.steps_done].continues:
        return job.steps_done
    reached = steps[: (job.merge.last_step if job.merging else job.steps_done) + 1]
    return author(reached, [step.continues for step in reached])


def author(steps: Sequence[Step], qualifies: Sequence[object]) -> int | None:
    """The last step that qualifies. One that can only read, such as a review, is passed over."""
    found = [position for position in range(len(steps)) if qualifies[position]]
    writers = [position for position in found if steps[position].permissions != "read"]
    return max(writers or found, default=None)


def sent_back(job: JobRecord, definition: JobDefinition) -> JobRecord:
    """At its listener's step, whose command has succeeded, so that a message follows it up."""
    position = listener(job, definition)
    assert position is not None
    return _at(job, position, "verify")._replace(sent_back=True, reason=None)


def woken(job: JobRecord, definition: JobDefinition, *, has_begun: bool) -> JobRecord:
    """A done or parked job that has a message. `has_begun` is about its current step."""
    position = listener(job, definition)
    if position is not None and (position != job.steps_done or job.phase == "merge"):
        job = recovery.reopened(sent_back(job, definition), "verify")
        return job._replace(sent_back=True)
    # With nothing to continue, the command goes first and the message follows it.
    job = recovery.reopened(job, "continue" if has_begun else "command")
    return job._replace(sent_back=has_begun and definition.steps[job.steps_done].has_agent)


def _at(job: JobRecord, position: int, phase: Phase) -> JobRecord:
    """The step's own launches say which conversation is its own."""
    job = job._replace(conversation=None, transcript=None, transcript_mark=None)
    return job._replace(steps_done=position, phase=phase, sent_back=False)
