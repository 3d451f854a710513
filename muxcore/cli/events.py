"""`events`."""

import argparse
import itertools
import queue
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Literal

from muxcore.cli import output, tables
from muxcore.cli.parser import Once, argument, flag, ref, verb
from muxcore.client import Client
from muxcore.client.events import ReadEvents, read_events, run_hook, standing_events
from muxcore.client.handles import words
from muxcore.errors import BadInput
from muxcore.model import wire
from muxcore.model.events import Event


def number(text: str) -> int | Literal["now"]:
    return "now" if text == "now" else int(text)


@verb(
    ref("?"),
    argument("--after", "N", "only those after this number, or after `now`", type=number),
    flag("--follow", "go on, and print each new one as it happens"),
    argument("--only", "TYPE,...", "such as job.parked, or a noun such as agent", action="append"),
    argument(
        "--exec",
        "COMMAND",
        "run this in sh for each, with its JSON on standard input; with --follow, not for the past",
        action=Once,
    ),
    flag("--json", "print each as one line of JSON"),
    examples=["plan.toml", "--follow --only agent.blocked --exec ./tell-me"],
)
def events(client: Client, args: argparse.Namespace) -> int:
    """print every change of state, in order"""
    if args.exec is not None and not args.exec.strip():
        raise BadInput("--exec needs a command, as in --exec ./tell-me.")
    found = _asked_for(client, args)
    for event in _read_ahead(found) if args.exec and args.follow else found:
        if args.json:
            output.print_json(event)
        elif not args.exec:
            print(tables.event_line(event))
        sys.stdout.flush()
        if args.exec and (fault := run_hook(["sh", "-c", args.exec], wire.to_plain(event))):
            output.note(f"muxcore: the --exec command {fault}, for event {event.seq}")
    return 0


def _asked_for(client: Client, args: argparse.Namespace) -> Iterable[Event]:
    def warn(text: str) -> None:
        output.note(f"muxcore: {text}")

    subject = None if args.ref is None else client.get(args.ref).ref
    only, standing = words(",".join(args.only or ())), []
    now = client.call(ReadEvents(after="now", only=only))
    after = now.last if args.after == "now" else args.after or 0
    if args.after is None and args.follow and args.exec:
        after, standing = now.last, standing_events(client, subject, only, now.last)
    if not after and now.pruned_through:
        warn(f"some events up to number {now.pruned_through} have been pruned")
    later = read_events(client, ReadEvents(subject, after, only), args.follow, None, warn)
    return itertools.chain(standing, later)


def _read_ahead(found: Iterable[Event]) -> Iterator[Event]:
    """A follower is also the observer, so it must go on looking while a hook runs."""
    waiting = queue.SimpleQueue[Event | Exception | None]()

    def read() -> None:
        try:
            for event in found:
                waiting.put(event)
        except Exception as error:
            waiting.put(error)
        waiting.put(None)

    threading.Thread(target=read, daemon=True).start()
    for each in iter(waiting.get, None):
        if isinstance(each, Exception):
            raise each
        yield each
