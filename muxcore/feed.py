"""Follows one host: lists it once, and then asks only about what its events name."""

import contextlib
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from muxcore.client import Client
from muxcore.errors import MuxcoreError, NotFound
from muxcore.model.documents import LaunchStatus, RunStatus
from muxcore.verbs.events import ReadEvents
from muxcore.verbs.status import List, Status

_POLL = 10.0  # seconds that one request waits for an event
_OVERDUE = 5.0  # after that much longer, the host is shown as down
_RETRY = 5.0
_RELIST = 120.0  # pruning has no event
_GATHER = 0.1  # so that a burst of events is drawn once
_MANY = 30  # with more changes than this, one listing is quicker


class Snapshot(NamedTuple):
    host: str | None
    statuses: tuple[LaunchStatus | RunStatus, ...] = ()
    state: str = "connecting"  # or "up", or "down", when the statuses are the last ones known
    error: str = ""
    last: int = 0  # the number of the newest event that it reflects


class Cancel(threading.Event):
    """Set at a given time, or with another event. A client looks at it now and then."""

    def __init__(self, seconds: float, other: threading.Event) -> None:
        super().__init__()
        self._at, self._other = time.monotonic() + seconds, other

    def is_set(self) -> bool:
        return self._other.is_set() or time.monotonic() > self._at


class Feed:
    def __init__(
        self, client: Client, publish: Callable[[Snapshot], object], stop: threading.Event
    ) -> None:
        self._client, self._publish, self._stop = client, publish, stop
        self._known: dict[str, LaunchStatus | RunStatus] = {}
        self._last = 0

    def run(self) -> None:
        while not self._stop.is_set():
            try:
                self._follow()
            except Exception as error:  # or the rows would go stale with no sign of it
                self._show("down", explained(error))
                self._stop.wait(_RETRY)

    def _follow(self) -> None:
        # The number is taken before the listing, so that no change falls between the two.
        page = self._client.call(ReadEvents(after="now"), cancel=self._stop)
        self._last = page.last
        self._list()
        relist, recount = Cancel(_RELIST, self._stop), Cancel(_POLL, self._stop)
        while not relist.is_set():
            request = ReadEvents(after=page.last, wait=_POLL, pruned_through=page.pruned_through)
            # Left alone, a follower would try for ever to reach a host that has gone.
            page = self._client.call(request, cancel=Cancel(_POLL + _OVERDUE, self._stop))
            if page.pruned_through != request.pruned_through:
                return
            self._last = page.last
            changed = {ref for event in page.events for ref in (event.launch, event.run) if ref}
            if recount.is_set() or any(event.type == "agent.idle" for event in page.events):
                # A lost launch has no event when another takes its place.
                changed |= {ref for ref, each in self._known.items() if _may_be_restored(each)}
            if recount.is_set():  # no event tells of tokens that are spent, or of a look
                recount = Cancel(_POLL, self._stop)
                changed |= {ref for ref, each in self._known.items() if _may_change_quietly(each)}
            if changed or page.events:
                self._update(changed)
                self._stop.wait(_GATHER)

    def _list(self) -> None:
        index = self._client.call(List(all=True), cancel=self._stop)
        self._known = {each.id: each for each in index.launches}
        self._known |= {each.id: each for each in index.runs}
        self._show("up")

    def _update(self, changed: set[str]) -> None:
        changed |= {  # a job shows the activity of its launch
            run.id
            for run in self._known.values()
            if isinstance(run, RunStatus)
            and any(attempt.launch in changed for job in run.jobs for attempt in job.attempts)
        }
        if len(changed) > _MANY:
            self._list()
            return
        for ref in changed:
            self._known.pop(ref, None)
            with contextlib.suppress(NotFound):  # it has been pruned meanwhile
                self._known[ref] = self._client.call(Status(ref), cancel=self._stop).status
        if any(self._known[ref].id != ref for ref in changed & self._known.keys()):
            self._list()  # an agent has come back, and only a listing shows its earlier launch
        else:
            self._show("up")

    def _show(self, state: str, error: str = "") -> None:
        statuses = tuple(self._known.values())
        self._publish(Snapshot(self._client.host, statuses, state, error, self._last))


def _may_change_quietly(status: LaunchStatus | RunStatus) -> bool:
    return isinstance(status, LaunchStatus) and (status.activity == "working" or status.unseen)


def _may_be_restored(status: LaunchStatus | RunStatus) -> bool:
    return isinstance(status, LaunchStatus) and bool(status.action)


def explained(error: Exception) -> str:
    if isinstance(error, MuxcoreError | OSError):
        return str(error)
    return f"unexpected {type(error).__name__}: {error}. This is a fault in muxcore or a plugin."
