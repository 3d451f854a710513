"""Requests to drain or stop, as a driver and its workers see them."""

import math
import signal
from collections.abc import Sequence

from muxcore.system.deadline import Deadline

DEFAULT_GRACE = 15 * 60.0


class Control:
    """`drain` takes no lock, so a signal handler may call it."""

    def __init__(self, caller: Deadline, grace: float = DEFAULT_GRACE) -> None:
        self.grace = grace
        self.deadline = caller.within(None)  # once it is over, the driver must leave
        self.hang_ups = 0  # how often its terminal has been closed

    @property
    def draining(self) -> bool:
        return self.deadline.at < math.inf or self.deadline.over

    def drain(self, grace: float | None = None, ago: float = 0.0) -> None:
        """A later request can bring the deadline forward, but never put it off."""
        grace = self.grace if grace is None else grace
        kept_back = min(grace / 2, max(1.0, grace / 10), 10.0)  # for the final save
        self.deadline.shorten(grace - kept_back - ago)


def obey_signals(controls: Sequence[Control]) -> None:
    """For a process that does nothing but drive: drain on a first signal, and leave on a second."""
    received = 0

    def drain(*_: object) -> None:
        nonlocal received
        received += 1
        for control in controls:
            control.drain(None if received == 1 else 0)

    def note_hang_up(*_: object) -> None:
        for control in controls:
            control.hang_ups += 1

    signal.signal(signal.SIGTERM, drain)
    signal.signal(signal.SIGINT, drain)
    signal.signal(signal.SIGHUP, note_hang_up)
