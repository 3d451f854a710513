"""Queries about launches."""

import contextlib
import json
import os
from typing import get_args

from muxcore.hints import hint
from muxcore.journal.database import Journal
from muxcore.journal.runs import is_chosen
from muxcore.model.records import JobRecord, LaunchRecord, RunRecord
from muxcore.model.transitions import LaunchState
from muxcore.protocol import Pane
from muxcore.system.processes import ProcessId, rebooted_since

_IS_LIVE = "state IN ('pending', 'running')"  # as in the index, or SQLite will not use it
_DID_NOT_COME_BACK = "(resumes IS NOT NULL AND ended_at IS NOT NULL)"


def _select(journal: Journal, clause: str, *values: object) -> list[LaunchRecord]:
    records = journal.select(LaunchRecord, clause, *values)
    for record in records:
        if record.state not in get_args(LaunchState):
            raise journal.corrupt(f"launch {record.id} has the state {record.state!r}")
        try:
            if record.pane:
                Pane(**json.loads(record.pane))
            if record.process:
                ProcessId.parse(record.process)
        except (ValueError, TypeError, AttributeError) as error:
            raise journal.corrupt(f"the record of launch {record.id} cannot be read") from error
    return records


def find(journal: Journal, launch_id: str) -> LaunchRecord | None:
    return next(iter(_select(journal, "WHERE id = ?", launch_id)), None)


def newest_named(journal: Journal, name: str) -> LaunchRecord | None:
    clause = f"WHERE name = ? AND NOT {_DID_NOT_COME_BACK} ORDER BY number DESC LIMIT 1"
    return next(iter(_select(journal, clause, name)), None)


def line_of(journal: Journal, launch: LaunchRecord) -> list[LaunchRecord]:
    """The launches of an agent that has been restored or woken, oldest first."""
    return _select(journal, "WHERE id = ? OR origin = ? ORDER BY number", *[launch.first_id] * 2)


def current(journal: Journal, launch: LaunchRecord) -> LaunchRecord:
    """The newest launch of its line, other than those that failed to come back."""
    clause = f"WHERE (id = ? OR origin = ?) AND NOT {_DID_NOT_COME_BACK} ORDER BY number DESC"
    return next(iter(_select(journal, f"{clause} LIMIT 1", *[launch.first_id] * 2)), launch)


def count_sleeps(journal: Journal, launch: LaunchRecord) -> int:
    return sum(each.stop_reason == "sleep" for each in line_of(journal, launch))


def asleep(journal: Journal) -> list[LaunchRecord]:
    return _select(journal, "WHERE state = 'asleep' ORDER BY number")


def agents(journal: Journal, state: LaunchState) -> list[LaunchRecord]:
    """Those that belong to no job, and whose place no later launch has taken."""
    clause = f"""WHERE state = ? AND agent != 'none' AND restored_as IS NULL
        AND NOT {_DID_NOT_COME_BACK} AND id NOT IN (SELECT launch FROM attempts) ORDER BY number"""
    return _select(journal, clause, state)


def children(journal: Journal, launch: LaunchRecord) -> list[LaunchRecord]:
    """Those of its whole line."""
    clause = """WHERE parent IN (SELECT id FROM launches WHERE id = ? OR origin = ?)
        AND restored_as IS NULL ORDER BY number"""
    return _select(journal, clause, *[launch.first_id] * 2)


def newest_of_step(journal: Journal, name: str) -> LaunchRecord | None:
    """By the name that a step's pane has, JOB/STEP or JOB/STEP (verify)."""
    suffix = "CASE WHEN kind IN ('verify', 'setup') THEN ' (' || kind || ')' ELSE '' END"
    label = f"job || '/' || step || {suffix}"
    of_step = f"id IN (SELECT launch FROM attempts WHERE {label} = ?)"
    return next(iter(_select(journal, f"WHERE {of_step} ORDER BY number DESC LIMIT 1", name)), None)


def live(journal: Journal, run_id: str | None = None) -> list[LaunchRecord]:
    in_run = "? IS NULL OR ? = (SELECT run FROM attempts WHERE launch = id)"
    return _select(journal, f"WHERE {_IS_LIVE} AND ({in_run}) ORDER BY number", run_id, run_id)


def live_and_recent(journal: Journal, most: int) -> list[LaunchRecord]:
    """Oldest first, and one for each line. A negative `most` means all, with whole lines."""
    stands = "1" if most < 0 else f"restored_as IS NULL AND NOT {_DID_NOT_COME_BACK}"
    clause = f"""WHERE number IN (
        SELECT number FROM launches WHERE {_IS_LIVE}
        UNION SELECT number FROM launches WHERE state = 'asleep'
        UNION SELECT * FROM (SELECT number FROM launches WHERE {stands}
            ORDER BY number DESC LIMIT ?)
    ) ORDER BY number"""
    return _select(journal, clause, most)


def of_run(journal: Journal, run_id: str, **attempt: str) -> list[LaunchRecord]:
    """`attempt` narrows them down by fields of their attempts, such as the job."""
    conditions = "".join(f" AND {column} = ?" for column in attempt)
    clause = f"WHERE id IN (SELECT launch FROM attempts WHERE run = ?{conditions}) ORDER BY number"
    return _select(journal, clause, run_id, *attempt.values())


def belonging_to(
    journal: Journal, owner: LaunchRecord | RunRecord | JobRecord
) -> list[LaunchRecord]:
    if isinstance(owner, JobRecord):
        return of_run(journal, owner.run, job=owner.name)
    return of_run(journal, owner.id) if isinstance(owner, RunRecord) else [owner]


def alongside(journal: Journal, launch: LaunchRecord) -> list[LaunchRecord]:
    """The other launches that have been live at the same time as this one."""
    clause = "WHERE id != ? AND coalesce(ended_at, 1e99) > ? AND created_at < ?"
    return _select(journal, clause, launch.id, launch.created_at, launch.ended_at or 1e99)


def last_use(journal: Journal, transcript: str, launch: LaunchRecord) -> float:
    """When another launch that was tied to the transcript last ended, before this one did."""
    sql = "SELECT max(ended_at) FROM launches WHERE transcript = ? AND id != ? AND ended_at < ?"
    return journal.query(sql, transcript, launch.id, launch.ended_at or 1e99)[0][0] or 0.0


def usages(journal: Journal, run_id: str, job: str | None = None) -> list[str]:
    sql = f"""SELECT usage FROM attempts JOIN launches ON id = launch
        WHERE run = ? AND {is_chosen("job", job)} AND usage IS NOT NULL"""
    return [usage for (usage,) in journal.query(sql, run_id, job)]


def ended_outside_runs(journal: Journal, by: float) -> list[LaunchRecord]:
    return _select(journal, "WHERE ended_at <= ? AND id NOT IN (SELECT launch FROM attempts)", by)


_MANY_LAUNCHES, _MANY_PANES, _MANY_BYTES = 200, 20, 1 << 30

_ENDED = """SELECT id, pane IS NOT NULL AND NOT pane_closed, boot FROM launches
    WHERE ended_at IS NOT NULL AND state != 'asleep' AND restored_as IS NULL AND coalesce(
        (SELECT runs.state FROM attempts JOIN runs ON runs.id = run WHERE launch = launches.id),
        'done'
    ) IN ('done', 'aborted') LIMIT ?"""


def piled_up(journal: Journal) -> str | None:
    """What to tell the user, if anything. It asks no multiplexer, so that `status` stays quick."""
    ended = journal.query(_ENDED, _MANY_LAUNCHES)
    panes = sum(1 for _, is_open, boot in ended if is_open and not rebooted_since(boot))
    if len(ended) >= _MANY_LAUNCHES:
        pile = f"{_MANY_LAUNCHES} or more ended launches have piled up"
    elif panes >= _MANY_PANES:
        pile = f"{len(ended)} ended launches have piled up"
    elif (size := sum(_size_of_log(journal, each) for each, *_ in ended)) >= _MANY_BYTES:
        pile = f"The logs of ended launches take {size / (1 << 30):.1f} GiB"
    else:
        return None
    prune = hint("prune", "--close")
    return f"{pile}. To close their panes and delete their records and logs: {prune}"


def _size_of_log(journal: Journal, launch_id: str) -> int:
    with contextlib.suppress(OSError), os.scandir(journal.root / "launches" / launch_id) as files:
        return sum(file.stat().st_size for file in files if file.name.startswith("log"))
    return 0
