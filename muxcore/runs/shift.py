"""One generation's time at a run: what its driver and workers share."""

import contextlib
import time
from collections.abc import Callable, Iterator

from muxcore.errors import Refused
from muxcore.journal import Journal, runs
from muxcore.journal.runs import RunRecord
from muxcore.runs.control import Control
from muxcore.runs.ownership import Seat
from muxcore.runs.plan import Plan


class Replaced(Refused):
    """This driver no longer owns the run."""


class Shift:
    def __init__(
        self,
        journal: Journal,
        run: RunRecord,
        plan: Plan,
        seat: Seat,
        control: Control,
        progress: Callable[[str], None] | None,
    ) -> None:
        self.journal, self.run, self.plan, self.control = journal, run, plan, control
        self.report = progress or (lambda _: None)
        self.over = False
        self._seat = seat

    def hear_requests(self) -> None:
        if request := self._seat.asked("drain"):
            when, grace = request
            self.control.drain(grace, ago=max(0.0, time.time() - when))
        if self._seat.asked("stop") or self.control.must_leave:
            self.control.stop.set()

    @contextlib.contextmanager
    def transaction(self, *, synced: bool = False) -> Iterator[None]:
        """Every write of a driver goes through here, and fails once it has been replaced."""
        with self.journal.transaction(synced=synced):
            stored = runs.find_run(self.journal, self.run.id)
            if self.over or stored is None or stored.generation != self.run.generation:
                raise Replaced(
                    f"run {self.run.id} has another driver now, so this one has stopped."
                )
            yield

    def is_aborted(self) -> bool:
        stored = runs.find_run(self.journal, self.run.id)
        return stored is None or stored.state == "aborted"
