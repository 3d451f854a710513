"""Launch records."""

import json
from typing import Literal, NamedTuple, get_args

from muxcore.journal.database import Journal
from muxcore.protocol import Pane
from muxcore.system.processes import ProcessId

LaunchState = Literal["pending", "running", "failed", "exited", "lost", "aborted"]
StopReason = Literal["abort", "timeout"]
_IS_LIVE = "state IN ('pending', 'running')"  # as in the index, or SQLite will not use it
_STATES = get_args(LaunchState)


class LaunchRecord(NamedTuple):
    id: str
    name: str | None
    state: LaunchState
    backend: str
    command: str  # for display, shortened
    cwd: str
    boot: str
    created_at: float
    deadline: float  # past this, anyone may revoke
    close_on_success: bool = False
    pane: str | None = None  # a Pane, as JSON
    pane_closed: bool = False
    sends: int = 0
    process: str | None = None  # the command's ProcessId
    stop_reason: StopReason | None = None
    stop_asked_at: float | None = None
    exit_code: int | None = None
    error: str | None = None
    started_at: float | None = None
    ended_at: float | None = None

    @property
    def is_live(self) -> bool:
        return self.state in ("pending", "running")

    @property
    def succeeded(self) -> bool:
        return self.state == "exited" and self.exit_code == 0


def select(journal: Journal, clause: str, *values: object) -> list[LaunchRecord]:
    sql = f"SELECT {', '.join(LaunchRecord._fields)} FROM launches {clause}"
    records = [LaunchRecord(*row) for row in journal.query(sql, *values)]
    for record in records:
        if record.state not in _STATES:
            raise journal.corrupt(f"launch {record.id} has the state {record.state!r}")
        try:
            if record.pane:
                Pane(**json.loads(record.pane))
            if record.process:
                ProcessId.parse(record.process)
        except (ValueError, TypeError, AttributeError) as error:
            raise journal.corrupt(f"the record of launch {record.id} cannot be read") from error
    return records


def add(journal: Journal, record: LaunchRecord) -> None:
    journal.insert("launches", record._asdict())


def change(journal: Journal, launch_id: str, **changes: object) -> None:
    journal.update("launches", changes, id=launch_id)


def find(journal: Journal, launch_id: str) -> LaunchRecord | None:
    return next(iter(select(journal, "WHERE id = ?", launch_id)), None)


def newest_named(journal: Journal, name: str) -> LaunchRecord | None:
    return next(iter(select(journal, "WHERE name = ? ORDER BY number DESC LIMIT 1", name)), None)


def live(journal: Journal) -> list[LaunchRecord]:
    return select(journal, f"WHERE {_IS_LIVE} ORDER BY number")


def live_and_recent(journal: Journal, most: int) -> list[LaunchRecord]:
    """Oldest first. A negative `most` means all."""
    clause = f"""WHERE number IN (
        SELECT number FROM launches WHERE {_IS_LIVE}
        UNION SELECT * FROM (SELECT number FROM launches ORDER BY number DESC LIMIT ?)
    ) ORDER BY number"""
    return select(journal, clause, most)


def ask_to_stop(journal: Journal, launch_id: str, reason: StopReason, when: float) -> None:
    journal.query(
        "UPDATE launches SET stop_reason = ?, stop_asked_at = ? "
        f"WHERE id = ? AND stop_reason IS NULL AND {_IS_LIVE}",
        *(reason, when, launch_id),
    )
