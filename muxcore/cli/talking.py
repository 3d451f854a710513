"""`send`, `ask` and `keys`."""

import argparse
import shlex
import sys

from muxcore.cli import output
from muxcore.cli.parser import JSON, argument, flag, ref, verb
from muxcore.client import Client
from muxcore.client.looking import Find, Status
from muxcore.client.talking import Ask, Keys, Send
from muxcore.model.documents import Answer, RunStatus
from muxcore.model.messages import LARGEST_MESSAGE

BLOCKED = 5


@verb(
    JSON,
    ref(),
    argument("text", "TEXT", "the message, or - to read standard input"),
    flag("--when-ready", "also wait while it reads plain lines, until it takes the terminal"),
    flag("--follow-up", "pass it to the step's continue_with after its command succeeds"),
    flag("--literal", "give an agent's model the text as text, even if it starts with / or !"),
    flag("--force", "type the text and Enter whatever it shows, which can answer a dialog"),
    argument("--timeout", "T", "how long to wait for it to be read (30s)", default="30s"),
    examples=[
        "agent 'Run the tests first'",
        "plan.toml:fix --follow-up - < review.txt",
        "agent -- --text-that-looks-like-a-flag",
    ],
)
def send(client: Client, args: argparse.Namespace) -> int:
    """send a message to a running command or a job"""
    to = client.call(Find(args.ref, "job")).ref
    text = _text(args.text)
    request = Send(
        to, text, args.when_ready, args.follow_up, args.timeout, args.literal, args.force
    )
    with output.Progress("sending"):
        message = client.call(request)
    with output.status_stands():
        if args.json:
            output.print_json(message)
        else:
            print(f"{message.id} {output.paint(message.state, message.state)}")
    run = message.deferred and client.call(Status(to)).status
    if isinstance(run, RunStatus) and not run.owner:
        output.note(f"the run has no driver. To deliver it: muxcore resume {run.id}")
    if message.state == "delivered" or message.deferred:
        return 0
    fate = "is still queued" if message.state == "queued" else "will not be sent again"
    output.note(
        f"muxcore: the program was not seen to take the message as text, and it {fate}. "
        f"Look at `muxcore capture {shlex.quote(to)}`. `keys` answers a dialog, and "
        "`send --force` types regardless."
    )
    return 1


@verb(
    JSON,
    ref(),
    argument("text", "TEXT", "the prompt, or - to read standard input"),
    argument("--timeout", "T", "how long to wait for the answer (default: no limit)"),
    argument("--key", "K", "a repeat with this key sends nothing again, and gets the same answer"),
    examples=["agent 'What did you change?'", "agent - < question.md > answer.md"],
)
def ask(client: Client, args: argparse.Namespace) -> int:
    """send an agent a prompt, and print its answer"""
    request = Ask(args.ref, _text(args.text), args.timeout, args.key)
    with output.Progress("waiting for the answer"):
        answer = client.call(request)
    with output.status_stands():
        if args.json:
            output.print_json(answer)
        elif text := answer.answer:
            if sys.stdout.isatty():  # a model's text must not steer the terminal
                text = "\t".join(map(output.safe, text.split("\t")))
            print(text, end="" if text.endswith("\n") else "\n")
    if answer.turn == "done":
        return 0
    is_blocked = answer.activity == "blocked" and answer.turn in (None, "working")
    output.note(f"muxcore: {(_at_dialog if is_blocked else _no_answer)(answer, args.ref)}")
    return BLOCKED if is_blocked else 1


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
    return f"{cause.rstrip('. ')}. Look at `muxcore capture {shlex.quote(name)}`."


@verb(
    JSON,
    ref(),
    argument("keys", "KEY", "a character, or Enter, Escape, Tab, Up, C-c and the like", nargs="+"),
    argument("--expect", "TEXT", "press nothing unless an agent's dialog, or the screen, has it"),
    examples=["agent Enter --expect 'npm test'", "agent Down Down Enter", "server C-c"],
)
def keys(client: Client, args: argparse.Namespace) -> int:
    """press keys in a running command, as to answer a dialog"""
    client.call(Keys(args.ref, tuple(args.keys), args.expect))
    if args.json:
        with output.status_stands():
            output.print_json({"pressed": len(args.keys)})
    return 0


def _text(given: str) -> str:
    """For "-", a file as editors save it: with any line ends, and perhaps a byte-order mark."""
    if given != "-":
        return given
    # So far past the limit that endless input is refused, and never cut.
    data = sys.stdin.buffer.read(3 * LARGEST_MESSAGE)
    text = data.decode("utf-8-sig", errors="surrogateescape")
    return text.replace("\r\n", "\n").removesuffix("\n")
