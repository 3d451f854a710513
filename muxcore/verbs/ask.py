from dataclasses import KW_ONLY
from typing import Annotated

from muxcore.context import Context
from muxcore.journal import requests
from muxcore.messages.answers import ask, ask_again
from muxcore.messages.mailbox import under_key
from muxcore.model.documents import Answer
from muxcore.model.keys import key_for
from muxcore.model.options import Duration, Option, seconds_or_none
from muxcore.model.records import MessageRecord, checked
from muxcore.restoring.starts import awake, with_waking
from muxcore.verbs import refs
from muxcore.verbs.request import Key, Ref, Request


class Ask(Request[Answer]):
    """Send an agent a prompt, and print its answer.

    It returns when that turn has ended, or a dialog holds it up. It wakes a sleeping agent.
    """

    verb = "ask"
    task = "talk"
    examples = ("agent 'What did you change?'", "agent - < question.md > answer.md")
    caller_waits = True
    tool = """Send a launched agent a prompt, once it can take one, and return its `answer`. If the
    agent stops at a dialog, the result has `dialog` instead."""

    ref: Ref
    text: Annotated[str, Option("the prompt, or - to read standard input", "TEXT", positional=True)]
    _: KW_ONLY
    timeout: Annotated[
        Duration | None, Option("how long to wait for the answer (default: no limit)", "T")
    ] = None
    key: Key = None

    def perform(self, context: Context) -> Answer:
        launch, text = refs.one_launch(context.journal, self.ref), checked(self.text)
        context = context.within(seconds_or_none(self.timeout, "timeout"))
        key = key_for("message", self.key)

        def ask_once() -> Answer:
            message_id, sent = under_key(context.journal, key, launch.id, text)
            to = awake(context, launch).id
            if sent:
                return ask_again(context, sent, to)
            return ask(context, MessageRecord(message_id, to, "steer", text, literal=True))

        with requests.turn(context.journal.root, key, context.deadline):
            return with_waking(context, launch, ask_once)
