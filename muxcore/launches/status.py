"""A launch as users see it."""

import json
from dataclasses import dataclass

from muxcore.journal import Journal
from muxcore.journal.launches import LaunchRecord, LaunchState
from muxcore.launches.folder import SCRIPT
from muxcore.system.processes import ProcessId


@dataclass(frozen=True)
class LaunchStatus:
    """A launch at one moment. Times are seconds since the epoch."""

    id: str
    name: str | None
    state: LaunchState
    backend: str
    pane: str | None
    script: str
    command: str
    cwd: str
    sends: int
    pid: int | None
    exit_code: int | None
    error: str | None
    created_at: float
    started_at: float | None
    ended_at: float | None


def status_of(journal: Journal, record: LaunchRecord) -> LaunchStatus:
    fields = record._asdict()
    fields["pane"] = record.pane and json.loads(record.pane)["id"]
    fields["pid"] = ProcessId.parse(record.process).pid if record.process else None
    fields["script"] = f"{journal.root}/launches/{record.id}/{SCRIPT}"
    return LaunchStatus(**{name: fields[name] for name in LaunchStatus.__annotations__})
