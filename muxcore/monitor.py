"""Sleeping until a launch ends, with no polling."""

import contextlib
from collections.abc import Sequence

from muxcore.context import Context
from muxcore.launches.folder import TIME_LIMIT, LaunchFolder
from muxcore.model.launches import LaunchRecord


def pause_until_change(
    context: Context, records: Sequence[LaunchRecord], longest: float, *wake: int
) -> None:
    """Sleep until one of the launches may have changed, or a descriptor in `wake` is readable.

    A caller that gives `wake` must have it written to when the deadline is cancelled or shortened.
    """
    longest, watched = min(longest, 5.0), list(wake)
    with contextlib.ExitStack() as descriptors:
        for record in records:
            folder = LaunchFolder(context.journal.root, record.id)
            if record.state == "pending":
                longest = min(longest, 0.02)
                continue
            longest = min(longest, max(0.1, folder.time_left(TIME_LIMIT, record.process)))
            descriptor = descriptors.enter_context(folder.watching_runner(record.boot))
            if descriptor is not None:
                watched.append(descriptor)
            else:  # it has just ended, or the command has outlived its runner
                longest = min(longest, 0 if folder.notes(record.boot).ended_at else 0.2)
        if wake:  # so the many workers of a driver need not each keep looking at the deadline
            context.deadline.clock.sleep(min(longest, context.deadline.left), watched)
        else:
            context.deadline.pause(longest, watched)
