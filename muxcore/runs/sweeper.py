"""Closes the panes of successful steps, off the path from one step to the next."""

import contextlib
import threading

from muxcore.errors import MuxcoreError
from muxcore.journal import runs
from muxcore.launches import panes
from muxcore.launches.observing import settle
from muxcore.runs.shift import Shift

# The + keeps SQLite from walking the whole run by its index.
_UNSWEPT = """WHERE number >= ? AND +run = ? AND (
    outcome IS NULL
    OR outcome = 'succeeded' AND NOT (SELECT pane_closed FROM launches WHERE id = launch)
) ORDER BY number"""


class Sweeper(threading.Thread):
    def __init__(self, shift: Shift) -> None:
        super().__init__(name="muxcore-sweeper", daemon=True)
        self._shift = shift
        self._oldest: int | None = 0  # attempts before this one need no second look
        self._wanted = threading.Event()
        self._waiters: list[threading.Event] = []

    def sweep(self) -> None:
        self._wanted.set()

    def catch_up(self) -> threading.Event:
        """The event is set after a sweep that began later than this call."""
        self._waiters.append(swept := threading.Event())
        self.sweep()
        return swept

    def run(self) -> None:
        while not self._shift.over:
            self._wanted.wait()
            self._wanted.clear()
            waiters = self._waiters[:]
            with contextlib.suppress(MuxcoreError):
                self._close_finished_panes()
            for swept in waiters:
                swept.set()

    def _close_finished_panes(self) -> None:
        """Found in the journal, so that those a dead driver left open are closed too."""
        journal = self._shift.journal
        found = runs.select_attempts(journal, _UNSWEPT, self._oldest, self._shift.run.id)
        self._oldest = found[0].number if found else self._oldest
        for attempt in found:
            if attempt.outcome == "succeeded" and not self._shift.over:
                with contextlib.suppress(MuxcoreError):  # tried again at the next sweep
                    panes.close(journal, settle(journal, attempt.launch))
