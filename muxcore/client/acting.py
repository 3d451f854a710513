"""Requests that act on what has been launched."""

import time
from typing import ClassVar

from muxcore.client import refs
from muxcore.client.looking import Report, report_on
from muxcore.client.request import Request
from muxcore.context import Context
from muxcore.journal import launches
from muxcore.launches import observing, panes
from muxcore.model.durations import Duration, seconds
from muxcore.model.launches import LaunchRecord


class Attach(Request[None]):
    ref: str

    def perform(self, context: Context) -> None:
        panes.attach(context, refs.one_launch(context.journal, self.ref))


class Abort(Request[tuple[Report, ...]]):
    """With `tree`, the launches made from inside these are aborted too, and reported after them."""

    makes_room: ClassVar = True
    refs: tuple[str, ...]
    tree: bool = False
    close: bool = False

    def perform(self, context: Context) -> tuple[Report, ...]:
        from concurrent.futures import ThreadPoolExecutor

        from muxcore.launches.families import children
        from muxcore.runs.aborting import abort

        journal = context.journal
        named = [(ref, refs.resolve(journal, ref)) for ref in self.refs]
        generation = [found for _, found in named]
        # Parents first, so that none lives to make a child after its children were listed.
        while generation:
            with ThreadPoolExecutor(32) as pool:  # their grace periods run side by side
                list(pool.map(lambda found: abort(context, found), generation))
            parents = [
                each for found in generation for each in launches.belonging_to(journal, found)
            ]
            known = {found.ref for _, found in named}
            found_now = children(journal, parents) if self.tree else []
            generation = [child for child in found_now if child.id not in known]
            named += [(child.ref, child) for child in generation]
        if self.close:
            _close(context, [found for _, found in named])
        return tuple(report_on(context, *pair) for pair in named)


class Close(Request[tuple[Report, ...]]):
    """Close a launch's pane, or those of a run's or job's launches that have ended."""

    makes_room: ClassVar = True
    refs: tuple[str, ...]

    def perform(self, context: Context) -> tuple[Report, ...]:
        named = [(ref, refs.resolve(context.journal, ref)) for ref in self.refs]
        _close(context, [found for _, found in named])
        return tuple(report_on(context, *pair) for pair in named)


class Prune(Request[tuple[str, ...]]):
    makes_room: ClassVar = True
    older_than: Duration = 0

    def perform(self, context: Context) -> tuple[str, ...]:
        from muxcore.runs.pruning import prune

        return tuple(prune(context, time.time() - seconds(self.older_than, "age")))


def _close(context: Context, named: list[refs.Named]) -> None:
    for found in named:
        for record in launches.belonging_to(context.journal, found):
            record = observing.settle(context.journal, record.id)
            if isinstance(found, LaunchRecord) or not (record.is_live or record.pane_closed):
                panes.close(context, record)
