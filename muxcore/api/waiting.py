"""Waiting for launches, runs and jobs. A caller that stops waiting stops nothing else."""

import math
import threading
import time
from collections.abc import Iterable
from typing import NamedTuple, Protocol, TypeVar

from muxcore.errors import BackendError, BadInput, PaneGone, TimedOut
from muxcore.journal import Journal
from muxcore.journal.launches import LaunchRecord
from muxcore.launches import observing, panes
from muxcore.model.durations import Duration, deadline_after, seconds
from muxcore.system.deadline import Deadline


class Sighting(NamedTuple):
    journal: Journal
    ended_at: float | None
    launch: LaunchRecord | None  # the one whose screen tells whether it is idle
    polled: bool = False  # its end does not coincide with a runner's


class Waitable(Protocol):
    ref: str

    def _look(self) -> Sighting: ...


Handle = TypeVar("Handle", bound=Waitable)


def wait(
    handles: Iterable[Handle],
    *,
    any: bool = False,
    idle: Duration | None = None,
    timeout: Duration | None = None,
    cancel: threading.Event | None = None,
) -> list[Handle]:
    """Until all have ended or gone idle; with `any`, until the first has, and return it alone."""
    handles = list(handles)
    if not all(hasattr(handle, "_look") for handle in handles):
        raise BadInput("wait takes launches, runs and jobs. `muxcore.get(ref)` finds one.")
    deadline = deadline_after(timeout)
    screens = None if idle is None else _Screens(seconds(idle, "idle time"))
    ended: dict[Handle, float] = {}
    while True:
        sightings = {handle: handle._look() for handle in handles if handle not in ended}
        for handle, seen in sightings.items():
            if seen.ended_at is not None:
                ended[handle] = seen.ended_at
            elif screens and screens.is_still(seen, deadline):
                ended[handle] = time.time()
        if any and ended:
            return [min(ended, key=ended.__getitem__)]
        left = {handle: seen for handle, seen in sightings.items() if handle not in ended}
        if not left:
            return handles
        remaining = deadline - time.monotonic()
        if remaining <= 0 or (cancel and cancel.is_set()):
            refs = ", ".join(handle.ref for handle in left)
            raise TimedOut(f"gave up waiting for {refs}. Nothing was stopped; you can wait again.")
        _pause(
            list(left.values()), min(remaining, screens.interval if screens else math.inf), cancel
        )


def _pause(sightings: list[Sighting], longest: float, cancel: threading.Event | None) -> None:
    watched = [seen.launch for seen in sightings if seen.launch and not seen.polled]
    if len(watched) < len(sightings):
        longest = min(longest, 0.1)
    elif cancel:
        longest = min(longest, 1.0)
    observing.pause_until_change(sightings[0].journal, watched, longest)


class _Screens:
    def __init__(self, idle: float) -> None:
        self._idle = idle
        self._last: dict[str, tuple[int, float]] = {}
        self.interval = min(0.5, max(0.02, idle / 8))

    def is_still(self, seen: Sighting, deadline: float) -> bool:
        if seen.launch is None or seen.launch.state != "running":
            return False
        try:
            with Deadline(deadline).for_plugins():
                screen, now = hash(panes.capture(seen.journal, seen.launch)), time.monotonic()
        except BackendError as error:
            if isinstance(error, PaneGone) or time.monotonic() >= deadline:
                return False
            raise
        if self._last.setdefault(seen.launch.id, (screen, now))[0] != screen:
            self._last[seen.launch.id] = (screen, now)
        return now - self._last[seen.launch.id][1] >= self._idle
