"""The one writer. It checks each change of state, and appends its event in the same transaction."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from muxcore.journal import environments, events, launches, requests, runs
from muxcore.journal.database import TABLES, Journal
from muxcore.model import transitions, wire
from muxcore.model.events import has_new_activity, is_answered
from muxcore.model.records import (
    OUTLINE,
    AttemptRecord,
    JobRecord,
    LaunchRecord,
    MessageRecord,
    RunRecord,
    StepRecord,
)

if TYPE_CHECKING:
    from muxcore.model.plans import JobDefinition

Record = TypeVar("Record", LaunchRecord, MessageRecord, RunRecord, JobRecord, AttemptRecord)


def add(journal: Journal, record: Record) -> int:
    """Returns its row's number."""
    with journal.transaction():
        _announce(journal, None, record)
        number = journal.insert(record)
        _count_change(journal, record)
        return number


def change(journal: Journal, record: Record, **changes: Any) -> None:
    """Change these fields, whatever the others hold by now."""
    with journal.transaction():
        if stored := journal.reread(record):
            _write(journal, stored, stored._replace(**changes))


def replace(journal: Journal, before: Record, after: Record) -> bool:
    """False, with nothing written, if someone has changed the record since it was read."""
    with journal.transaction():
        if unchanged := journal.reread(before) == before:
            _write(journal, before, after)
    return unchanged


def define(journal: Journal, job: JobRecord, definition: JobDefinition) -> None:
    """The values of the job's `passed` variables stay out of the journal."""
    env = {name: value for name, value in definition.env.items() if name not in job.passed.split()}
    key = (job.run, job.name)
    with journal.transaction():
        _store_definition(journal, job, definition._replace(env=env))
        journal.query("UPDATE runs SET pruned = 0 WHERE id = ?", job.run)
        journal.query("DELETE FROM steps WHERE run = ? AND job = ?", *key)
        for position, step in enumerate(definition.steps):
            traits = (step.name, step.digest(), step.interactive, step.continues)
            journal.insert(StepRecord(job.run, job.name, position, *traits))
        service_step = len(definition.steps) - 1 if definition.is_service else None
        change(journal, job, version=definition.digest(), service_step=service_step)
        link(journal, job, definition)


def link(journal: Journal, job: JobRecord, definition: JobDefinition) -> None:
    change(journal, job, needs="\n".join(definition.needs), after="\n".join(definition.after))


def forget_launches(journal: Journal, launch_ids: Sequence[str]) -> None:
    with journal.transaction():
        for launch_id in launch_ids:
            journal.query("DELETE FROM launches WHERE id = ?", launch_id)
            journal.query("DELETE FROM messages WHERE recipient = ?", launch_id)
            events.forget(journal, "launch", launch_id)
            requests.forget(journal, launch_id)


def forget_job(journal: Journal, job: JobRecord) -> None:
    """Its attempts and events stay until its run is forgotten."""
    with journal.transaction():
        journal.query("DELETE FROM jobs WHERE run = ? AND name = ?", job.run, job.name)
        journal.query("DELETE FROM steps WHERE run = ? AND job = ?", job.run, job.name)
        journal.query("DELETE FROM messages WHERE recipient = ?", job.ref)
        requests.forget(journal, job.ref)
        _erase_environment_if_unneeded(journal, job)


def reduce_to_outline(journal: Journal, run: RunRecord) -> None:
    """Keep how far the plan's own jobs got, and no command, prompt, variable or message."""
    from muxcore.model.plans import JobDefinition  # late, as a launch needs no plan

    with journal.transaction():
        for job in runs.jobs(journal, run.id):
            whole = runs.definition(journal, job)
            if whole and whole.added:
                forget_job(journal, job)
            else:
                worktree = whole.worktree if whole else None
                outline = JobDefinition(job.name, "", {}, (), (), worktree=worktree)
                _store_definition(journal, job, outline)
                change(journal, job, version=OUTLINE)
        gone = "run = ? AND job NOT IN (SELECT name FROM jobs WHERE run = ?)"
        journal.query(f"DELETE FROM attempts WHERE {gone}", run.id, run.id)
        journal.query("DELETE FROM messages WHERE recipient GLOB ?", f"{run.id}:*")
        change(journal, run, pruned=True)
        requests.forget(journal, run.id)
        events.forget(journal, "run", run.id)


def forget_run(journal: Journal, run: RunRecord) -> None:
    with journal.transaction():
        journal.query("DELETE FROM messages WHERE recipient GLOB ?", f"{run.id}:*")
        for table in ("attempts", "steps", "jobs"):
            journal.query(f"DELETE FROM {table} WHERE run = ?", run.id)
        journal.query("DELETE FROM runs WHERE id = ?", run.id)
        requests.forget(journal, run.id)
        events.forget(journal, "run", run.id)


def _store_definition(journal: Journal, job: JobRecord, definition: JobDefinition) -> None:
    sql = "UPDATE jobs SET definition = ? WHERE run = ? AND name = ?"
    journal.query(sql, json.dumps(wire.to_plain(definition)), job.run, job.name)


def _erase_environment_if_unneeded(journal: Journal, record: Record) -> None:
    """Every way in which a job can stop passes through here."""
    if isinstance(record, RunRecord) and record.state != "running":
        journal.after_commit(partial(environments.erase_unneeded, run=record.id))
    elif isinstance(record, JobRecord | MessageRecord):
        ref = record.ref if isinstance(record, JobRecord) else record.recipient
        run, _, job = ref.partition(":")
        if job:
            journal.after_commit(partial(environments.erase_if_unneeded, run=run, job=job))


def _write(journal: Journal, before: Record, after: Record) -> None:
    if after != before:
        if isinstance(after, JobRecord) and after.merged not in (None, before.merged):
            events.append(journal, "job.merged", after)
        if isinstance(before, LaunchRecord) and is_answered(before, after):
            events.append(journal, "dialog.answered", before)
        _announce(journal, getattr(before, "state", None), after)
        if isinstance(after, LaunchRecord) and has_new_activity(before, after):
            events.append(journal, f"agent.{after.activity}", after)
        journal.update(before, after)
        if isinstance(before, LaunchRecord) and before.resumes and not after.resumes:
            _retire(journal, before.resumes, after.id)
        _count_change(journal, after)


def _retire(journal: Journal, launch_id: str, successor: str) -> None:
    if old := launches.find(journal, launch_id):
        state = "woken" if old.state == "asleep" else old.state
        change(journal, old, state=state, restored_as=successor)


def _count_change(journal: Journal, record: Record) -> None:
    """So that a driver can read just the jobs that have changed."""
    if isinstance(record, JobRecord):
        journal.query("UPDATE runs SET changes = changes + 1 WHERE id = ?", record.run)
        sql = """UPDATE jobs SET changed = (SELECT changes FROM runs WHERE id = run)
            WHERE run = ? AND name = ?"""
        journal.query(sql, record.run, record.name)


def _announce(journal: Journal, old: str | None, record: Record) -> None:
    if not isinstance(record, AttemptRecord) and record.state != old:
        noun = TABLES[type(record)].noun
        if not transitions.allows(noun, old, record.state):
            is_known = any(old in states for states in transitions.TRANSITIONS[noun].values())
            fault = journal.own_fault if is_known or old is None else journal.corrupt
            raise fault(f"{noun} {record.ref} cannot go from {old} to {record.state}")
        events.append(journal, f"{noun}.{record.state}", record)
        _erase_environment_if_unneeded(journal, record)
