"""The one delivery, from the mailbox into a running command.

A job's driver delivers its messages. A launch has no driver, so each sender delivers its own.
"""

import contextlib
import logging
import os

from muxcore.context import Context
from muxcore.errors import MuxcoreError, Refused
from muxcore.journal import writer
from muxcore.launches.observing import settle
from muxcore.messages import mailbox
from muxcore.messages.keyboard import Keyboard, LineTooLong, NotListening
from muxcore.model.launches import LaunchRecord
from muxcore.model.messages import MessageRecord
from muxcore.system.processes import ProcessId

log = logging.getLogger(__name__)


def send_to_launch(context: Context, message: MessageRecord) -> MessageRecord:
    """If this raises one of muxcore's errors, nothing was typed and nothing will be."""
    journal, launch_id = context.journal, message.recipient
    context.deadline.until(lambda: settle(journal, launch_id).state != "pending", every=0.02)
    if (launch := settle(journal, launch_id)).state != "running":
        raise Refused(
            f"launch {launch_id} is {launch.state}, so there is nothing to send to. "
            f"See `muxcore status {launch_id}`."
        )
    keyboard = keyboard_for(context, launch)
    message = message._replace(sender=str(ProcessId.of(os.getpid())))
    writer.add(journal, message)
    with mailbox.withdrawn_on_error(journal, message):
        while not mailbox.is_next(journal, message):
            keyboard.pause()
        return deliver(context, keyboard, message)


def keyboard_for(context: Context, launch: LaunchRecord) -> Keyboard:
    """What knows when and how to type at this command."""
    return Keyboard(context, launch)


def deliver(context: Context, keyboard: Keyboard, message: MessageRecord) -> MessageRecord:
    journal = context.journal

    def commit() -> None:
        with journal.transaction(synced=True):
            if not mailbox.take(journal, message):
                raise NotListening(f"message {message.id} was withdrawn, so nothing was sent.")

    try:
        arrived = keyboard.type_message(message, commit)
    except LineTooLong as error:
        mailbox.refuse(journal, message, str(error))
        raise
    message = message._replace(state="delivered" if arrived else "unknown", finished=True)
    log.debug("message %s to %s: %s", message.id, message.recipient, message.state)
    with contextlib.suppress(MuxcoreError):  # it was typed, and an error would invite a repeat
        writer.change(journal, message, state=message.state, finished=True)
    return message
