"""Requests that act on what has been launched."""

import math
import time
from typing import ClassVar

from muxcore.client import refs, replies
from muxcore.client.looking import Report, report_on
from muxcore.client.request import Request
from muxcore.context import Context
from muxcore.errors import Refused
from muxcore.journal import Journal, launches, runs
from muxcore.launches import evidence, panes
from muxcore.model.documents import Pruned
from muxcore.model.durations import Duration, seconds
from muxcore.model.launches import LaunchRecord
from muxcore.model.runs import RunRecord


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

        from muxcore.launches.launcher import children
        from muxcore.runs.aborts import abort

        journal = context.journal
        named = [(ref, refs.resolve(journal, ref)) for ref in self.refs]
        generation, refusals = [found for _, found in named], list[str]()

        def abort_one(found: refs.Named) -> None:
            try:
                abort(context, found)
            except Refused as refusal:  # a process that cannot be ended spares no other
                refusals.append(str(refusal))

        # Parents first, so that none lives to make a child after its children were listed.
        while generation:
            with ThreadPoolExecutor(32) as pool:  # their grace periods run side by side
                list(pool.map(abort_one, generation))
            parents = [
                each for found in generation for each in launches.belonging_to(journal, found)
            ]
            known = {found.ref for _, found in named}
            found_now = children(journal, parents) if self.tree else []
            generation = [child for child in found_now if child.id not in known]
            named += [(child.ref, child) for child in generation]
        if self.close:
            for _, found in named:
                try:
                    _close(context, [found])
                except Refused as refusal:
                    refusals = refusals or [str(refusal)]
        if refusals:
            raise Refused("\n".join(refusals))
        return tuple(report_on(context, *pair) for pair in named)


class Close(Request[tuple[Report, ...]]):
    """Close a launch's pane, or those of a run's or job's launches that have ended."""

    makes_room: ClassVar = True
    refs: tuple[str, ...]

    def perform(self, context: Context) -> tuple[Report, ...]:
        named = [(ref, refs.resolve(context.journal, ref)) for ref in self.refs]
        _close(context, [found for _, found in named])
        return tuple(report_on(context, *pair) for pair in named)


class Prune(Request[Pruned]):
    """With `refs` as None, all that has ended and has no pane. `close` closes the panes first."""

    makes_room: ClassVar = True
    older_than: Duration = 0
    refs: tuple[str, ...] | None = None
    close: bool = False

    def perform(self, context: Context) -> Pruned:
        from muxcore.runs.pruning import prune

        journal, age = context.journal, seconds(self.older_than, "age")
        # With no age, also what is only now found to have ended.
        ended_by = time.time() - age if age else math.inf
        if self.refs is None:
            replies.erase_all(journal.root, ended_by)
            return prune(context, ended_by, None, self.close)
        named = [each for ref in self.refs for each in _with_earlier_runs(journal, ref)]
        return prune(context, ended_by, named, self.close)


def _with_earlier_runs(journal: Journal, ref: str) -> list[refs.Named]:
    """A plan's path stands for all its runs, and an id for that run alone."""
    found = refs.resolve(journal, ref)
    if isinstance(found, RunRecord) and ref != found.id:
        return list(runs.of_plan(journal, found.plan))
    return [found]


def _close(context: Context, named: list[refs.Named]) -> None:
    for found in named:
        for record in launches.belonging_to(context.journal, found):
            record = evidence.reconcile(context.journal, record.id)
            if isinstance(found, LaunchRecord) or not (record.is_live or record.pane_closed):
                panes.close(context, record)
