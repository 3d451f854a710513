"""Requests to drain or stop, as a driver and its workers see them."""

import math
import signal
import threading
import time
from collections.abc import Sequence

DEFAULT_GRACE = 15 * 60.0


class Control:
    """`drain` takes no lock, so a signal handler may call it."""

    def __init__(self, grace: float = DEFAULT_GRACE, cancel: threading.Event | None = None) -> None:
        self.grace = grace
        self.stop = threading.Event()
        self.leave_at = math.inf
        self.hung_up_at = -math.inf
        self._cancel = cancel  # only ever read: the caller may share it with other work

    @property
    def must_leave(self) -> bool:
        return time.monotonic() >= self.leave_at or bool(self._cancel and self._cancel.is_set())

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

    def drain(*_: object) -> None:
        nonlocal received
        received += 1
        for control in controls:
            control.drain(None if received == 1 else 0)

    def note_hang_up(*_: object) -> None:
        for control in controls:
            control.hung_up_at = time.time()

    signal.signal(signal.SIGTERM, drain)
    signal.signal(signal.SIGINT, drain)
    signal.signal(signal.SIGHUP, note_hang_up)
