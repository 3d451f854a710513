"""`worker`."""

import argparse

from muxcore.cli import output, statuses
from muxcore.cli.parser import argument, verb
from muxcore.client import Client
from muxcore.model.durations import seconds


@verb(
    argument("--temporal", "ADDRESS", "the Temporal server, as HOST:PORT", required=True),
    argument("--queue", "Q", "take the jobs with this `queue` (default: those with none)"),
    argument("--slots", "N", "jobs at once (4)", type=int, default=4),
    argument("--name", "H", "what `--host` calls this machine (default: its hostname)"),
    argument("--grace", "T", "how long a drain may take (15m)", default="15m"),
    examples=[
        "--temporal temporal.example:7233",
        "--temporal localhost:7233 --queue gpu --slots 1",
    ],
    hosts="none",
)
def worker(client: Client, args: argparse.Namespace) -> int:
    """run a fleet's jobs on this machine"""
    import socket

    from muxcore.temporal.records import DEFAULT_QUEUE
    from muxcore.temporal.worker import Settings, serve

    name = socket.gethostname() if args.name is None else args.name
    queue = DEFAULT_QUEUE if args.queue is None else args.queue
    settings = Settings(args.temporal, name, queue, args.slots, seconds(args.grace, "grace"))
    with output.Progress("working; Ctrl-C drains", keep_lines=True) as progress:
        return 0 if serve(client, settings, progress) else statuses.INTERRUPTED
