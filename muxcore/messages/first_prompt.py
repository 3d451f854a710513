"""Types a new launch's prompt, where that cannot be part of its command.

In a new folder, an agent begins with a question that only a person may answer. Its launcher cannot
wait for that, so it leaves the prompt with a sender in the background. Run as a module, this is it.
"""

import contextlib
import os
import sys

from muxcore.agents.activity import PROMPT_SENDER, has_prompt_sender, observe
from muxcore.context import Context
from muxcore.errors import MuxcoreError
from muxcore.journal import Journal
from muxcore.launches.folder import LaunchFolder
from muxcore.messages import delivery, mailbox
from muxcore.messages.to_agent import Prompter
from muxcore.messages.to_program import Keyboard
from muxcore.model.messages import MessageRecord
from muxcore.plugins import Plugins
from muxcore.system.deadline import Deadline
from muxcore.system.locks import file_lock
from muxcore.system.paths import state_dir
from muxcore.system.processes import ProcessId, server_environment

_QUEUED = b"queued"
_POLL = 0.3


def send(context: Context, launch_id: str, text: str) -> bool:
    """False if it was typed, and not seen to be taken. A repeat sends nothing again."""
    with file_lock(LaunchFolder(context.journal.root, launch_id) / "prompt.lock", context.deadline):
        if has_prompt_sender(context, launch_id):
            return True
        message_id, sent = mailbox.under_key(context, f"prompt of {launch_id}", launch_id, text)
        if sent:
            return sent.state == "delivered"
        if _is_held_up(context, launch_id) and _detach(context, launch_id, message_id, text):
            return True
        message = _message(launch_id, message_id, text)
        return delivery.send_to_launch(context, message).state == "delivered"


def _message(launch_id: str, message_id: str, text: str) -> MessageRecord:
    return MessageRecord(message_id, launch_id, "steer", text, when_ready=True, literal=True)


def _is_held_up(context: Context, launch_id: str) -> bool:
    """Does its agent begin with a dialog, or take longer to start than the caller has?"""
    if delivery.agent_of(context, launch_id) is None:
        return False
    context.deadline.until(lambda: observe(context, launch_id).activity != "starting", every=0.1)
    held_up = observe(context, launch_id).activity in ("starting", "blocked")
    return held_up and not context.deadline.cancelled


def _detach(context: Context, launch_id: str, message_id: str, text: str) -> bool:
    """Returns once the message is queued, so that no later one can go before it."""
    import subprocess

    starter = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, launch_id, message_id],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env=server_environment() | {"MUXCORE_STATE_DIR": str(context.journal.root)},
        start_new_session=True,
    )
    return starter.communicate(text.encode())[0] == _QUEUED


def _serve(launch_id: str, message_id: str) -> None:
    """It has no time limit, and ends with the launch."""
    message = _message(launch_id, message_id, sys.stdin.buffer.read().decode())
    if os.fork():  # so that the launcher has no child left to reap
        os._exit(0)
    context = Context(Journal(state_dir()), Plugins(), Deadline())
    keyboard = Keyboard(context, delivery.running(context, launch_id))
    prompter = Prompter(keyboard.input, message)
    (keyboard.input.folder / PROMPT_SENDER).write_text(str(ProcessId.of(os.getpid())))
    with delivery.first_in_line(context, keyboard, message):
        with contextlib.suppress(BrokenPipeError):  # a launcher that has left stops nothing
            os.write(1, _QUEUED)
        os.dup2(2, 1)  # closes the pipe, which lets the launcher go
        context.deadline.until(lambda: observe(context, launch_id).activity != "blocked", _POLL)
        delivery.finish(context, message, prompter.deliver())


if __name__ == "__main__":
    with contextlib.suppress(MuxcoreError):  # the message's event says that it was withdrawn
        _serve(*sys.argv[1:])
