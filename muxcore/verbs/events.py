import logging
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, replace
from typing import Annotated, Literal, NamedTuple

from muxcore.context import Context
from muxcore.errors import BadInput, NotFound, Refused
from muxcore.journal import events
from muxcore.model import advice
from muxcore.model.events import Event, event_types
from muxcore.model.options import Duration, Option, seconds
from muxcore.model.records import LaunchRecord, RunRecord
from muxcore.runs.lookout import Lookout
from muxcore.verbs import refs
from muxcore.verbs.request import Caller, OptionalRef, Request
from muxcore.verbs.status import List

_ENDINGS = ("exited", "failed", "lost", "aborted", "done", "parked")

log = logging.getLogger(__name__)


class EventPage(NamedTuple):
    events: tuple[Event, ...]
    last: int  # the next page comes after this number
    more: bool  # there is a next page already
    pruned_through: int
    missed_from: int | None = None  # events from here on were pruned before they could be read


class ReadEvents(Request[EventPage]):
    """Print every change of state, in order.

    One request gives a page. If there is no event yet, it waits for one for as long as `wait`.
    """

    verb = "events"
    task = "look and wait"
    examples = ("plan.toml", "--follow --only agent.blocked --exec ./tell-me")
    only_reads = True
    tool = """Read the numbered changes of state, such as launch.exited, agent.blocked and
    job.parked. Passing each result's `last` as `after` misses none and repeats none."""

    ref: OptionalRef = None
    _: KW_ONLY
    after: Annotated[
        int | Literal["now"], Option("only those after this number, or after `now`", "N")
    ] = 0
    only: Annotated[
        Sequence[str],
        Option("types such as job.parked, or nouns such as agent", "TYPE,...", commas=True),
    ] = ()
    wait: Duration = 0
    most: int = 1000
    pruned_through: int = 0  # what the reader already knows to have been pruned

    @property
    def follows(self) -> bool:
        return bool(self.wait)

    def perform(self, context: Context) -> EventPage:
        journal, types = context.journal, event_types(self.only)
        about = _filter(refs.resolve(journal, self.ref)) if self.ref is not None else {}
        after = events.bounds(journal).newest if self.after == "now" else self.after
        limit = context.deadline.within(seconds(self.wait, "wait"))
        with Lookout(context) as lookout:
            lookout.look()
            pruned_before = events.bounds(journal).pruned_through
            while True:
                with journal.snapshot():
                    bounds = events.bounds(journal)
                    self._check(after, bounds)
                    found = events.after(journal, after, max(1, self.most), types, **about)
                more = len(found) >= self.most
                pruned = bounds.pruned_through
                missed = after + 1 if self.ref is None and after < pruned else None
                after = found[-1].seq if more else bounds.newest
                # A prune is news too, as it may have taken unread events, or the REF itself.
                is_news = found or (missed and self.after != 0) or pruned != pruned_before
                if is_news or not lookout.await_change(limit):
                    return EventPage(
                        tuple(map(_for_this_reader, found)), after, more, pruned, missed
                    )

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


def _for_this_reader(event: Event) -> Event:
    if not event.action:  # most have none, and a page may hold a thousand
        return event
    return replace(event, action=advice.for_this_reader(event.ref, event.action))


def read_events(
    caller: Caller,
    request: ReadEvents,
    follow: bool,
    cancel: threading.Event | None,
    warn: Callable[[str], None] = log.warning,
) -> Iterator[Event]:
    """A follower, or a reader that has begun, goes on past a prune and warns of what it missed."""
    if request.ref is not None:  # a name may come to mean another launch
        request.ref = caller.call(refs.Find(request.ref)).ref
    if follow:
        request.pruned_through = sys.maxsize
    known = None if request.after == 0 else 0  # 0 asks for whatever there is, and so misses none
    while not (cancel and cancel.is_set()):
        try:
            page = caller.call(request, cancel=cancel)
        except BadInput:
            if request.ref is None or _exists(caller, request.ref):
                raise
            warn(f"{request.ref} has been pruned, with any of its events after {request.after}")
            return
        if page.missed_from and known is not None and page.pruned_through > known:
            warn(
                f"some or all of the events from {page.missed_from} to {page.pruned_through} were "
                "pruned before they were read. Going on with those that are left"
            )
        yield from page.events
        if not (follow or page.more):
            return
        request.after, request.pruned_through, known = page.last, sys.maxsize, page.pruned_through
        request.wait = "1h" if follow else 0


def standing_events(caller: Caller, ref: str | None, only: Sequence[str], now: int) -> list[Event]:
    """The past events that a call-back still needs: dialogs that are open, and its REF's ending."""
    blocked = {each.id for each in caller.call(List()).launches if each.activity == "blocked"}
    history = ReadEvents(ref, only=("agent",) if ref is None else ())
    past = read_events(caller, history, follow=False, cancel=None) if ref or blocked else ()
    # An event after `now` takes the place of an earlier one, and the follower will get it anyway.
    newest = {(event.ref, event.type.partition(".")[0]): event for event in past}
    found = [
        event
        for (subject, noun), event in newest.items()
        if (event.type == "agent.blocked" and subject in blocked)
        or (subject == ref and event.type.removeprefix(f"{noun}.") in _ENDINGS)
    ]
    wanted = [event for event in found if not only or event.type in event_types(only)]
    return sorted((event for event in wanted if event.seq <= now), key=lambda event: event.seq)


def _exists(caller: Caller, ref: str) -> bool:
    try:
        caller.call(refs.Find(ref))
    except NotFound:
        return False
    return True


def _filter(found: refs.Named) -> dict[str, str]:
    if isinstance(found, LaunchRecord):
        return {"launch": found.first_id}
    return (
        {"run": found.id} if isinstance(found, RunRecord) else {"run": found.run, "job": found.name}
    )
