from collections.abc import Sequence
from typing import Annotated

from muxcore.context import Context
from muxcore.journal import launches
from muxcore.launches import evidence, panes
from muxcore.model.documents import Report
from muxcore.model.records import LaunchRecord
from muxcore.verbs import refs
from muxcore.verbs.request import REFS, Request
from muxcore.verbs.status import report_on


class Close(Request[tuple[Report, ...]]):
    """Close panes whose commands have ended.

    Their screens are saved first.
    """

    verb = "close"
    task = "start and stop"
    examples = ("tests",)
    makes_room = True

    refs: Annotated[Sequence[str], REFS]

    def perform(self, context: Context) -> tuple[Report, ...]:
        named = [(ref, refs.resolve(context.journal, ref)) for ref in self.refs]
        for _, found in named:
            close_panes(context, found)
        return tuple(report_on(context, *pair) for pair in named)


def close_panes(context: Context, found: refs.Named) -> None:
    """Of a run or a job, only those of the launches that have ended."""
    for record in launches.belonging_to(context.journal, found):
        record = evidence.reconcile(context.journal, record.id)
        if isinstance(found, LaunchRecord) or not (record.is_live or record.pane_closed):
            panes.close(context, record)
