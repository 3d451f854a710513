"""The history: one numbered event for each change of state."""

import functools
import itertools
import json
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from muxcore.journal.database import NEWEST_EVENT, Journal
from muxcore.model.events import Event, Subject, particulars

_BLANK = vars(Event(0, 0, "", ""))
_OF_LINE = """launch IN (SELECT id FROM launches, (SELECT ? AS first)
    WHERE id = first OR origin = first)"""


def append(journal: Journal, kind: str, subject: Subject) -> None:
    """For the writer, inside its transaction."""
    facts = particulars(subject)
    ref, launch, run, job = (facts.pop(key, None) for key in ("ref", "launch", "run", "job"))
    for step_of in journal.query("SELECT run, job FROM attempts WHERE launch = ?", launch):
        run, job = step_of
    journal.query(
        "INSERT INTO events (time, type, ref, launch, run, job, facts) VALUES (?,?,?,?,?,?,?)",
        *(time.time(), kind, ref, launch, run, job, json.dumps(facts)),
    )


class Bounds(NamedTuple):
    newest: int
    pruned_through: int


def bounds(journal: Journal) -> Bounds:
    for row in journal.query(f"SELECT ({NEWEST_EVENT}), pruned_through FROM history"):
        return Bounds(*row)
    raise journal.corrupt("it has lost the bounds of its history")


def after(
    journal: Journal, seq: int, most: int = -1, types: Sequence[str] = (), **about: str
) -> list[Event]:
    """Oldest first. `about` may name the first launch of a line, a run, or a run and a job."""
    conditions = "".join(f" AND {_OF_LINE if c == 'launch' else f'{c} = ?'}" for c in about)
    conditions += f" AND type IN ({', '.join('?' * len(types))})" if types else ""
    sql = f"""SELECT seq, time, type, ref, launch, run, job, facts FROM events
        WHERE seq > ?{conditions} ORDER BY seq LIMIT ?"""
    rows = journal.query(sql, seq, *about.values(), *types, most)
    try:
        return list(itertools.starmap(_event, rows))
    except (ValueError, TypeError) as error:
        raise journal.corrupt("one of its events cannot be read") from error


def _event(
    seq: int, at: float, kind: str, ref: str, launch: str, run: str, job: str, facts: str
) -> Event:
    """Filled in at one stroke, as its constructor is slow for a million events."""
    event, own = object.__new__(Event), _fields(facts).copy()
    own["seq"], own["time"], own["type"], own["ref"] = seq, at, kind, ref
    own["launch"], own["run"], own["job"] = launch, run, job
    object.__setattr__(event, "__dict__", own)
    return event


@functools.lru_cache(256)  # most events have no facts, or only an exit status
def _fields(facts: str) -> dict[str, Any]:
    fields: dict[str, Any] = _BLANK | json.loads(facts)
    if len(fields) > len(_BLANK):
        raise ValueError("an unknown fact")
    if fields["options"] is not None:  # JSON has only lists
        fields["options"] = tuple(fields["options"])
    return fields


def forget(journal: Journal, column: str, value: str) -> None:
    """Note the newest number that goes, so that a reader who is behind it can be told."""
    newest = f"SELECT coalesce(max(seq), 0) FROM events WHERE {column} = ?"
    journal.query(f"UPDATE history SET pruned_through = max(pruned_through, ({newest}))", value)
    journal.query(f"DELETE FROM events WHERE {column} = ?", value)


def activities(journal: Journal, launch_id: str) -> list[str]:
    """The activities that the launch's agent was seen in, oldest first."""
    sql = "SELECT type FROM events WHERE launch = ? AND type GLOB 'agent.*' ORDER BY seq"
    return [kind.removeprefix("agent.") for (kind,) in journal.query(sql, launch_id)]
