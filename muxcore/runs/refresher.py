"""The background process that keeps the journal true for the status line, when nobody else looks.

`line.py` starts it. It ends once every agent is at rest, and after a minute in any case.
"""

import contextlib
import sys
from pathlib import Path

from muxcore.context import Context
from muxcore.errors import MuxcoreError
from muxcore.journal import Journal, glance, launches
from muxcore.journal.schema import MIGRATIONS
from muxcore.plugins import Plugins
from muxcore.runs.lookout import is_due, refresh
from muxcore.system.deadline import Deadline

_LIFETIME, _PAUSE = 60.0, 1.0


def _keep_fresh(root: Path) -> None:
    if glance.version(root) != len(MIGRATIONS):  # opening it would create or migrate it
        return
    context = Context(Journal(root), Plugins(), Deadline().within(_LIFETIME))
    while not context.deadline.over:
        found = refresh(context, launches.live(context.journal))
        if not any(launch.agent and is_due(context, launch) for launch in found):
            return
        context.deadline.pause(_PAUSE)


if __name__ == "__main__":
    with contextlib.suppress(MuxcoreError):  # the next `status` reports it
        _keep_fresh(Path(sys.argv[1]))
