import contextlib

from muxcore.context import Context
from muxcore.errors import MuxcoreError, Refused
from muxcore.hints import hint
from muxcore.journal import launches, runs
from muxcore.launches import panes
from muxcore.launches.evidence import note_seen, status_of
from muxcore.launches.folder import SEEN, LaunchFolder
from muxcore.model.documents import LaunchStatus
from muxcore.restoring.starts import awake
from muxcore.runs.lookout import refresh
from muxcore.verbs import refs
from muxcore.verbs.request import Ref, Request


class Attach(Request[None]):
    """Show a pane on this terminal."""

    verb = "attach"
    task = "talk"
    examples = ("agent", "--next")

    ref: Ref = ""

    def perform(self, context: Context) -> None:
        launch = awake(context, refs.one_launch(context.journal, self.ref))
        panes.attach(context, launch)
        note_seen(context.journal, launch)


class FindNext(Request[LaunchStatus]):
    """The launch that has needed a person longest.

    Agents at a dialog and parked jobs come before agents that have finished a turn. Raises
    `Refused` if there is none.
    """

    verb = "attach.next"
    only_reads = True

    def perform(self, context: Context) -> LaunchStatus:
        journal = context.journal
        found = [*refresh(context, launches.live(journal)), *launches.agents(journal, "asleep")]
        statuses = [status_of(journal, launch) for launch in found if launch.pane]
        urgent = [each for each in statuses if each.activity == "blocked"] + _parked(context)
        if not (waiting := urgent or [each for each in statuses if each.unseen]):
            raise Refused(f"nothing needs you. {hint('status')} lists what is going on.")
        return min(waiting, key=lambda each: each.waiting_since or each.ended_at or each.created_at)


def _parked(context: Context) -> list[LaunchStatus]:
    """The last launch of each parked job, until someone has been to its pane."""
    journal, found = context.journal, []
    for run in runs.unfinished_and_recent(journal, 0):
        jobs = runs.jobs(journal, run.id) if runs.is_newest(journal, run) else []
        for job in (job for job in jobs if job.state == "parked"):
            for launch in launches.belonging_to(journal, job)[-1:]:
                seen_at = LaunchFolder(journal.root, launch.id).changed_at(SEEN)
                with contextlib.suppress(MuxcoreError):  # its multiplexer may be stuck
                    if seen_at < (launch.ended_at or 0) and panes.exists(context, launch):
                        found.append(status_of(journal, launch))
    return found
