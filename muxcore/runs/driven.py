"""A run as its driver and that driver's workers share it."""

import contextlib
import time

from muxcore.context import Context
from muxcore.errors import Refused
from muxcore.journal import runs
from muxcore.model.plans import is_managed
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
        self.run_ref = run.plan.partition(":")[0] if is_managed(run.plan) else run.id
        self.has_left = False
        self._last_listened = control.deadline.clock.now()

    def stay_reachable(self) -> None:
        with contextlib.suppress(OSError):
            self._lease.keep_name()

    def hear_requests(self) -> None:
        earlier, self._last_listened = self._last_listened, self.control.deadline.clock.now()
        if request := self._lease.asked("drain"):
            when, grace = request
            # It came after the last look, whatever the wall clock has done since.
            ago = min(time.time() - when, self._last_listened - earlier)
            self.control.drain(grace, ago=max(0.0, ago))
        if self._lease.asked("stop"):
            self.control.drain(0)

    def is_aborted(self) -> bool:
        stored = runs.find_run(self.journal, self.run.id)
        return stored is None or stored.state == "aborted"

    def settings(self) -> RunRecord:
        """The run as it is stored now, since `up` and `add` may change it."""
        return runs.find_run(self.journal, self.run.id) or self.run

    def _check_owner(self) -> None:
        stored = runs.find_run(self.journal, self.run.id)
        if self.has_left or stored is None or stored.generation != self.run.generation:
            raise Replaced(f"run {self.run.id} has another driver now, so this one has stopped.")
