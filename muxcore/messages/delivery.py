"""The one delivery, from the mailbox into a running command.

A job's driver delivers its messages. A launch has no driver, so each sender delivers its own.
"""

import contextlib
import logging
import os
import time
from collections.abc import Callable, Iterator

from muxcore.agents.activity import Look, observe
from muxcore.context import Context
from muxcore.errors import MuxcoreError
from muxcore.journal import writer
from muxcore.messages import mailbox
from muxcore.messages.input import Input, input_of
from muxcore.messages.to_agent import Prompter, not_ready
from muxcore.messages.to_program import Keyboard, UnfitText
from muxcore.model.records import NO_AGENT, MessageRecord
from muxcore.system.processes import ProcessId

log = logging.getLogger(__name__)

_STARTING = 5.0  # for a script to start its agent


class _AgentAppeared(Exception):
    """A script has started an agent while the message waited. Its argument is the look at it."""


def send_to_launch(context: Context, message: MessageRecord) -> MessageRecord:
    """If this raises one of muxcore's errors, nothing was typed and nothing will be."""
    keyboard = Keyboard(input_of(context, message.recipient))
    with first_in_line(context, keyboard, message):
        return deliver(context, keyboard, message)


def await_agent(to: Input) -> Look | None:
    """A look at the launch's agent. A script that has only just begun gets time to start one."""
    launch = to.launch
    patience = 0 if launch.agent == NO_AGENT else (launch.started_at or 0) + _STARTING - time.time()
    return to.monitor.within(max(0, patience)).until_seen(lambda seen: seen.look).look


@contextlib.contextmanager
def first_in_line(
    context: Context,
    keyboard: Keyboard,
    message: MessageRecord,
    meanwhile: Callable[[], object] = lambda: None,
) -> Iterator[None]:
    """Store a launch's message, and wait for earlier messages, unless this one is forced."""
    journal = context.journal
    writer.add(journal, message._replace(sender=str(ProcessId.of(os.getpid()))))
    with mailbox.withdrawn_on_error(journal, message):
        while not message.force and not mailbox.is_next(journal, message):
            if context.deadline.over and (look := observe(context, message.recipient).look):
                raise not_ready(keyboard.input, look)
            meanwhile()
            keyboard.pause()
        yield


def deliver(context: Context, keyboard: Keyboard, message: MessageRecord) -> MessageRecord:
    journal = context.journal

    def check_for_agent() -> None:
        if not message.force:
            launch, look = observe(context, keyboard.input.launch.id)
            if launch.activity:
                raise _AgentAppeared(look)

    def commit() -> None:
        check_for_agent()
        mailbox.commit(journal, message)

    try:
        try:
            arrived = keyboard.type_message(message, check_for_agent, commit)
        except _AgentAppeared as appeared:
            arrived = Prompter(keyboard.input, message, *appeared.args).deliver()
    except UnfitText as error:
        mailbox.refuse(journal, message, str(error))
        raise
    if keyboard.typed_secret:
        with contextlib.suppress(MuxcoreError):
            writer.change(journal, message, text="")
    return finish(context, message, arrived)


def finish(context: Context, message: MessageRecord, arrived: bool) -> MessageRecord:
    message = message._replace(state="delivered" if arrived else "unknown", finished=True)
    log.debug("message %s to %s: %s", message.id, message.recipient, message.state)
    with contextlib.suppress(MuxcoreError):  # it was typed, and an error would invite a repeat
        outcome = {"state": message.state, "transcript": message.transcript, "mark": message.mark}
        writer.change(context.journal, message, finished=True, **outcome)
    return message
