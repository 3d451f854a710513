"""Turns a plan into a fleet's run, and refuses what cannot span hosts or would not fit."""

import os
import secrets
import time
from typing import NoReturn

from muxcore.errors import BadInput, BadPlan
from muxcore.model.options import seconds
from muxcore.model.plans import JobDefinition, Plan
from muxcore.temporal import records
from muxcore.temporal.records import Job, Run, pack, to_json

# Temporal takes 2 MiB in a payload. The rest is room for what becomes of the jobs.
LARGEST_PACKED_PLAN = 768 * 1024
LONGEST_QUEUE = 200
_SHORTEST_PARK_AFTER = 3.0
_EARLIER_RUNS = 100


def new_run(plan: Plan, backend: str | None, earlier: Run | None = None) -> Run:
    check(plan)
    stem = records.workflow_id(plan.path).removeprefix("muxcore-")
    return Run(
        id=f"r{stem}{secrets.token_hex(3)}",
        plan=plan._replace(jobs={}),
        backend=backend,
        park_after=_park_after(),
        created_at=time.time(),
        jobs={j.name: Job(j.name, _queue(j), j.needs, after=j.after) for j in plan.jobs.values()},
        definitions={job.name: to_json(job) for job in plan.jobs.values()},
        earlier=(earlier.id, *earlier.earlier)[:_EARLIER_RUNS] if earlier else (),
    )


def check(plan: Plan) -> None:
    def refuse(fault: str) -> NoReturn:
        raise BadPlan(f"{plan.path}: {fault}, or run it without --temporal.")

    if plan.budget:
        refuse("a fleet cannot keep the `budget` of a whole plan. Give each job its own")
    if plan.notify:
        refuse("`notify` cannot span hosts, as each has its own events. Remove it")
    for job in plan.jobs.values():
        if job.merge:
            refuse(
                f"job {job.name!r}: `merge` cannot span hosts, as each has its own copy of the "
                "target. Have a last step push the branch"
            )
        for step in job.steps:
            if step.inputs:
                refuse(
                    f"job {job.name!r}, step {step.name!r}: `inputs` cannot span hosts, as each "
                    "keeps its own agents' answers. Remove it"
                )
            if step.ready:
                refuse(
                    f"job {job.name!r}, step {step.name!r}: `ready` cannot span hosts, as a "
                    "service's clients may run elsewhere. Start it in the job that uses it"
                )
        check_queue(_queue(job), f"{plan.path}: job {job.name!r}: `queue`")
    # The workflow may send out `parallel` jobs in one transaction, each compressed by itself.
    at_once = sum(sorted(len(pack(job)) for job in plan.jobs.values())[-plan.parallel :])
    if max(at_once, len(pack(plan))) > LARGEST_PACKED_PLAN:
        kib = LARGEST_PACKED_PLAN >> 10
        refuse(f"it is over {kib} KiB when compressed. Split it into several plans")


def check_queue(queue: str, place: str) -> None:
    reserved = queue == records.WORKFLOW_QUEUE or queue.startswith(("muxcore-host-", "/"))
    if reserved or not (queue.strip() and queue.isprintable() and len(queue) <= LONGEST_QUEUE):
        raise BadPlan(
            f"{place} cannot be {queue[:LONGEST_QUEUE]!r}. "
            f"Choose another name, of 1 to {LONGEST_QUEUE} printable characters."
        )


def check_unchanged(run: Run, plan: Plan) -> None:
    """A run is resumed only by the plan that it has."""
    edited = [name for name in {**plan.jobs, **run.definitions} if _is_edited(run, plan, name)]
    if edited or to_json(plan._replace(jobs={})) != to_json(run.plan):
        raise BadPlan(
            f"{plan.path}: {f'job {edited[0]!r}' if edited else 'the top level'} differs from "
            f"that of the unfinished run {run.id}. Undo that edit, or start again with --fresh. "
            "`muxcore retry` takes up an edit to a parked job's steps."
        )


def edited_definition(run: Run, job: Job, plan: Plan) -> str | None:
    """What the plan's file now says of the job, if that is new."""
    planned = plan.jobs.get(job.name)
    if planned is None or not _is_edited(run, plan, job.name):
        return None
    check(plan)
    if (_queue(planned), planned.needs, planned.after) != (job.queue, job.needs, job.after):
        raise BadPlan(
            f"{plan.path}: job {job.name!r}: `after`, `queue` and `needs` cannot change during a "
            "run on a fleet. Undo that edit, or start again with --fresh."
        )
    return to_json(planned)


def _is_edited(run: Run, plan: Plan, name: str) -> bool:
    if name not in plan.jobs or name not in run.definitions:
        return True
    return to_json(plan.jobs[name]) != to_json(
        records.from_json(JobDefinition, run.definitions[name])
    )


def _queue(job: JobDefinition) -> str:
    return job.queue or records.DEFAULT_QUEUE


def _park_after() -> float:
    given = os.environ.get("MUXCORE_PARK_AFTER") or "60s"
    if (after := seconds(given, "MUXCORE_PARK_AFTER")) < _SHORTEST_PARK_AFTER:
        raise BadInput(f"MUXCORE_PARK_AFTER is {given!r}. Give {_SHORTEST_PARK_AFTER:g}s or more.")
    return after
