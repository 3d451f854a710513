"""Reading the history, a page at a time."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

from muxcore.client import refs
from muxcore.client.request import Request
from muxcore.context import Context
from muxcore.errors import BadInput, Refused
from muxcore.journal import events
from muxcore.model.durations import Duration, seconds
from muxcore.model.events import Event, event_types
from muxcore.model.launches import LaunchRecord
from muxcore.model.runs import RunRecord
from muxcore.system.hooks import run_hook

if TYPE_CHECKING:
    from muxcore.client.client import Client

__all__ = ["EventPage", "ReadEvents", "read_events", "run_hook"]


class EventPage(NamedTuple):
    events: tuple[Event, ...]
    last: int  # the next page comes after this number
    more: bool  # there is a next page already
    pruned_through: int


class ReadEvents(Request[EventPage]):
    """The events after a number. If there is none yet, it waits for one for as long as `wait`."""

    only_reads: ClassVar = True
    ref: str | None = None
    after: int | Literal["now"] = 0
    only: tuple[str, ...] = ()  # types, or nouns that stand for all their types
    wait: Duration = 0
    most: int = 1000
    pruned_through: int = 0  # what the reader already knows to have been pruned

    def perform(self, context: Context) -> EventPage:
        from muxcore.runs.lookout import Lookout

        journal, types = context.journal, event_types(self.only)
        about = _filter(refs.resolve(journal, self.ref)) if self.ref is not None else {}
        after = events.bounds(journal).newest if self.after == "now" else self.after
        limit = context.deadline.within(seconds(self.wait, "wait"))
        with Lookout(context) as lookout:
            lookout.look()
            while True:
                with journal.snapshot():
                    bounds = events.bounds(journal)
                    self._check(after, bounds)
                    found = events.after(journal, after, max(1, self.most), types, **about)
                more = len(found) >= self.most
                after = found[-1].seq if more else bounds.newest
                if found or not lookout.await_change(limit):
                    return EventPage(tuple(found), after, more, bounds.pruned_through)

    def _check(self, after: int, bounds: events.Bounds) -> None:
        if not 0 <= after <= bounds.newest:
            raise BadInput(
                f"there is no event {after}: the newest is {bounds.newest}. "
                "Check the number and the state directory."
            )
        # What a REF names is pruned whole or not at all, and 0 asks for whatever there is.
        if self.ref is None and 0 < after < bounds.pruned_through > self.pruned_through:
            raise Refused(
                f"some events after {after} have been pruned, up to {bounds.pruned_through}. "
                "Go on from that number, or read all that is left with --after 0."
            )


def read_events(
    client: Client, request: ReadEvents, follow: bool, cancel: threading.Event | None
) -> Iterator[Event]:
    if request.ref is not None:  # a name may come to mean another launch
        request.ref = client.get(request.ref).ref
    while not (cancel and cancel.is_set()):
        page = client.call(request, cancel=cancel)
        yield from page.events
        if not (follow or page.more):
            return
        request.after, request.pruned_through = page.last, page.pruned_through
        request.wait = "1h" if follow else 0


def _filter(found: refs.Named) -> dict[str, str]:
    if isinstance(found, LaunchRecord):
        return {"launch": found.id}
    return (
        {"run": found.id} if isinstance(found, RunRecord) else {"run": found.run, "job": found.name}
    )
