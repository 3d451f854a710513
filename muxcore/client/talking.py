"""Requests that talk to a running command."""

from typing import ClassVar

from muxcore.client import refs
from muxcore.client.request import Request
from muxcore.context import Context
from muxcore.errors import BadInput
from muxcore.journal import new_id
from muxcore.model.documents import Answer, Message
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
        from muxcore.runs.mail import send_to_job

        to = refs.launch_or_job(context.journal, self.ref)
        context = context.within(seconds_or_none(self.timeout, "timeout"))
        kind: MessageKind = "follow_up" if self.follow_up else "steer"
        text = checked(self.text)
        message_id, sent = _identified(context, self.key, to.ref, text)
        if sent:
            return Message(sent.id, sent.state, sent.kind, deferred=sent.state == "queued")
        message = MessageRecord(message_id, to.ref, kind, text, when_ready=self.when_ready)
        message = message._replace(literal=self.literal, force=self.force)
        if isinstance(to, JobRecord):
            return send_to_job(context, to, message)
        if self.follow_up:
            raise BadInput("a follow-up goes to a job, not a launch. Name one as RUN:JOB.")
        return Message(message.id, send_to_launch(context, message).state, message.kind)


class Ask(Request[Answer]):
    ref: str
    text: str
    timeout: Duration | None = None
    key: str | None = None  # a repeat under the same key only waits for the answer

    def perform(self, context: Context) -> Answer:
        from muxcore.messages.answers import ask, ask_again

        launch, text = refs.one_launch(context.journal, self.ref), checked(self.text)
        context = context.within(seconds_or_none(self.timeout, "timeout"))
        message_id, sent = _identified(context, self.key, launch.id, text)
        if sent:
            return ask_again(context, sent)
        return ask(context, MessageRecord(message_id, launch.id, "steer", text, literal=True))


class Keys(Request[None]):
    ref: str
    keys: tuple[str, ...]
    expect: str | None = None
    key: str | None = None  # a repeat under the same key presses nothing again

    def perform(self, context: Context) -> None:
        from muxcore.messages.keys import press

        launch = refs.one_launch(context.journal, self.ref)
        press(context, launch.id, self.keys, self.expect, self.key)


class AgentWarning(Request[str | None]):
    """A promise that muxcore cannot keep for a launch's agent, as it was started."""

    only_reads: ClassVar = True
    ref: str

    def perform(self, context: Context) -> str | None:
        from muxcore.agent_protocol import Warns
        from muxcore.agents.detection import find

        found = find(context, refs.one_launch(context.journal, self.ref))
        if found and isinstance(found.agent, Warns):
            return found.agent.warning(found.process.argv)
        return None


def _identified(
    context: Context, key: str | None, recipient: str, text: str
) -> tuple[str, MessageRecord | None]:
    from muxcore.messages.mailbox import under_key

    if key == "":  # most likely a variable that was not set
        raise BadInput("the key is empty, so nothing was sent. Give one, or leave it out.")
    return under_key(context, key, recipient, text) if key else (new_id(), None)
