"""The one writer. It checks each change of state, and appends its event in the same transaction."""

import json
from collections.abc import Sequence
from typing import Any, TypeVar

from muxcore.journal import events
from muxcore.journal.database import TABLES, Journal
from muxcore.model import transitions, wire
from muxcore.model.events import has_new_activity
from muxcore.model.launches import LaunchRecord
from muxcore.model.messages import MessageRecord
from muxcore.model.plans import JobDefinition
from muxcore.model.runs import AttemptRecord, JobRecord, RunRecord, StepRecord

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
    stored = json.dumps(wire.to_plain(definition))
    key = (job.run, job.name)
    with journal.transaction():
        journal.query("UPDATE jobs SET definition = ? WHERE run = ? AND name = ?", stored, *key)
        journal.query("DELETE FROM steps WHERE run = ? AND job = ?", *key)
        for position, step in enumerate(definition.steps):
            traits = (step.name, step.digest(), step.interactive, step.continues)
            journal.insert(StepRecord(job.run, job.name, position, *traits))
        service_step = len(definition.steps) - 1 if definition.is_service else None
        needs = "\n".join(definition.needs)
        change(journal, job, version=definition.digest(), service_step=service_step, needs=needs)


def forget_launches(journal: Journal, launch_ids: Sequence[str]) -> None:
    with journal.transaction():
        for launch_id in launch_ids:
            journal.query("DELETE FROM launches WHERE id = ?", launch_id)
            journal.query("DELETE FROM messages WHERE recipient = ?", launch_id)
            events.forget(journal, "launch", launch_id)


def forget_job(journal: Journal, job: JobRecord) -> None:
    """Its attempts and events stay until its run is forgotten."""
    with journal.transaction():
        journal.query("DELETE FROM jobs WHERE run = ? AND name = ?", job.run, job.name)
        journal.query("DELETE FROM steps WHERE run = ? AND job = ?", job.run, job.name)
        journal.query("DELETE FROM messages WHERE recipient = ?", job.ref)


def forget_run(journal: Journal, run: RunRecord) -> None:
    with journal.transaction():
        journal.query("DELETE FROM messages WHERE recipient GLOB ?", f"{run.id}:*")
        for table in ("attempts", "steps", "jobs"):
            journal.query(f"DELETE FROM {table} WHERE run = ?", run.id)
        journal.query("DELETE FROM runs WHERE id = ?", run.id)
        events.forget(journal, "run", run.id)


def _write(journal: Journal, before: Record, after: Record) -> None:
    if after != before:
        _announce(journal, getattr(before, "state", None), after)
        if isinstance(after, LaunchRecord) and has_new_activity(before, after):
            events.append(journal, f"agent.{after.activity}", after)
        journal.update(before, after)
        _count_change(journal, after)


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
            raise journal.corrupt(f"{noun} {record.ref} cannot go from {old} to {record.state}")
        events.append(journal, f"{noun}.{record.state}", record)
