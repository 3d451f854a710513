from dataclasses import KW_ONLY
from typing import Annotated

from muxcore.context import Context
from muxcore.errors import BadInput
from muxcore.journal import requests
from muxcore.messages.delivery import send_to_launch
from muxcore.messages.mailbox import under_key
from muxcore.model.documents import Message
from muxcore.model.keys import key_for
from muxcore.model.options import Duration, Option, seconds_or_none
from muxcore.model.records import JobRecord, MessageKind, MessageRecord, checked
from muxcore.restoring.starts import awake, with_waking
from muxcore.runs.mail import send_to_job
from muxcore.verbs import refs
from muxcore.verbs.request import Key, Ref, Request


class Send(Request[Message]):
    """Send a message to a running command or a job.

    The text is pasted, and then Enter is pressed. After an error, nothing was typed. A done or
    parked job goes on in its conversation, and is then verified and merged again.
    """

    verb = "send"
    task = "talk"
    examples = (
        "agent 'Run the tests first'",
        "plan.toml:fix --follow-up - < review.txt",
        "agent -- --text-that-looks-like-a-flag",
    )
    caller_waits = True
    tool = """Type a message and Enter at a running command or job, without waiting for an answer.
    It waits for a place for text, and never answers a dialog. It reopens a done or parked job."""

    ref: Ref
    text: Annotated[
        str, Option("the message, or - to read standard input", "TEXT", positional=True)
    ]
    _: KW_ONLY
    when_ready: Annotated[
        bool, Option("also wait while it reads plain lines, until it takes the terminal")
    ] = False
    follow_up: Annotated[
        bool, Option("for a job: hold it until its step's command has succeeded")
    ] = False
    literal: Annotated[
        bool, Option("give an agent's model the text as text, even if it starts with / or !")
    ] = False
    force: Annotated[
        bool,
        Option(
            "type the text and Enter whatever it shows, which can answer a dialog", for_models=False
        ),
    ] = False
    timeout: Annotated[Duration | None, Option("how long to wait for it to be read (30s)", "T")] = (
        30
    )
    key: Key = None

    def perform(self, context: Context) -> Message:
        to = refs.launch_or_job(context.journal, self.ref)
        if self.follow_up and not isinstance(to, JobRecord):
            raise BadInput("a follow-up goes to a job, not a launch. Name one as RUN:JOB.")
        context = context.within(seconds_or_none(self.timeout, "timeout"))
        kind: MessageKind = "follow_up" if self.follow_up else "steer"
        text = checked(self.text)
        key = key_for("message", self.key, kind=kind, literal=self.literal, force=self.force)

        def send_once() -> Message:
            message_id, sent = under_key(context.journal, key, to.ref, text)
            if sent:
                return Message(sent.id, sent.state, sent.kind, deferred=sent.state == "queued")
            message = MessageRecord(message_id, to.ref, kind, text, when_ready=self.when_ready)
            message = message._replace(literal=self.literal, force=self.force)
            if isinstance(to, JobRecord):
                return send_to_job(context, to, message)
            message = message._replace(recipient=awake(context, to).id)
            return Message(message.id, send_to_launch(context, message).state, message.kind)

        with requests.turn(context.journal.root, key, context.deadline):
            return send_once() if isinstance(to, JobRecord) else with_waking(context, to, send_once)
