"""Requests that act on what has been launched."""

import time

from muxcore.client import refs
from muxcore.client.looking import Report, report_on
from muxcore.client.request import Request
from muxcore.context import Context
from muxcore.errors import BadInput
from muxcore.journal import launches, new_id
from muxcore.launches import observing, panes
from muxcore.model.documents import Message
from muxcore.model.durations import Duration, seconds, seconds_or_none
from muxcore.model.launches import LaunchRecord
from muxcore.model.messages import MessageKind, MessageRecord, checked
from muxcore.model.runs import JobRecord

SEND_TIMEOUT = 30.0


class Send(Request[Message]):
    ref: str
    text: str
    when_ready: bool = False
    follow_up: bool = False
    timeout: Duration | None = SEND_TIMEOUT

    def perform(self, context: Context) -> Message:
        from muxcore.messages.delivery import send_to_launch
        from muxcore.runs.messaging import send_to_job

        to = refs.launch_or_job(context.journal, self.ref)
        context = context.within(seconds_or_none(self.timeout, "timeout"))
        kind: MessageKind = "follow_up" if self.follow_up else "steer"
        message = MessageRecord(
            new_id(), to.ref, kind, checked(self.text), when_ready=self.when_ready
        )
        if isinstance(to, JobRecord):
            return send_to_job(context, to, message)
        if self.follow_up:
            raise BadInput("a follow-up goes to a job, not a launch. Name one as RUN:JOB.")
        return Message(message.id, send_to_launch(context, message).state, message.kind)


class Attach(Request[None]):
    ref: str

    def perform(self, context: Context) -> None:
        panes.attach(context, refs.one_launch(context.journal, self.ref))


class Abort(Request[tuple[Report, ...]]):
    refs: tuple[str, ...]

    def perform(self, context: Context) -> tuple[Report, ...]:
        from concurrent.futures import ThreadPoolExecutor

        from muxcore.runs.aborting import abort

        named = [refs.resolve(context.journal, ref) for ref in self.refs]
        with ThreadPoolExecutor(32) as pool:  # their grace periods run side by side
            list(pool.map(lambda found: abort(context, found), named))
        return _reports(context, self.refs, named)


class Close(Request[tuple[Report, ...]]):
    """Close a launch's pane, or those of a run's or job's launches that have ended."""

    refs: tuple[str, ...]

    def perform(self, context: Context) -> tuple[Report, ...]:
        journal = context.journal
        named = [refs.resolve(journal, ref) for ref in self.refs]
        for found in named:
            for record in launches.belonging_to(journal, found):
                record = observing.settle(journal, record.id)
                if isinstance(found, LaunchRecord) or not (record.is_live or record.pane_closed):
                    panes.close(context, record)
        return _reports(context, self.refs, named)


class Prune(Request[tuple[str, ...]]):
    older_than: Duration = 0

    def perform(self, context: Context) -> tuple[str, ...]:
        from muxcore.runs.pruning import prune

        return tuple(prune(context, time.time() - seconds(self.older_than, "age")))


def _reports(
    context: Context, given: tuple[str, ...], named: list[refs.Named]
) -> tuple[Report, ...]:
    return tuple(report_on(context.journal, *pair) for pair in zip(given, named, strict=True))
