"""Notices when much has piled up that `prune` could delete."""

import contextlib
import os

from muxcore.journal.database import Journal
from muxcore.system.processes import rebooted_since

_MANY_LAUNCHES, _MANY_PANES, _MANY_BYTES = 200, 20, 1 << 30

_ENDED = """SELECT id, pane IS NOT NULL AND NOT pane_closed, boot FROM launches
    WHERE ended_at IS NOT NULL AND coalesce(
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
    return (
        f"{pile}. To close their panes and delete their records and logs: `muxcore prune --close`"
    )


def _size_of_log(journal: Journal, launch_id: str) -> int:
    with contextlib.suppress(OSError), os.scandir(journal.root / "launches" / launch_id) as files:
        return sum(file.stat().st_size for file in files if file.name.startswith("log"))
    return 0
