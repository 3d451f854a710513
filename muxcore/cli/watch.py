"""`watch`."""

import argparse
import os

from muxcore.cli import output
from muxcore.cli.parser import clients, verb
from muxcore.client import Client
from muxcore.client.events import ReadEvents
from muxcore.errors import BadInput


@verb(examples=["", "--host build-1 --host build-2"], hosts="many")
def watch(client: Client, args: argparse.Namespace) -> int:
    """show a live dashboard, with whatever needs you on top"""
    # Textual draws on standard error.
    if not all(map(os.isatty, (0, 1, 2))) or os.environ.get("TERM") == "dumb":
        raise BadInput("watch needs a terminal. Use `muxcore status` or `muxcore events --follow`.")
    if not args.hosts:
        client.call(ReadEvents(after="now"))  # so that damaged state gets its usual error
    from muxcore.watch.app import Dashboard

    dashboard = Dashboard(clients(args))
    try:
        dashboard.run()
    finally:
        for line in dashboard.loose_ends():
            output.note(line)
    return dashboard.return_code or 0
