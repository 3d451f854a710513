"""One deadline, with cancellation, and the one way to wait. Tests can replace its clock."""

import contextlib
import contextvars
import math
import select
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from muxcore.system import code

T = TypeVar("T")

_CALL_LIMIT = 10.0
_LONGEST_SLEEP = 0.5  # nothing wakes a sleeper that is cancelled, so it looks this often


class Clock:
    def now(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float, descriptors: Sequence[int] = ()) -> bool:
        """True if it was cut short, because one of the descriptors turned readable."""
        poller = select.poll()
        for descriptor in descriptors:
            poller.register(descriptor, select.POLLIN)
        began = self.now()
        if not (is_readable := bool(poller.poll(seconds * 1000))):
            code.note_wait(self.now() - began)
        return is_readable


class Deadline:
    """When some work must be over: at a time, on being cancelled, or when its parent is."""

    def __init__(
        self,
        at: float = math.inf,
        cancel: threading.Event | None = None,
        clock: Clock | None = None,
        parent: "Deadline | None" = None,
    ) -> None:
        self.at, self.clock = at, clock or Clock()
        self._cancel, self._parent = cancel, parent  # only read: others may share the event

    def within(self, seconds: float | None) -> "Deadline":
        """A deadline for a part of the work."""
        at = math.inf if seconds is None else self.clock.now() + seconds
        return Deadline(at, self._cancel, self.clock, self)

    def regardless(self, seconds: float) -> "Deadline":
        """Time for what must be seen through, even if this deadline is over."""
        return Deadline(self.clock.now() + seconds, clock=self.clock)

    def shorten(self, seconds: float) -> None:
        self.at = min(self.at, self.clock.now() + seconds)

    @property
    def cancelled(self) -> bool:
        return self._cancel is not None and self._cancel.is_set()

    @property
    def left(self) -> float:
        allowed = self._parent.left if self._parent else 0 if self.cancelled else math.inf
        return max(0.0, min(allowed, self.at - self.clock.now()))

    @property
    def over(self) -> bool:
        return self.left == 0

    def pause(self, seconds: float, descriptors: Sequence[int] = ()) -> None:
        """Sleep, but not past the deadline, nor after one of the descriptors turns readable."""
        pause = self.within(seconds)
        while (left := pause.left) and not self.clock.sleep(min(left, _LONGEST_SLEEP), descriptors):
            pass

    def until(self, condition: Callable[[], T], every: float) -> T:
        """The condition's first true value, or its last value once the deadline is over."""
        while not (value := condition()) and not self.over:
            self.pause(every)
        return value

    @contextlib.contextmanager
    def for_plugins(self) -> Iterator[None]:
        """Have `time_limit` follow this deadline, as a plugin's methods take none."""
        token = _of_caller.set(self)
        try:
            yield
        finally:
            _of_caller.reset(token)


_of_caller: contextvars.ContextVar[Deadline] = contextvars.ContextVar("deadline")


def time_limit() -> float:
    """Seconds that a backend may spend on one call: ten, or less if the caller has less."""
    return max(0.5, min(_CALL_LIMIT, _of_caller.get(Deadline()).left))
