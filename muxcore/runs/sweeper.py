"""Closes the panes of successful steps, off the path from one step to the next."""

import contextlib
import queue
import threading

from muxcore.engine import panes
from muxcore.errors import MuxcoreError
from muxcore.journal import launches
from muxcore.runs.shift import Shift


class Sweeper(threading.Thread):
    def __init__(self, shift: Shift) -> None:
        super().__init__(name="muxcore-sweeper", daemon=True)
        self._shift = shift
        self._requests: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def sweep(self, *, last: bool = False) -> None:
        self._requests.put(last)

    def run(self) -> None:
        last = False
        while not last:
            last = self._requests.get()
            while not last and not self._requests.empty():
                last = self._requests.get()
            with contextlib.suppress(MuxcoreError):
                self._close_finished_panes()

    def _close_finished_panes(self) -> None:
        """Found in the journal, so that those a dead driver left open are closed too."""
        journal = self._shift.journal
        clause = """WHERE NOT pane_closed
            AND id IN (SELECT launch FROM attempts WHERE run = ? AND outcome = 'succeeded')"""
        for record in launches.select(journal, clause, self._shift.run.id):
            if not self._shift.over:
                with contextlib.suppress(MuxcoreError):  # tried again at the next sweep
                    panes.close(journal, record)
