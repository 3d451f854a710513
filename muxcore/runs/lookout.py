"""Keeps the journal up to date with what is live. There is no daemon, so whoever looks does this.

Observing an agent takes a call to its multiplexer. But an agent cannot change what it shows without
printing, so one whose log has stood still since it was last observed is passed over.
"""

import contextlib
import os
import time
from collections.abc import Iterable

from muxcore.agents.observing import observe
from muxcore.context import Context
from muxcore.errors import BadInput
from muxcore.journal import launches, runs
from muxcore.launches.observing import settle
from muxcore.model.launches import NO_AGENT, LaunchRecord

TICK = 0.04  # how soon a follower notices a change
_AFTERMATH = 1.0  # an agent's records may change this long after its screen has
_TRUSTED_FOR = 30.0  # in case the log itself has stopped
_ROUND = 3.0  # how soon a runner or driver that was killed, and so wrote nothing, is missed


def refresh(context: Context, records: Iterable[LaunchRecord]) -> None:
    for record in records:
        with contextlib.suppress(BadInput):  # it has been pruned meanwhile
            if record.is_live and not _observe_if_due(context, record):
                settle(context.journal, record.id)


class Lookout:
    """For a caller that looks again and again. With `run`, it looks at that run alone."""

    def __init__(self, context: Context, run: str | None = None) -> None:
        self._context, self._run = context, run
        self._revision: object = None
        self._live: list[LaunchRecord] = []
        self._noted: dict[str, float] = {}
        self._next_round = self._next_agents = context.deadline.regardless(0)

    def look(self) -> None:
        from muxcore.runs.status import notice_dead_driver

        context, journal = self._context, self._context.journal
        if self._revision != (revision := journal.revision()):
            self._revision, self._live = revision, launches.live(journal, self._run)
        if self._next_round.over:
            self._next_round, self._noted = context.deadline.regardless(_ROUND), {}
            for run in runs.unfinished_and_recent(journal, 0):
                notice_dead_driver(journal, run)
        if agents_too := self._next_agents.over:
            self._next_agents = context.deadline.regardless(3 * TICK)
        for record in self._live:
            with contextlib.suppress(BadInput):
                noted = _stat(context, record, "events").st_size
                if self._noted.get(record.id) != noted or record.state == "pending":
                    self._noted[record.id] = noted
                    settle(journal, record.id)
                if agents_too:
                    _observe_if_due(context, record)


def _observe_if_due(context: Context, record: LaunchRecord) -> bool:
    if record.state != "running" or record.agent == NO_AGENT:
        return False
    printed, observed = (_stat(context, record, name).st_mtime for name in ("log", "observed"))
    age = time.time() - observed
    stood_still = printed and printed + _AFTERMATH < observed and record.activity != "starting"
    if 0 <= age < (_TRUSTED_FOR if stood_still else 0 if record.agent else _AFTERMATH):
        return False
    with contextlib.suppress(OSError):
        (context.journal.root / "launches" / record.id / "observed").touch()
    observe(context, record.id)
    return True


def _stat(context: Context, record: LaunchRecord, name: str) -> os.stat_result:
    try:
        return os.stat(f"{context.journal.root}/launches/{record.id}/{name}")
    except OSError:
        return os.stat_result((0,) * 10)
