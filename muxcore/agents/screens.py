"""Reads the screens of many agents in few calls to their multiplexer.

A screen that was read ahead serves only the first look at its launch, only for a moment, and only
if the launch's record has not changed meanwhile. So it never undoes what another observer has seen.
"""

import itertools
import json
from collections.abc import Iterable, Mapping

from muxcore.context import Context
from muxcore.launches import panes
from muxcore.model.records import LaunchRecord
from muxcore.protocol import Pane, ReadsScreens
from muxcore.screen import Screen

_BATCH = 16
_FRESH_FOR = 0.2  # seconds


class ReadAhead:
    """For launches that are about to be observed, in that order."""

    def __init__(self, context: Context, records: Iterable[LaunchRecord]) -> None:
        self._context = context
        # A dialog is followed by the exact time of each look at it.
        self._waiting = {
            record.id: record
            for record in records
            if record.agent and record.pane and record.activity != "blocked"
        }
        self._screens: Mapping[Pane, Screen] = {}
        self._freshness = context.deadline.regardless(0)

    def take(self, launch: LaunchRecord) -> Screen | None:
        """None if its screen is to be read in the usual way."""
        if self._waiting.pop(launch.id, None) != launch:
            return None
        pane = _pane(launch)
        if self._freshness.over or pane not in self._screens:
            self._read_from(launch)
        return self._screens.get(pane)

    def _read_from(self, first: LaunchRecord) -> None:
        backend, pane = panes.locate(self._context, first)
        self._screens, self._freshness = {}, self._context.deadline.regardless(_FRESH_FOR)
        others = (other for other in self._waiting.values() if other.backend == first.backend)
        batch = [_pane(other) for other in itertools.islice(others, _BATCH - 1)]
        if batch and isinstance(backend, ReadsScreens):
            self._screens = backend.screens([pane, *batch])


def _pane(launch: LaunchRecord) -> Pane:
    return Pane(**json.loads(launch.pane or "{}"))
