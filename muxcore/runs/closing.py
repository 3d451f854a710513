"""Closes the panes that nobody needs to see, off the path from one step to the next."""

import contextlib
import threading

from muxcore.errors import MuxcoreError
from muxcore.journal import runs
from muxcore.launches import panes
from muxcore.launches.observing import settle
from muxcore.runs.driven import DrivenRun


class PaneCloser(threading.Thread):
    def __init__(self, driven: DrivenRun) -> None:
        super().__init__(name="muxcore-closer", daemon=True)
        self._driven = driven
        self._wanted = threading.Event()
        self._waiters: list[threading.Event] = []

    def wake(self) -> None:
        self._wanted.set()

    def catch_up(self) -> threading.Event:
        """The event is set after a round that began later than this call."""
        self._waiters.append(closed := threading.Event())
        self.wake()
        return closed

    def run(self) -> None:
        while not self._driven.has_left:
            self._wanted.wait()
            self._wanted.clear()
            waiters = self._waiters[:]
            with contextlib.suppress(MuxcoreError):
                self._close_finished_panes()
            for closed in waiters:
                closed.set()

    def _close_finished_panes(self) -> None:
        """Found in the journal, so that those a dead driver left open are closed too."""
        context, journal = self._driven.context, self._driven.context.journal
        for launch_id in runs.with_panes_to_close(journal, self._driven.run.id):
            if not self._driven.has_left:
                with contextlib.suppress(MuxcoreError):  # tried again at the next round
                    panes.close(context, settle(journal, launch_id))
