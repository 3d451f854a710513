"""The one way to wait for something about a launch: its start, its end, its agent or its output.

The end of a command wakes its waiters at once. Anything else is found by checking again after a
pause, and all of those pauses are made here, on the clock of the context's deadline.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Self, TypeVar

from muxcore.agents.activity import Sighting, observe
from muxcore.context import Context
from muxcore.launches.evidence import reconcile
from muxcore.launches.folder import TIME_LIMIT, LaunchFolder
from muxcore.model.records import LaunchRecord
from muxcore.system.deadline import Deadline

T = TypeVar("T")

# Seconds between two checks.
QUICK = 0.02  # for a change that is due at any moment, such as the echo of a key
USUAL = 0.1
RELAXED = 0.2  # for a wait that may last hours, such as for a turn or for a person

_LONGEST_PAUSE = 5.0


class Monitor:
    """Waits for one launch until `limit`, which is the context's deadline unless it is given."""

    def __init__(self, context: Context, launch_id: str, limit: Deadline | None = None) -> None:
        self._context, self._launch_id = context, launch_id
        self.limit = limit or context.deadline

    def within(self, seconds: float | None) -> "Monitor":
        """A monitor that gives up after that long, or at this monitor's limit if that is sooner."""
        return Monitor(self._context, self._launch_id, self.limit.within(seconds))

    def regardless(self, seconds: float) -> "Monitor":
        """A monitor that waits for that long, even if this monitor's limit is over."""
        return Monitor(self._context, self._launch_id, self.limit.regardless(seconds))

    def pause(self, every: float = USUAL) -> None:
        """Sleep until it is worth checking the launch again."""
        self.limit.pause(every)

    def until(self, check: Callable[[], T], every: float = USUAL) -> T:
        """The check's first true value, or its last value once time is up."""
        while not (value := check()) and not self.limit.over:
            self.pause(every)
        return value

    def until_record(self, check: Callable[[LaunchRecord], object]) -> LaunchRecord:
        """The first record that passes the check, or the last record once time is up."""
        while True:
            record = reconcile(self._context.journal, self._launch_id, self.limit.clock)
            if check(record) or self.limit.over:
                return record
            self.pause(QUICK)

    def until_seen(self, check: Callable[[Sighting], object], every: float = USUAL) -> Sighting:
        """The first sighting that passes the check, or the last sighting once time is up."""
        for sighting in self.sightings(every):
            if check(sighting):
                break
        return sighting

    def sightings(self, every: float = USUAL) -> Iterator[Sighting]:
        """Observe the launch's agent now, and again whenever it may have changed."""
        yield observe(self._context, self._launch_id)
        while not self.limit.over:
            self.pause(every)
            yield observe(self._context, self._launch_id)


class Endings:
    """Holds a descriptor for each watched launch, which turns readable when its runner is done."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.descriptors: dict[str, int] = {}  # by launch id
        self._closers: dict[str, contextlib.ExitStack] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for launch_id in list(self._closers):
            self.unwatch(launch_id)

    def watch(self, record: LaunchRecord) -> bool:
        """False if the launch has no runner to watch."""
        if record.id not in self.descriptors:
            folder = LaunchFolder(self._context.journal.root, record.id)
            with contextlib.ExitStack() as opened:
                descriptor = opened.enter_context(folder.watching_runner(record.boot))
                if descriptor is None:
                    return False
                self.descriptors[record.id], self._closers[record.id] = descriptor, opened.pop_all()
        return True

    def unwatch(self, launch_id: str) -> None:
        del self.descriptors[launch_id]
        self._closers.pop(launch_id).close()

    def pause(self, seconds: float) -> list[str]:
        """Sleep until a runner is done, for at most that long. Returns the launches that ended."""
        sleep = self._context.deadline.clock.sleep
        if not sleep(seconds, list(self.descriptors.values())):
            return []
        return [launch_id for launch_id, each in self.descriptors.items() if sleep(0, [each])]


def pause_until_change(
    context: Context, records: Sequence[LaunchRecord], longest: float, *wake: int
) -> None:
    """Sleep until one of the launches may have changed, or a descriptor in `wake` is readable.

    A caller that gives `wake` must have it written to when the deadline is cancelled or shortened.
    """
    longest = min(longest, _LONGEST_PAUSE)
    with Endings(context) as endings:
        for record in records:
            folder = LaunchFolder(context.journal.root, record.id)
            if record.state == "pending":
                longest = min(longest, QUICK)
                continue
            longest = min(longest, max(USUAL, folder.time_left(TIME_LIMIT, record.process)))
            if not endings.watch(record):  # it has just ended, or the command outlived its runner
                longest = min(longest, 0 if folder.notes(record.boot).ended_at else RELAXED)
        watched = [*wake, *endings.descriptors.values()]
        if wake:  # one long sleep, so that a driver's many workers do not each poll the deadline
            context.deadline.clock.sleep(min(longest, context.deadline.left), watched)
        else:
            context.deadline.pause(longest, watched)
