"""Closes the panes of successful steps, off the path from one step to the next."""

import contextlib
import threading

from muxcore.engine import panes
from muxcore.errors import MuxcoreError
from muxcore.journal import launches
from muxcore.runs.shift import Shift


class Sweeper(threading.Thread):
    def __init__(self, shift: Shift) -> None:
        super().__init__(name="muxcore-sweeper", daemon=True)
        self._shift = shift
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
        clause = """WHERE NOT pane_closed
            AND id IN (SELECT launch FROM attempts WHERE run = ? AND outcome = 'succeeded')"""
        for record in launches.select(journal, clause, self._shift.run.id):
            if not self._shift.over:
                with contextlib.suppress(MuxcoreError):  # tried again at the next sweep
                    panes.close(journal, record)
