"""Requests that talk to a running command."""

from muxcore.client import refs
from muxcore.client.request import Request
from muxcore.context import Context
from muxcore.errors import BadInput
from muxcore.journal import new_id
from muxcore.model.documents import Message
from muxcore.model.durations import Duration, seconds_or_none
from muxcore.model.messages import MessageKind, MessageRecord, checked
from muxcore.model.runs import JobRecord

SEND_TIMEOUT = 30.0


class Send(Request[Message]):
    ref: str
    text: str
    when_ready: bool = False
    follow_up: bool = False
    timeout: Duration | None = SEND_TIMEOUT
    literal: bool = False
    force: bool = False
    key: str | None = None  # a repeat under the same key sends nothing again

    def perform(self, context: Context) -> Message:
        from muxcore.messages.delivery import send_to_launch
        from muxcore.runs.messaging import send_to_job

        to = refs.launch_or_job(context.journal, self.ref)
        context = context.within(seconds_or_none(self.timeout, "timeout"))
        kind: MessageKind = "follow_up" if self.follow_up else "steer"
        message = MessageRecord(
            new_id(), to.ref, kind, checked(self.text), when_ready=self.when_ready
        )._replace(literal=self.literal, force=self.force)
        if isinstance(to, JobRecord):
            return send_to_job(context, to, message)
        if self.follow_up:
            raise BadInput("a follow-up goes to a job, not a launch. Name one as RUN:JOB.")
        return Message(message.id, send_to_launch(context, message).state, message.kind)
