"""`serve`, which `--host` runs on the other machine, and asking several hosts at once."""

import argparse
import json
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from typing import TypeVar

from muxcore.cli.parser import argument, verb
from muxcore.client import Client, Request
from muxcore.errors import BadInput, MuxcoreError, Unreachable

T = TypeVar("T")

_STRAGGLERS = 5.0  # seconds for the other hosts to connect, once one has answered


@verb(
    argument("request", "REQUEST", "one request that needs the terminal, encoded", nargs="?"),
    examples=[""],
    hosts="none",
)
def serve(client: Client, args: argparse.Namespace) -> int:
    """answer requests from another machine (--host runs this for you)"""
    if args.request is None:
        from muxcore.client.serving import Server

        lasting = threading.Timer(1, _hold_code)  # most connections end sooner, and are spared it
        lasting.daemon = True
        lasting.start()
        Server().serve()
        return 0
    try:
        document = dict(json.loads(bytes.fromhex(args.request)))
    except (ValueError, TypeError):
        raise BadInput("that is no request. `serve` is for --host to run, not people.") from None
    Client(document.get("state_dir")).call(Request.from_json(document))
    return 0


def _hold_code() -> None:
    from muxcore.client.hosting import hold_code

    hold_code()


def ask_each(
    clients: Sequence[Client], ask: Callable[[Client, threading.Event], T]
) -> Iterator[T | MuxcoreError]:
    """Each host's answer or error, as it comes, so that one that is down delays no other."""
    give_up = threading.Event()
    timer = threading.Timer(_STRAGGLERS, give_up.set)
    timer.daemon = True

    def answer(client: Client) -> T | MuxcoreError:
        try:
            return ask(client, give_up)
        except MuxcoreError as error:
            return error

    with futures.ThreadPoolExecutor(len(clients)) as pool:
        try:
            for done in futures.as_completed([pool.submit(answer, each) for each in clients]):
                if timer.ident is None and not isinstance(done.result(), Unreachable):
                    timer.start()
                yield done.result()
        finally:
            give_up.set()
