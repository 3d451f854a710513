"""Keeps the journal up to date with what is live. There is no daemon, so whoever looks does this.

Observing an agent takes a call to its multiplexer. But an agent cannot change what it shows without
printing, so an agent is skipped if its log has not grown since it was last observed.
"""

import contextlib
import time
from collections.abc import Iterable
from typing import Self

from muxcore import logs
from muxcore.agents.activity import observe
from muxcore.agents.screens import ReadAhead
from muxcore.context import Context
from muxcore.errors import NotFound
from muxcore.journal import launches, runs
from muxcore.launches.evidence import reconcile
from muxcore.launches.folder import READY_LIMIT, TIME_LIMIT, LaunchFolder
from muxcore.model.records import NO_AGENT, LaunchRecord
from muxcore.monitor import Endings
from muxcore.runs.status import notice_dead_driver
from muxcore.system import code
from muxcore.system.deadline import Deadline

_TICK = 0.05  # how soon a follower notices what another process has recorded
_LOG_TICK = 0.15  # how soon it notices that a command has printed
_DRIVER_ROUND = 3.0  # how soon it notices that a driver has been killed
_AFTERMATH = 1.0  # an agent's records may change this long after its screen has
_AFTERMATH_OF_WORK = 10.0  # a plugin may give a dialog some seconds to be drawn
_TRUSTED_FOR = 30.0  # a log that is still for longer may have lost its recorder
_MOST_WATCHED = 100  # each takes a descriptor or two, and macOS allows a process 256


def refresh(context: Context, records: Iterable[LaunchRecord]) -> list[LaunchRecord]:
    """Reconcile each live launch, and observe its agent if that is due. Returns the new records."""
    fresh, live = [], [record for record in records if record.is_live]
    due = (record for record in live if len(live) > 1 and record.agent and is_due(context, record))
    context = context._replace(read_ahead=ReadAhead(context, due).take)
    for record in live:
        with contextlib.suppress(NotFound):  # it has been pruned meanwhile
            enforce_ready_limit(context, record)
            if is_due(context, record):
                began = time.time()
                fresh.append(observe(context, record.id).launch)
                _mark_observed(context, record, began)  # last, as others then trust the record
            else:
                fresh.append(reconcile(context.journal, record.id, context.deadline.clock))
    return fresh


def enforce_ready_limit(context: Context, record: LaunchRecord) -> None:
    """`reconcile` enforces any other step's timeout, but cannot tell whether a service is ready."""
    folder = LaunchFolder(context.journal.root, record.id)
    if record.is_live and folder.time_left(READY_LIMIT, record.process) <= 0:
        # Slow to import, with the plan loader, and `status` seldom gets this far.
        from muxcore.runs.services import enforce_timeout

        enforce_timeout(context, record.id)


class Lookout:
    """Refreshes all live launches, or those of `run`, for as long as a caller follows events."""

    def __init__(self, context: Context, run: str | None = None) -> None:
        self._context, self._run = context, run
        self._revision: object = None
        self._live: list[LaunchRecord] = []
        self._endings = Endings(context)
        self._timeouts: dict[str, Deadline] = {}  # for each launch whose ending is watched
        self._still: dict[str, float] = {}  # the times of logs with nothing new to observe
        self._next_logs = self._next_drivers = self._next_refresh = context.deadline.regardless(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for launch_id in list(self._timeouts):
            self._unwatch(launch_id)

    def look(self) -> bool:
        """Whether the journal has changed since the last look."""
        after, has_changed = self._context.deadline.regardless, self._reread()
        due: list[LaunchRecord] = []
        if self._next_drivers.over:
            self._next_drivers = after(_DRIVER_ROUND)
            self._notice_dead_drivers()
        if self._next_refresh.over:
            self._next_refresh, self._still = after(_TRUSTED_FOR), {}
            due = self._live
        elif self._next_logs.over:
            self._next_logs = after(_LOG_TICK)
            due = list(filter(self._needs_a_look, self._live))
        if not due:  # asking the journal again would be a large part of an idle follower's work
            return has_changed
        refresh(self._context, due)
        return self._reread() or has_changed

    def await_change(self, limit: Deadline) -> bool:
        """False if the journal is as it was when time is up."""
        while not limit.over:
            code.hold()
            for launch_id in self._endings.pause(min(_TICK, limit.left)):
                self._unwatch(launch_id)
                with contextlib.suppress(NotFound):  # it has been pruned meanwhile
                    reconcile(self._context.journal, launch_id, limit.clock)
            if self.look():
                return True
        return False

    def _reread(self) -> bool:
        journal = self._context.journal
        if self._revision == (revision := journal.revision()):
            return False
        self._revision, self._live = revision, launches.live(journal, self._run)
        for launch_id in self._timeouts.keys() - {record.id for record in self._live}:
            self._unwatch(launch_id)
        for record in self._live:
            if record.state == "running" and record.id not in self._timeouts:
                self._watch(record)
        return True

    def _notice_dead_drivers(self) -> None:
        for run in runs.unfinished_and_recent(self._context.journal, 0):
            notice_dead_driver(self._context.journal, run)

    def _needs_a_look(self, record: LaunchRecord) -> bool:
        if record.id not in self._timeouts or record.stop_reason:
            return True
        if self._timeouts[record.id].over:
            self._unwatch(record.id)
            self._watch(record)  # a service that has become ready has no limit now
            return True
        printed = _changed_at(self._context, record, "log")
        if record.agent == NO_AGENT or self._still.get(record.id) == printed:
            return False
        if _has_stood_still(record, printed, _changed_at(self._context, record, "observed")):
            self._still[record.id] = printed
        return is_due(self._context, record)

    def _watch(self, record: LaunchRecord) -> None:
        if len(self._timeouts) < _MOST_WATCHED and self._endings.watch(record):
            folder = LaunchFolder(self._context.journal.root, record.id)
            left = min(folder.time_left(name, record.process) for name in (TIME_LIMIT, READY_LIMIT))
            self._timeouts[record.id] = self._context.deadline.regardless(left)

    def _unwatch(self, launch_id: str) -> None:
        self._endings.unwatch(launch_id)
        del self._timeouts[launch_id]


def is_due(context: Context, record: LaunchRecord) -> bool:
    """Should the launch be observed now? A command that is no agent may yet start an agent."""
    if record.state != "running" or record.agent == NO_AGENT:
        return False
    folder = LaunchFolder(context.journal.root, record.id)
    if record.agent and folder.time_left(TIME_LIMIT, record.process) <= 0:
        return True
    printed, observed = (_changed_at(context, record, name) for name in ("log", "observed"))
    age = time.time() - observed
    if not _has_stood_still(record, printed, observed):
        return bool(record.agent) or not 0 <= age < _AFTERMATH
    if 0 <= age < _TRUSTED_FOR:
        return False
    is_at_rest = age > 0 and record.activity in ("idle", "blocked", None)
    if is_at_rest and logs.still_grows(folder / "log"):
        _mark_observed(context, record, observed + age)
        return False
    return True


def _has_stood_still(record: LaunchRecord, printed: float, observed: float) -> bool:
    aftermath = _AFTERMATH_OF_WORK if record.activity == "working" else _AFTERMATH
    if record.activity == "working" and record.usage:  # one that prints only its answer, spends
        return False
    return 0 < printed < observed - aftermath and record.activity != "starting"


def _mark_observed(context: Context, record: LaunchRecord, moment: float) -> None:
    LaunchFolder(context.journal.root, record.id).stamp("observed", moment)


def _changed_at(context: Context, record: LaunchRecord, name: str) -> float:
    return LaunchFolder(context.journal.root, record.id).changed_at(name)
