"""How the verbs that talk are shown."""

from __future__ import annotations

import shlex
import sys
from typing import TYPE_CHECKING

from muxcore import verbs
from muxcore.cli import output, statuses
from muxcore.cli.invocation import JSON, Invocation, rendering
from muxcore.hints import hint
from muxcore.model.documents import Answer, RunStatus
from muxcore.model.messages import LARGEST_MESSAGE

if TYPE_CHECKING:
    from muxcore.verbs.ask import Ask
    from muxcore.verbs.attach import Attach
    from muxcore.verbs.keys import Keys
    from muxcore.verbs.send import Send


@rendering(JSON)
def send(cli: Invocation, request: Send) -> int:
    to = request.ref = cli.call(verbs.refs.Find(request.ref, "job")).ref
    request.text = _text(request.text)
    with output.Progress("sending"):
        message = cli.call(request)
    with output.status_stands():
        cli.show(message, f"{message.id} {output.paint(message.state, message.state)}")
    run = message.deferred and cli.call(verbs.status.Status(to)).status
    if isinstance(run, RunStatus) and not run.owner:
        output.note(f"the run has no driver. To deliver it: {hint('resume', run.id)}")
    if message.state == "delivered" or message.deferred:
        return 0
    fate = "is still queued" if message.state == "queued" else "will not be sent again"
    output.note(
        f"muxcore: the program was not seen to take the message as text, and it {fate}. "
        f"Look at {hint('capture', to)}. `keys` answers a dialog, and "
        "`send --force` types regardless."
    )
    return 1


@rendering(JSON)
def ask(cli: Invocation, request: Ask) -> int:
    request.text = _text(request.text)
    with output.Progress("waiting for the answer"):
        answer = cli.call(request)
    with output.status_stands():
        if cli.args.json:
            output.print_json(answer)
        elif text := answer.answer:
            if sys.stdout.isatty():  # a model's text must not steer the terminal
                text = "\t".join(map(output.safe, text.split("\t")))
            print(text, end="" if text.endswith("\n") else "\n")
    if answer.turn == "done":
        return 0
    is_blocked = answer.activity == "blocked" and answer.turn in (None, "working")
    output.note(f"muxcore: {(_at_dialog if is_blocked else _no_answer)(answer, request.ref)}")
    return statuses.BLOCKED if is_blocked else 1


@rendering(JSON)
def keys(cli: Invocation, request: Keys) -> int:
    cli.call(request)
    with output.status_stands():
        cli.show({"pressed": len(request.keys)}, None)
    return 0


@rendering()
def attach(cli: Invocation, request: Attach) -> int:
    cli.call(request)
    return 0


def _at_dialog(answer: Answer, name: str) -> str:
    fate = {
        "delivered": "took the prompt, and is",
        "unknown": "was not seen to take the prompt, which will not be sent again. It is",
    }.get(answer.state, "was sent nothing, as it is")
    keys = f"muxcore keys {shlex.quote(name)} KEY..."
    return f"the agent {fate} at a dialog. Answer with `{keys}`:\n\n{answer.dialog}"


def _no_answer(answer: Answer, name: str) -> str:
    if answer.state != "delivered":
        cause = "the agent was not seen to take the prompt, which will not be sent again"
    elif answer.turn == "failed":
        cause = f"the turn failed: {answer.error}"
    else:
        cause = answer.error or "the turn was interrupted"
    return f"{cause.rstrip('. ')}. Look at {hint('capture', name)}."


def _text(given: str) -> str:
    """For "-", a file as editors save it: with any line ends, and perhaps a byte-order mark."""
    if given != "-":
        return given
    # So far past the limit that endless input is refused, and never cut.
    data = sys.stdin.buffer.read(3 * LARGEST_MESSAGE)
    text = data.decode("utf-8-sig", errors="surrogateescape")
    return text.replace("\r\n", "\n").removesuffix("\n")
