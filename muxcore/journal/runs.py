"""Queries about runs, their jobs and steps, and each attempt at a step."""

from __future__ import annotations

import json
from collections import defaultdict
from typing import TYPE_CHECKING, get_args

from muxcore.errors import BadInput, NotFound
from muxcore.hints import hint
from muxcore.journal import environments
from muxcore.journal.database import Journal
from muxcore.model import wire
from muxcore.model.records import AttemptRecord, JobRecord, RunRecord, StepRecord
from muxcore.model.transitions import RunState

if TYPE_CHECKING:
    from muxcore.model.plans import JobDefinition

_OF_JOB = "WHERE run = ? AND job = ?"


def _runs(journal: Journal, clause: str, *values: object) -> list[RunRecord]:
    found = journal.select(RunRecord, clause, *values)
    for run in found:
        if run.state not in get_args(RunState):
            raise journal.corrupt(f"run {run.id} has the state {run.state!r}")
    return found


def find_run(journal: Journal, run_id: str) -> RunRecord | None:
    return next(iter(_runs(journal, "WHERE id = ?", run_id)), None)


def stored_run(journal: Journal, run_id: str) -> RunRecord:
    if (run := find_run(journal, run_id)) is None:
        raise NotFound(f"run {run_id} has been pruned. {hint('status')} lists the rest.")
    return run


def is_newest(journal: Journal, run: RunRecord) -> bool:
    return (newest_of_plan(journal, run.plan) or run).id == run.id


def newest_of_plan(journal: Journal, plan: str) -> RunRecord | None:
    clause = "WHERE plan = ? ORDER BY number DESC LIMIT 1"
    return next(iter(_runs(journal, clause, plan)), None)


def unfinished_and_recent(journal: Journal, most: int) -> list[RunRecord]:
    """Oldest first. A negative `most` means all that have not been pruned."""
    clause = """WHERE state NOT IN ('done', 'aborted') OR number IN (
        SELECT number FROM runs WHERE NOT pruned ORDER BY number DESC LIMIT ?
    ) ORDER BY number"""
    return _runs(journal, clause, most)


def of_plan(journal: Journal, plan: str) -> list[RunRecord]:
    return _runs(journal, "WHERE plan = ? ORDER BY number", plan)


def ended(journal: Journal, by: float) -> list[RunRecord]:
    clause = "WHERE state IN ('done', 'aborted') AND ended_at <= ? ORDER BY number"
    return _runs(journal, clause, by)


def jobs(journal: Journal, run_id: str) -> list[JobRecord]:
    return journal.select(JobRecord, "WHERE run = ? ORDER BY position", run_id)


def changed_jobs(journal: Journal, run_id: str, since: int) -> tuple[list[JobRecord], int]:
    """The jobs written since an earlier call, and the number to give next time. -1 gives all."""
    counted = journal.query("SELECT changes FROM runs WHERE id = ?", run_id)
    found = journal.select(JobRecord, "WHERE run = ? AND changed > ?", run_id, since)
    return found, counted[0][0] if counted else since


def tally(journal: Journal, run_id: str) -> tuple[int, int]:
    """How many jobs are unfinished, and the position for another."""
    sql = "SELECT total(state != 'done'), coalesce(max(position), -1) + 1 FROM jobs WHERE run = ?"
    [(unfinished, position)] = journal.query(sql, run_id)
    return int(unfinished), int(position)


def limited_jobs(journal: Journal, run_id: str) -> list[JobRecord]:
    found = journal.select(JobRecord, "WHERE run = ? AND limited_agent IS NOT NULL", run_id)
    return [job for job in found if job.has_work]


def lacks_definitions(journal: Journal, run_id: str) -> bool:
    """Version 0.1 kept them only in the plan's file, which no migration can count on finding."""
    return bool(journal.query("SELECT 1 FROM jobs WHERE run = ? AND definition IS NULL", run_id))


def find_job(journal: Journal, run_id: str, name: str) -> JobRecord | None:
    return next(iter(journal.select(JobRecord, "WHERE run = ? AND name = ?", run_id, name)), None)


def job_of_launch(journal: Journal, launch_id: str) -> JobRecord | None:
    clause = "WHERE (run, name) IN (SELECT run, job FROM attempts WHERE launch = ?)"
    return next(iter(journal.select(JobRecord, clause, launch_id)), None)


def job_and_needs(journal: Journal, run_id: str, name: str) -> list[JobRecord]:
    if (job := find_job(journal, run_id, name)) is None:
        raise NotFound(
            f"job {run_id}:{name} has been pruned, or is no longer in its plan. "
            f"See {hint('status')}."
        )
    if job.after:  # whether that is met can depend on any job
        return [job, *(each for each in jobs(journal, run_id) if each.name != name)]
    needs = (find_job(journal, run_id, need) for need in job.needed)
    return [job, *filter(None, needs)]


def definition(journal: Journal, job: JobRecord) -> JobDefinition | None:
    """None for a job that version 0.1 stored, until a driver has read its plan again."""
    from muxcore.model.plans import JobDefinition  # late, as a launch needs no plan

    sql = "SELECT definition FROM jobs WHERE run = ? AND name = ? AND definition IS NOT NULL"
    try:
        rows = journal.query(sql, job.run, job.name)
        found: JobDefinition | None = (
            wire.from_plain(JobDefinition, json.loads(rows[0][0])) if rows else None
        )
    except (ValueError, BadInput) as error:
        raise journal.corrupt(f"the definition of job {job.ref} cannot be read") from error
    if found and job.passed and (caller := environments.read(journal.root, job.run, job.name)):
        passed = {name: caller[name] for name in job.passed.split() if name in caller}
        return found._replace(env={**found.env, **passed})
    return found


def is_chosen(column: str, value: str | None) -> str:
    """A condition with one parameter, which None always meets. `coalesce` would use no index."""
    return "? IS NULL" if value is None else f"{column} = ?"


def branches(journal: Journal, run_id: str, job: str | None) -> dict[str, str | None]:
    """That of each job's worktree, or of one job's."""
    sql = f"""SELECT name, json_extract(definition, '$.worktree') FROM jobs
        WHERE run = ? AND {is_chosen("name", job)} AND json_valid(definition)"""
    return dict(journal.query(sql, run_id, job))


def prompts(journal: Journal, run_id: str, job: str | None, length: int) -> dict[str, str]:
    """The start of the first prompt of each job that has one, or of one job's."""
    sql = f"""SELECT name, substr(json_extract(step.value, '$.prompt'), 1, ?) AS prompt
        FROM jobs, json_each(CASE WHEN json_valid(definition) THEN definition END, '$.steps')
        AS step WHERE run = ? AND {is_chosen("name", job)} AND prompt IS NOT NULL
        ORDER BY step.key DESC"""
    return dict(journal.query(sql, length, run_id, job))


def steps(journal: Journal, job: JobRecord) -> list[StepRecord]:
    return journal.select(StepRecord, f"{_OF_JOB} ORDER BY position", job.run, job.name)


def current_step(journal: Journal, job: JobRecord) -> StepRecord | None:
    key = (job.run, job.name, job.steps_done)
    return next(iter(journal.select(StepRecord, f"{_OF_JOB} AND position = ?", *key)), None)


def attempts(journal: Journal, job: JobRecord) -> list[AttemptRecord]:
    return journal.select(AttemptRecord, f"{_OF_JOB} ORDER BY number", job.run, job.name)


def step_names_by_job(journal: Journal, run_id: str) -> defaultdict[str, list[str]]:
    found = defaultdict[str, list[str]](list)
    sql = "SELECT job, name FROM steps WHERE run = ? ORDER BY job, position"
    for job, name in journal.query(sql, run_id):
        found[job].append(name)
    return found


def attempts_by_job(journal: Journal, run_id: str) -> defaultdict[str, list[AttemptRecord]]:
    found = defaultdict[str, list[AttemptRecord]](list)
    for attempt in journal.select(AttemptRecord, "WHERE run = ? ORDER BY job, number", run_id):
        found[attempt.job].append(attempt)
    return found


def step_has_started(journal: Journal, job: JobRecord) -> bool:
    """Whether any launch of the current step may have run."""
    step = current_step(journal, job)
    clause = f"""{_OF_JOB} AND step = ? AND kind != 'setup'
        AND (SELECT state FROM launches WHERE id = launch) != 'failed' LIMIT 1"""
    return bool(step and journal.select(AttemptRecord, clause, job.run, job.name, step.name))


def in_flight(journal: Journal, job: JobRecord) -> AttemptRecord | None:
    return next(iter(journal.select(AttemptRecord, "WHERE number = ?", job.in_flight)), None)


def with_panes_to_close(journal: Journal, run_id: str) -> list[str]:
    """The launches that succeeded or never ran, and the failed tries of jobs that came right."""
    # CROSS JOIN makes SQLite start from the few open panes, and not from the whole run.
    sql = """SELECT launch FROM launches INDEXED BY open_panes
        CROSS JOIN attempts ON launch = id
        CROSS JOIN jobs ON jobs.run = attempts.run AND jobs.name = job
        WHERE pane IS NOT NULL AND NOT pane_closed AND +attempts.run = ? AND outcome IS NOT NULL
        AND (outcome IN ('succeeded', 'withdrawn', 'limited')
            OR jobs.state = 'done' OR phase = 'ready')"""
    return [launch for (launch,) in journal.query(sql, run_id)]
