"""`attach`, `abort`, `close` and `prune`."""

import argparse
import shlex
from collections import Counter

from muxcore.cli import output
from muxcore.cli.advice import addressed
from muxcore.cli.looking import show
from muxcore.cli.parser import JSON, argument, flag, ref, verb
from muxcore.client import Client
from muxcore.client.acting import Abort, Attach, Close, Prune

_WHY_KEPT = {
    "pane_open": "with open panes. To close those too: `muxcore prune --close{age}`",
    "pane_in_use": "whose panes now run something else, such as {ref}. "
    "To prune that one and leave its pane: `muxcore prune {ref}`",
    "backend_failed": "whose multiplexer does not answer, such as {ref}. "
    "To prune that one all the same: `muxcore prune {ref}`",
    "unfinished": "with work left, such as {ref}. "
    "To give that one up: `muxcore abort {ref} && muxcore prune {ref}`",
}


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
    ref("*"),
    flag("--close", "close the panes of ended commands, so that those are pruned too"),
    argument("--older-than", "T", "keep those that ended more recently", default="0"),
    examples=["tests", "--close --older-than 7d"],
)
def prune(client: Client, args: argparse.Namespace) -> int:
    """delete the records and logs of what has ended"""
    result = client.call(Prune(args.older_than, tuple(args.ref) or None, args.close))
    if args.json:
        output.print_json(result)
        return 0
    print(f"forgot {len(result.pruned)} record(s)")
    age = "" if args.older_than == "0" else f" --older-than {shlex.quote(args.older_than)}"
    example = {kept.reason: kept.ref for kept in result.kept}
    for reason, count in Counter(kept.reason for kept in result.kept).items():
        print(addressed(f"kept {count} {_WHY_KEPT[reason].format(age=age, ref=example[reason])}"))
    return 0
