"""`attach`, `abort`, `close` and `prune`."""

import argparse

from muxcore.cli import output
from muxcore.cli.looking import show
from muxcore.cli.parser import JSON, argument, flag, ref, verb
from muxcore.client import Client
from muxcore.client.acting import Abort, Attach, Close


@verb(ref(), examples=["agent"])
def attach(client: Client, args: argparse.Namespace) -> int:
    """show a pane on this terminal"""
    client.call(Attach(args.ref))
    return 0


@verb(
    JSON,
    ref("+"),
    flag("--tree", "also abort the launches that were made from inside them"),
    flag("--close", "close their panes too"),
    examples=["server", "plan.toml:fix", "lead --tree --close"],
)
def abort(client: Client, args: argparse.Namespace) -> int:
    """stop commands and their descendants"""
    show(client.call(Abort(tuple(args.ref), args.tree, args.close)), args.json)
    return 0


@verb(JSON, ref("+"), examples=["tests"])
def close(client: Client, args: argparse.Namespace) -> int:
    """close panes whose commands have ended"""
    reports = client.call(Close(tuple(args.ref)))
    if args.json:
        show(reports, as_json=True)
    return 0


@verb(
    JSON,
    argument("--older-than", "T", "keep those that ended more recently", default="0"),
    examples=["--older-than 7d"],
)
def prune(client: Client, args: argparse.Namespace) -> int:
    """forget ended records whose panes are gone"""
    forgotten = client.prune(args.older_than)
    if args.json:
        output.print_json({"pruned": forgotten})
    else:
        print(f"forgot {len(forgotten)} record(s)")
    return 0
