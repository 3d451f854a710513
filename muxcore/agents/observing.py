"""What a launch's agent is doing."""

from collections.abc import Iterable

from muxcore.context import Context
from muxcore.launches.observing import settle
from muxcore.model.launches import LaunchRecord


def observe(context: Context, launch_id: str) -> LaunchRecord:
    """The launch's record, brought up to date."""
    return settle(context.journal, launch_id)


def observe_all(context: Context, records: Iterable[LaunchRecord]) -> None:
    for record in records:
        if record.is_live:
            observe(context, record.id)
