"""A launch as users see it."""

import json

from muxcore.journal import Journal
from muxcore.launches.folder import SCRIPT
from muxcore.model.documents import LaunchStatus
from muxcore.model.launches import NO_AGENT, LaunchRecord
from muxcore.system.processes import ProcessId


def status_of(journal: Journal, record: LaunchRecord) -> LaunchStatus:
    fields = record._asdict()
    fields["pane"] = record.pane and json.loads(record.pane)["id"]
    fields["pid"] = ProcessId.parse(record.process).pid if record.process else None
    fields["script"] = f"{journal.root}/launches/{record.id}/{SCRIPT}"
    fields["agent"], fields["host"] = None if record.agent == NO_AGENT else record.agent, None
    return LaunchStatus(**{name: fields[name] for name in LaunchStatus.__annotations__})
