"""How the verbs that look and wait are shown."""

from __future__ import annotations

import dataclasses
import itertools
import queue
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent import futures
from functools import partial
from typing import TYPE_CHECKING

from muxcore import verbs
from muxcore.cli import output, pages, statuses, tables
from muxcore.cli.invocation import JSON, Invocation, Once, argument, flag, rendering
from muxcore.errors import BadInput, MuxcoreError, TimedOut, Unreachable
from muxcore.model import wire
from muxcore.model.documents import Index
from muxcore.model.events import Event
from muxcore.system.commands import run_hook
from muxcore.threads import in_thread
from muxcore.transports.local import Transport

if TYPE_CHECKING:
    from muxcore.verbs.capture import Capture
    from muxcore.verbs.events import ReadEvents
    from muxcore.verbs.logs import ReadLog
    from muxcore.verbs.status import List
    from muxcore.verbs.wait import Wait


_STRAGGLERS = 5.0  # seconds for the other hosts to connect, once one has answered


@rendering(
    JSON, argument("ref", "REF", "show this alone: an id, a name, a plan or RUN:JOB", nargs="?")
)
def status(cli: Invocation, request: List) -> int:
    ref = cli.args.ref
    if ref is None and len(cli.transports) > 1:
        return _status_of_hosts(cli, request)
    if ref is None:
        index = cli.call(request)
        cli.show(index, tables.index(index))
        return 0
    if request.all:
        raise BadInput("--all lists everything, and a REF shows one thing. Leave one out.")
    if len(cli.transports) > 1:
        raise BadInput("a REF is on one host. Name that one alone, or leave the REF out.")
    report = cli.call(verbs.status.Status(ref))
    cli.show(report.status, tables.detail(report))
    return 0


@rendering(JSON)
def wait(cli: Invocation, request: Wait) -> int:
    if "until" in cli.args and not request.until:
        raise BadInput("--until needs an activity, as in --until idle,blocked.")
    may_go_on = any(name in cli.args for name in ("idle", "until", "output"))
    given = request.refs
    # A name may pass to another launch meanwhile.
    request.refs = [
        cli.call(verbs.refs.Find(ref, "job" if may_go_on else None)).ref for ref in given
    ]
    try:
        with output.Progress(f"waiting for {', '.join(given)}"):
            reports = cli.call(request)
        failure = verbs.wait.no_match_in(reports)
        code = next(filter(None, (statuses.of_report(each, may_go_on) for each in reports)), 0)
    except TimedOut as error:
        failure, code = str(error), error.exit_status
        reports = tuple(cli.call(verbs.status.Status(ref)) for ref in request.refs)
    if failure:
        output.note(f"muxcore: {failure}")
    cli.show(
        tables.index_of(reports) | ({"error": failure} if failure else {}), tables.reports(reports)
    )
    return code


@rendering(JSON)
def logs(cli: Invocation, request: ReadLog) -> int:
    pages.print_pages(verbs.logs.pages(cli, request), {} if cli.args.json else None, request.raw)
    return 0


@rendering()
def capture(cli: Invocation, request: Capture) -> int:
    print(cli.call(request).rstrip())
    return 0


@rendering(
    flag("--follow", "go on, and print each new one as it happens"),
    argument(
        "--exec",
        "COMMAND",
        "run this in sh for each, with its JSON on standard input; with --follow, not for the past",
        action=Once,
    ),
    flag("--json", "print each as one line of JSON"),
)
def events(cli: Invocation, request: ReadEvents) -> int:
    hook = cli.args.exec
    if hook is not None and not hook.strip():
        raise BadInput("--exec needs a command, as in --exec ./tell-me.")
    found = _events_asked_for(cli, request)
    for event in _read_ahead(found) if hook and cli.args.follow else found:
        cli.show(event, None if hook else tables.event_line(event))
        sys.stdout.flush()
        if hook and (fault := run_hook(["sh", "-c", hook], wire.to_plain(event))):
            output.note(f"muxcore: the --exec command {fault}, for event {event.seq}")
    return 0


def _events_asked_for(cli: Invocation, request: ReadEvents) -> Iterable[Event]:
    def warn(text: str) -> None:
        output.note(f"muxcore: {text}")

    subject = None if request.ref is None else cli.call(verbs.refs.Find(request.ref)).ref
    now = cli.call(dataclasses.replace(request, ref=None, after="now"))
    after, standing = now.last if request.after == "now" else request.after, []
    if "after" not in cli.args and cli.args.follow and cli.args.exec:
        after, standing = (
            now.last,
            verbs.events.standing_events(cli, subject, request.only, now.last),
        )
    if not after and now.pruned_through:
        warn(f"some events up to number {now.pruned_through} have been pruned")
    request = dataclasses.replace(request, ref=subject, after=after)
    return itertools.chain(
        standing, verbs.events.read_events(cli, request, cli.args.follow, None, warn)
    )


def _read_ahead(found: Iterable[Event]) -> Iterator[Event]:
    """A follower is also the observer, so it must go on looking while a hook runs."""
    waiting = queue.SimpleQueue[Event | None]()

    def read() -> None:
        for event in found:
            waiting.put(event)

    reader = in_thread(read)
    reader.add_done_callback(lambda _: waiting.put(None))
    yield from iter(waiting.get, None)
    reader.result()


def _status_of_hosts(cli: Invocation, request: List) -> int:
    everything, errors = Index((), ()), []
    for found in _ask_each(cli.transports, request):
        if isinstance(found, MuxcoreError):
            errors.append(found)
            output.note(f"muxcore: {found}")
        elif cli.args.json:
            launches, runs = everything.launches + found.launches, everything.runs + found.runs
            everything = Index(launches, runs, everything.action or found.action)
        elif found.launches or found.runs:
            print(tables.index(found), end="\n\n", flush=True)
    cli.show(everything, None, **({"error": "\n".join(map(str, errors))} if errors else {}))
    return max((error.exit_status for error in errors), default=0)


def _ask_each(hosts: Sequence[Transport], request: List) -> Iterator[Index | MuxcoreError]:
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
