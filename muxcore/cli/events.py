"""`events`."""

import argparse
import sys
from typing import Literal

from muxcore.cli import output, tables
from muxcore.cli.parser import argument, flag, ref, verb
from muxcore.client import Client
from muxcore.client.events import ReadEvents, run_hook
from muxcore.model import wire


def number(text: str) -> int | Literal["now"]:
    return "now" if text == "now" else int(text)


@verb(
    ref("?"),
    argument(
        "--after", "N", "only those after this number, or after `now`", type=number, default=0
    ),
    flag("--follow", "go on, and print each new one as it happens"),
    argument("--only", "TYPE,...", "such as job.parked, or a noun such as agent", default=""),
    argument("--exec", "COMMAND", "run this in sh for each, with its JSON on standard input"),
    flag("--json", "print each as one line of JSON"),
    examples=["plan.toml", "--follow --after now --only agent.blocked --exec ./tell-me"],
)
def events(client: Client, args: argparse.Namespace) -> int:
    """print every change of state, in order"""
    if not args.after and (gone := client.call(ReadEvents(after="now")).pruned_through):
        output.note(f"muxcore: some events up to number {gone} have been pruned")
    for event in client.events(args.ref, after=args.after, only=args.only, follow=args.follow):
        if args.json:
            output.print_json(event)
        elif not args.exec:
            print(tables.event_line(event))
        sys.stdout.flush()
        if args.exec and (fault := run_hook(["sh", "-c", args.exec], wire.to_plain(event))):
            output.note(f"muxcore: the --exec command {fault}, for event {event.seq}")
    return 0
