"""The status of several hosts at once."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from concurrent import futures
from functools import partial

from muxcore import verbs
from muxcore.cli import output, tables
from muxcore.cli.invocation import Invocation
from muxcore.errors import MuxcoreError, Unreachable
from muxcore.hints import Reader, worded_for
from muxcore.model.documents import Index
from muxcore.threads import in_thread
from muxcore.transports.local import Transport

_STRAGGLERS = 5.0  # seconds for the other hosts to connect, once one has answered


def status(cli: Invocation, request: verbs.status.List) -> int:
    everything, errors = Index((), ()), []
    for found in _ask_each(cli.transports, request):
        if isinstance(found, MuxcoreError):
            errors.append(found)
            output.note(f"muxcore: {found}")
        elif cli.args.json:
            launches, runs = everything.launches + found.launches, everything.runs + found.runs
            everything = Index(launches, runs, everything.action or found.action)
        elif found.launches or found.runs:
            host = (found.launches or found.runs)[0].host
            with worded_for(Reader(host, cli.args.state_dir)):
                print(tables.index(found, request.all), end="\n\n", flush=True)
    cli.show(everything, None, **({"error": "\n".join(map(str, errors))} if errors else {}))
    return max((error.exit_status for error in errors), default=0)


def _ask_each(
    hosts: Sequence[Transport], request: verbs.status.List
) -> Iterator[Index | MuxcoreError]:
    """Each host's answer or error, as it comes, so that one that is down delays no other."""
    give_up, patience = threading.Event(), None
    waiting = {in_thread(partial(host.call, request, cancel=give_up)) for host in hosts}
    try:
        while waiting:
            done, waiting = futures.wait(waiting, patience, futures.FIRST_COMPLETED)
            if not done:
                give_up.set()
            for answer in done:
                if not isinstance(error := answer.exception(), Unreachable):
                    patience = _STRAGGLERS
                yield error if isinstance(error, MuxcoreError) else answer.result()
    finally:
        give_up.set()
