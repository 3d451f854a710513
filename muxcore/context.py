"""What the work on one request is given, so that none of it depends on global state."""

from collections.abc import Callable
from typing import NamedTuple

from muxcore.journal import Journal
from muxcore.model.records import LaunchRecord
from muxcore.plugins import Plugins
from muxcore.screen import Screen
from muxcore.system.deadline import Deadline


class Context(NamedTuple):
    journal: Journal
    plugins: Plugins
    deadline: Deadline
    progress: Callable[[str], None] | None = None
    read_ahead: Callable[[LaunchRecord], Screen | None] = lambda _: None  # see agents/screens.py

    def within(self, seconds: float | None) -> "Context":
        return self._replace(deadline=self.deadline.within(seconds))

    def report(self, text: str) -> None:
        if self.progress:
            self.progress(text)
