"""Types a new launch's prompt, where that cannot be part of its command.

In a new folder, an agent begins with a question that only a person may answer. Its launcher cannot
wait for that, so it leaves the prompt with a background process, which runs this module.
"""

import contextlib
import os
import sys

from muxcore import background
from muxcore.agents.activity import PROMPT_SENDER, has_prompt_sender
from muxcore.context import Context
from muxcore.errors import MuxcoreError
from muxcore.launches.folder import LaunchFolder
from muxcore.messages import delivery, mailbox
from muxcore.messages.input import input_of
from muxcore.messages.to_agent import Prompter
from muxcore.messages.to_program import Keyboard
from muxcore.model.keys import key_for
from muxcore.model.records import MessageRecord
from muxcore.monitor import RELAXED
from muxcore.system.locks import file_lock
from muxcore.system.processes import ProcessId


def send(context: Context, launch_id: str, text: str) -> bool:
    """False if it was typed, and not seen to be taken. A repeat sends nothing again."""
    with file_lock(LaunchFolder(context.journal.root, launch_id) / "prompt.lock", context.deadline):
        if has_prompt_sender(context, launch_id):
            return True
        key = key_for("prompt", f"prompt of {launch_id}")
        message_id, sent = mailbox.under_key(context.journal, key, launch_id, text)
        if sent:
            return sent.state == "delivered"
        if _is_held_up(context, launch_id) and _hand_over(context, launch_id, message_id, text):
            return True
        message = _message(launch_id, message_id, text)
        return delivery.send_to_launch(context, message).state == "delivered"


def _message(launch_id: str, message_id: str, text: str) -> MessageRecord:
    return MessageRecord(message_id, launch_id, "steer", text, when_ready=True, literal=True)


def _is_held_up(context: Context, launch_id: str) -> bool:
    """Does its agent begin with a dialog, or take longer to start than the caller has?"""
    to = input_of(context, launch_id)
    if delivery.await_agent(to) is None:
        return False
    launch = to.monitor.until_seen(lambda seen: seen.launch.activity != "starting").launch
    return launch.activity in ("starting", "blocked") and not context.deadline.cancelled


def _hand_over(context: Context, launch_id: str, message_id: str, text: str) -> bool:
    """Returns once the message is queued, so that no later message can go before it."""
    sender = background.start(context.journal, __name__, [launch_id, message_id])
    return background.await_ready(sender, text.encode())


def _serve(launch_id: str, message_id: str) -> None:
    """The background process. It has no time limit, and ends with the launch."""
    message = _message(launch_id, message_id, sys.stdin.buffer.read().decode())
    context = background.detach()
    to = input_of(context, launch_id)
    prompter = Prompter(to, message)
    (to.folder / PROMPT_SENDER).write_text(str(ProcessId.of(os.getpid())))
    with delivery.first_in_line(context, Keyboard(to), message):
        background.announce_ready()
        to.monitor.until_seen(lambda seen: seen.launch.activity != "blocked", RELAXED)
        delivery.finish(context, message, prompter.deliver())


if __name__ == "__main__":
    with contextlib.suppress(MuxcoreError):  # the message's event says that it was withdrawn
        _serve(*sys.argv[1:])
