"""Changes to a run's jobs: an edited plan, one more job, a retry.

Each is made inside its caller's transaction, so a refusal changes nothing. A live driver and a
later driver both find the result in the journal.

A driver outlives the command that started it, and runs jobs for later callers. Those jobs must not
get the first caller's secrets, so each gets its own caller's environment, which
`journal/environments.py` stores until the job stops.
"""

import contextlib
import json
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from muxcore.errors import BadInput, BadPlan, Refused
from muxcore.hints import hint
from muxcore.journal import Journal, environments, launches, messages, runs, writer
from muxcore.model import advice, graph, merges, recovery
from muxcore.model.plans import JobDefinition, Plan
from muxcore.model.records import OUTLINE, JobRecord, Phase, RunRecord
from muxcore.model.schemas import quoted
from muxcore.plans import relations
from muxcore.plans.loader import MOST_JOBS
from muxcore.runs.workplace import Pinner, pinner
from muxcore.system.installed import declared
from muxcore.system.processes import server_environment


def apply_plan(journal: Journal, run: RunRecord, plan: Plan) -> None:
    """Writes only what differs. Jobs that `add` made stay, behind those of the plan."""
    notify = json.dumps(plan.notify) if plan.notify else None
    settings = {"parallel": plan.parallel, "place": plan.place, "session": plan.session}
    writer.change(journal, run, notify=notify, **settings)
    apply_budget(journal, run, plan)
    stored = {job.name: job for job in runs.jobs(journal, run.id)}
    order, pin = list(plan.jobs), pinner(journal)
    for job in stored.values():
        if job.name in plan.jobs:
            redefine(journal, run, job, plan.jobs[job.name], pin)
        elif _was_added(journal, job):
            order.append(job.name)
        else:
            _check_edit(journal, run, job, None)
            writer.forget_job(journal, job)
    for position, name in enumerate(order):
        if name not in stored:
            _add(journal, run, plan.jobs[name], position, pin)
        elif stored[name].position != position:
            writer.change(journal, stored[name], position=position)
    if len(order) > len(plan.jobs):
        check_stored_needs(journal, run)


def apply_budget(journal: Journal, run: RunRecord, plan: Plan) -> None:
    writer.change(journal, run, budget=plan.budget and json.dumps(plan.budget))


def has_gained_work(journal: Journal, run: RunRecord, plan: Plan) -> bool:
    """Whether the plan has a job or a step more than this run has done."""
    done = {job.name: job.steps_done for job in runs.jobs(journal, run.id)}
    return any(len(job.steps) > done.get(name, 0) for name, job in plan.jobs.items())


def check_edits(journal: Journal, run: RunRecord, plan: Plan) -> None:
    """Refuse, without a write, the edits that `apply_plan` would refuse."""
    for job in runs.jobs(journal, run.id):
        if job.name in plan.jobs or not _was_added(journal, job):
            _check_edit(journal, run, job, plan.jobs.get(job.name))


def redefine(
    journal: Journal, run: RunRecord, job: JobRecord, definition: JobDefinition, pin: Pinner
) -> None:
    if job.version != definition.digest():
        _check_edit(journal, run, job, definition)
        stored = runs.definition(journal, job)
        if _is_under_way(job) and stored and stored.steps and not _awaits_setup(journal, job):
            # An item of `each` finishes its step as it began it.
            steps = list(definition.steps)
            steps[job.steps_done] = stored.steps[job.steps_done]
            definition = definition._replace(steps=tuple(steps))
        after = recovery.redefined(job, len(definition.steps))
        writer.replace(journal, job, after)
        # What was pruned comes back only when it is needed. See `ready_waiting_jobs`.
        is_idle = after.state == job.state and (run.state == "aborted" or not job.has_work)
        if job.version == OUTLINE and is_idle:
            writer.link(journal, job, definition)
        else:
            writer.define(journal, job, definition)
            pin(job, stored, definition)


def ready_waiting_jobs(journal: Journal, run: RunRecord, plan: Plan | None) -> None:
    """After a retry, give back to the jobs with work what a prune or an abort took from them."""
    pin = pinner(journal)
    for job in runs.jobs(journal, run.id):
        if job.has_work and job.version != OUTLINE:
            stand_in_for_adder(journal, job)
        elif job.has_work:
            if plan is None or job.name not in plan.jobs:
                raise BadInput(
                    f"job {job.ref} has been pruned, and cannot be read from {run.plan} again. "
                    "Nothing was changed. Put the job back in that file, then try again."
                )
            _check_edit(journal, run, job, plan.jobs[job.name])
            writer.replace(journal, job, recovery.redefined(job, len(plan.jobs[job.name].steps)))
            writer.define(journal, job, plan.jobs[job.name])
            pin(job, None, plan.jobs[job.name])


def note_phase_to_retry(journal: Journal, job: JobRecord) -> None:
    """Before its launches are pruned, as they show whether its command had succeeded."""
    if job.merging:  # which holds commands and output
        writer.replace(journal, job, merges.withdrawn(job))
    elif job.state == "aborted":
        writer.change(journal, job, phase=_phase_to_retry(journal, job, None))


def check_stored_needs(journal: Journal, run: RunRecord) -> None:
    links = {job.name: (job.needed, job.awaited) for job in runs.jobs(journal, run.id)}
    relations.check_order(run.plan, links)


def add_job(journal: Journal, run: RunRecord, definition: JobDefinition) -> None:
    name = definition.name
    if namesake := runs.find_job(journal, run.id, name):
        again = "" if namesake.has_work else f", or repeat it: {hint('retry', namesake.ref)}"
        raise Refused(f"{run.plan} already has a job {name!r}. Choose another name{again}.")
    if name in definition.needs:
        raise BadInput(f"job {name!r}: `needs` is circular: it names itself. Remove that.")
    if not all(runs.find_job(journal, run.id, need) for need in definition.needs):
        names = relations.Names(run.plan, (job.name for job in runs.jobs(journal, run.id)))
        definition = names.written_out(definition)
    unfinished, position = runs.tally(journal, run.id)
    if unfinished >= MOST_JOBS:
        raise Refused(f"{run.plan} has {MOST_JOBS:,} unfinished jobs. Wait, or use another queue.")
    passed = " ".join(passed_on(definition.env))
    remember(journal, _add(journal, run, definition, position, pinner(journal), passed))


def keep_aborted(journal: Journal, run: RunRecord) -> None:
    """What an abort kept from starting must not start with another job, nor what comes after it."""
    while run.state == "aborted" and (held := graph.startable(runs.jobs(journal, run.id))):
        for job in held:
            writer.replace(journal, job, recovery.after_abort(job, "the run was aborted"))


class Start(NamedTuple):
    """Where a retry starts. By default that is where the job stopped, or its first step."""

    step: str | None = None
    at_check: bool = False


def check_may_retry(run: RunRecord, job: JobRecord) -> None:
    if not (job.state == "not_started" and run.state == "aborted"):
        again = hint("abort", job.ref, then=["retry", job.ref])
        graph.check_may_retry(run.id, job, f"To start its step again: {again}")


def retry(
    journal: Journal, run: RunRecord, name: str, start: Start, edited: JobDefinition | None
) -> None:
    [job, *_] = runs.job_and_needs(journal, run.id, name)
    check_may_retry(run, job)
    if job.state == "not_started":
        return  # the run's new driver starts it
    if start.step is None and job.merging and not (job.paused and not start.at_check):
        job = _reopen(journal, run, job, job.merge.last_step, edited)
        writer.replace(journal, job, merges.retried(job, time.time(), alone=start.at_check))
    elif start.at_check:
        _retry_check(journal, run, job, start.step, edited)
    elif start.step is None and job.state != "done":
        _reopen(journal, run, job, job.steps_done, edited, _phase_to_retry(journal, job, edited))
    else:
        writer.change(journal, job, merging=None)
        job = job._replace(merging=None)
        _reopen(journal, run, job, _position_of(journal, job, start.step), edited)


def _reopen(
    journal: Journal,
    run: RunRecord,
    job: JobRecord,
    position: int,
    edited: JobDefinition | None,
    phase: Phase = "command",
) -> JobRecord:
    """In the phase "command" nothing of the step is under way, so the edit may change it."""
    after = recovery.reopened(job, phase)._replace(steps_done=position)
    writer.replace(journal, job, after)
    if edited:
        redefine(journal, run, after, edited, pinner(journal))
    return journal.reread(after) or after


def _retry_check(
    journal: Journal, run: RunRecord, job: JobRecord, step: str | None, edited: JobDefinition | None
) -> None:
    definition = edited or runs.definition(journal, job)
    checked = [n for n, each in enumerate(definition.steps if definition else ()) if each.verify]
    position = job.steps_done if step is None else _position_of(journal, job, step)
    if step is None and job.state == "done":
        position = max((each for each in checked if each < job.steps_done), default=-1)
    if not (definition and position in checked):
        raise BadInput(
            f"job {job.ref} has no `verify` at that step, so there is no check to repeat. "
            "Name another step with --from, or leave --check out."
        )
    if not runs.step_has_started(journal, job._replace(steps_done=position)):
        raise Refused(f"job {job.ref} has not run that step yet. Leave --check out.")
    job = _reopen(journal, run, job, position, edited)
    spent = definition.steps[position].retries  # so that a failure starts nothing
    writer.change(journal, job, phase="verify", failures=spent, merging=None)


def wake(journal: Journal, job: JobRecord) -> JobRecord:
    """Reopen a done or parked job for the messages that it has."""
    if (definition := runs.definition(journal, job)) is None:
        return job
    woken = merges.woken(job, definition, has_begun=runs.step_has_started(journal, job))
    writer.replace(journal, job, woken)
    for message in messages.accepted(journal, job.ref):
        writer.change(journal, message, wakes=False)
    return woken


def _add(
    journal: Journal,
    run: RunRecord,
    definition: JobDefinition,
    position: int,
    pin: Pinner,
    passed: str = "",
) -> JobRecord:
    writer.add(journal, job := JobRecord(run.id, definition.name, position, "", passed=passed))
    writer.define(journal, job, definition)
    pin(job, None, definition)
    return job


def _awaits_setup(journal: Journal, job: JobRecord) -> bool:
    attempt = runs.in_flight(journal, job)
    return attempt is not None and attempt.kind == "setup" and job.phase == "command"


def _is_under_way(job: JobRecord) -> bool:
    return job.in_flight is not None or (job.has_work and job.phase != "command")


def _check_edit(
    journal: Journal, run: RunRecord, job: JobRecord, new: JobDefinition | None
) -> None:
    if new and _was_added(journal, job):
        raise BadPlan(
            f"{run.plan}: job {job.name!r} has the name of one that `add` made. Nothing was "
            "changed. Rename it in the plan."
        )
    under_way = _is_under_way(job)
    # The items of `each` share their steps, so an edit for the rest must pass those that began.
    is_item = new is not None and new.item is not None
    reached = job.merge.last_step if job.merging else job.steps_done
    steps, begun = new.steps if new else (), runs.steps(journal, job)[: reached + under_way]
    fault = None
    if (begun or job.merging) and new and new.worktree != _worktree(journal, job):
        fault = "has begun, and its `worktree` has been changed"
    if job.merging and new and len(steps) <= reached:
        fault = "is being merged, and its last step has been removed"
    for old in reversed(begun):
        step = steps[old.position] if old.position < len(steps) else None
        may_change = is_item or (old.position == job.steps_done and _awaits_setup(journal, job))
        if not step or (step.name != old.name if may_change else step.digest() != old.digest):
            state = "done" if old.position < job.steps_done else "in flight"
            fault = f"step {old.name!r} is already {state}, and has been changed, moved or removed"
    if fault:
        comma = "," if fault.startswith("step") else ""
        raise BadPlan(
            f"{run.plan}: job {job.name!r}{comma} {fault}. Nothing was changed. Undo that edit, "
            f"or {advice.to_start_anew(run)}"
        )


def _was_added(journal: Journal, job: JobRecord) -> bool:
    definition = runs.definition(journal, job)
    return definition is not None and definition.added


def _worktree(journal: Journal, job: JobRecord) -> str | None:
    definition = runs.definition(journal, job)
    return definition.worktree if definition else None


def _position_of(journal: Journal, job: JobRecord, step: str | None) -> int:
    reached = [each.name for each in runs.steps(journal, job)[: job.steps_done + 1]]
    if step is not None and step not in reached:
        raise BadInput(
            f"job {job.ref} has reached no step {quoted(step)}. "
            f"Name one of: {', '.join(reached[-10:])}"
        )
    return 0 if step is None else reached.index(step)


def _phase_to_retry(journal: Journal, job: JobRecord, edited: JobDefinition | None) -> Phase:
    """An abort or a pause undoes no work that was done, unless its step has been edited since."""
    step = runs.current_step(journal, job)
    if not (job.state == "aborted" or job.paused) or step is None or job.is_serving:
        return "command"
    if edited and step.digest not in (each.digest() for each in edited.steps[job.steps_done :][:1]):
        return "command"
    if job.paused:
        return job.phase
    for last in runs.attempts(journal, job)[-1:]:
        if last.kind == "setup":
            return job.phase
        if (launch := launches.find(journal, last.launch)) is None:
            return job.phase  # as `note_phase_to_retry` left it
        is_current = last.outcome == "aborted" or job.phase != "command"  # not of an earlier round
        if last.step == step.name and is_current and recovery.has_succeeded(launch):
            return recovery.after_success(job, last.kind).phase
    return "command"


def passed_on(env: Mapping[str, str]) -> list[str]:
    """The variables that only pass on the caller's own values, as `--env NAME` does."""
    return [name for name in env if name.isidentifier() and os.environ.get(name) == env[name]]


def remember(journal: Journal, job: JobRecord) -> None:
    """Store this process's environment as the job's."""
    if missing := [name for name in job.passed.split() if name not in os.environ]:
        raise Refused(
            f"job {job.ref} was added with variables from its caller's environment, which are "
            f"erased when a job stops. Nothing was changed. Set {', '.join(missing)} in your "
            "environment, then try again."
        )
    env = server_environment()
    for own in ("MUXCORE_ITEM", "MUXCORE_INPUTS"):  # the caller may be a step of another run
        env.pop(own, None)
    env |= {name: os.environ[name] for name in job.passed.split()}
    environments.write(journal.root, job.run, job.name, env)


def stand_in_for_adder(journal: Journal, job: JobRecord) -> None:
    """An added job that is set going again gets this caller's environment, if its own is gone."""
    if not environments.path_of(journal.root, job.run, job.name).exists():
        definition = runs.definition(journal, job)
        if definition and definition.added:
            remember(journal, job)


def recall(root: Path, run: str, job: str) -> dict[str, str] | None:
    """The job's stored environment. With None, the job gets the driver's own environment."""
    if (stored := environments.read(root, run, job)) is None:
        return None
    # The driver talks to the multiplexer, so the driver's variables say where to find it.
    own = {*declared("pane_variables"), *declared("socket_directories"), "XDG_RUNTIME_DIR"}
    theirs = {name: value for name, value in stored.items() if name not in own}
    return theirs | {name: os.environ[name] for name in own & os.environ.keys()}


def forget(root: Path, run: str, job: str) -> None:
    """Erase the job's stored environment, so that the job gets the driver's."""
    with contextlib.suppress(OSError):
        environments.path_of(root, run, job).unlink()
