"""`send`."""

import argparse
import sys

from muxcore.cli import output
from muxcore.cli.parser import JSON, argument, flag, ref, verb
from muxcore.client import Client
from muxcore.client.looking import Find, Status
from muxcore.client.talking import Send
from muxcore.model.documents import RunStatus
from muxcore.model.messages import LARGEST_MESSAGE


@verb(
    JSON,
    ref(),
    argument("text", "TEXT", "the message, or - to read standard input"),
    flag("--when-ready", "first wait for a full-screen program to take the terminal"),
    flag("--follow-up", "pass it to the step's continue_with after its command succeeds"),
    argument("--timeout", "T", "how long to wait for it to be read (30s)", default="30s"),
    examples=[
        "agent --when-ready 'Run the tests first'",
        "plan.toml:fix --follow-up - < review.txt",
        "agent -- --text-that-looks-like-a-flag",
    ],
)
def send(client: Client, args: argparse.Namespace) -> int:
    """send a message to a running command or a job"""
    to = client.call(Find(args.ref, "job")).ref
    text = _standard_input() if args.text == "-" else args.text
    with output.Progress("sending"):
        message = client.call(Send(to, text, args.when_ready, args.follow_up, args.timeout))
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
        f"muxcore: the program was not seen to read the message, which {fate}. "
        f"Look at `muxcore capture {to}`."
    )
    return 1


def _standard_input() -> str:
    """The text of a file as editors save it: with any line ends, and perhaps a byte-order mark."""
    # So far past the limit that endless input is refused, and never cut.
    data = sys.stdin.buffer.read(3 * LARGEST_MESSAGE)
    text = data.decode("utf-8-sig", errors="surrogateescape")
    return text.replace("\r\n", "\n").removesuffix("\n")
