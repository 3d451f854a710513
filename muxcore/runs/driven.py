"""A run as its driver and that driver's workers share it."""

import time

from muxcore.context import Context
from muxcore.errors import Refused
from muxcore.journal import runs
from muxcore.model.runs import RunRecord
from muxcore.runs.control import Control
from muxcore.runs.lease import Lease


class Replaced(Refused):
    """This driver no longer owns the run."""


class DrivenRun:
    def __init__(self, context: Context, run: RunRecord, lease: Lease, control: Control) -> None:
        self.run, self.control, self._lease = run, control, lease
        self.context = context._replace(deadline=control.deadline)
        # A driver's decisions are written through this, so they fail once it has been replaced.
        self.journal = context.journal.guarded_by(self._check_owner)
        self.has_left = False

    def hear_requests(self) -> None:
        if request := self._lease.asked("drain"):
            when, grace = request
            self.control.drain(grace, ago=max(0.0, time.time() - when))
        if self._lease.asked("stop"):
            self.control.drain(0)

    def is_aborted(self) -> bool:
        stored = runs.find_run(self.journal, self.run.id)
        return stored is None or stored.state == "aborted"

    def _check_owner(self) -> None:
        stored = runs.find_run(self.journal, self.run.id)
        if self.has_left or stored is None or stored.generation != self.run.generation:
            raise Replaced(f"run {self.run.id} has another driver now, so this one has stopped.")
