"""Requests to drain or stop, as a driver and its workers see them."""

import math
import signal
import threading
import time
from collections.abc import Sequence

DEFAULT_GRACE = 15 * 60.0


class Control:
    """`drain` takes no lock, so a signal handler may call it."""

    def __init__(self, grace: float = DEFAULT_GRACE, stop: threading.Event | None = None) -> None:
        self.grace = grace
        self.stop = stop or threading.Event()
        self.leave_at = math.inf

    @property
    def draining(self) -> bool:
        return self.leave_at < math.inf or self.stop.is_set()

    def drain(self, grace: float | None = None, ago: float = 0.0) -> None:
        """A later request can bring the deadline forward, but never put it off."""
        grace = self.grace if grace is None else grace
        kept_back = min(grace / 2, max(1.0, grace / 10), 10.0)  # for the final save
        self.leave_at = min(self.leave_at, time.monotonic() - ago + grace - kept_back)


def obey_signals(controls: Sequence[Control]) -> None:
    """For a process that does nothing but drive: drain on a first signal, and leave on a second."""
    received = 0

    def handle(*_: object) -> None:
        nonlocal received
        received += 1
        for control in controls:
            control.drain(None if received == 1 else 0)

    signal.signal(signal.SIGTERM, handle)
    signal.signal(signal.SIGINT, handle)
    signal.signal(signal.SIGHUP, lambda *_: None)  # not SIG_IGN, which panes would inherit
