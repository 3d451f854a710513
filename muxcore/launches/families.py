"""Families: a launch made from inside another is that one's child."""

import os
from collections.abc import Iterable

from muxcore.journal import Journal, launches
from muxcore.model.launches import LaunchRecord
from muxcore.system.processes import LAUNCH_VARIABLE, ancestors, kernel


def enclosing_launch(journal: Journal) -> str | None:
    """Ancestors count too, as an agent may give its tools an environment of their own."""
    inherited = (kernel.variable(each.pid, LAUNCH_VARIABLE) for each in ancestors(os.getppid()))
    found = os.environ.get(LAUNCH_VARIABLE) or next(filter(None, inherited), None)
    return found if found and launches.find(journal, found) else None


def children(journal: Journal, parents: Iterable[LaunchRecord]) -> list[LaunchRecord]:
    return [child for parent in parents for child in launches.children(journal, parent.id)]
