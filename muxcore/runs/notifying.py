"""A plan's `notify`: calls a person back when a run needs them, and never holds the run up."""

import contextlib
import os
import threading
from collections.abc import Sequence
from typing import Self

from muxcore.context import Context
from muxcore.errors import MuxcoreError
from muxcore.journal import events, runs
from muxcore.model import wire
from muxcore.model.events import Event
from muxcore.runs.lookout import Lookout
from muxcore.system.deadline import Deadline
from muxcore.system.hooks import run_hook

_NOTIFIED = ("job.parked", "agent.blocked", "run.done", "run.parked", "run.aborted")
_POLL = 0.25
_TURN = 2.0  # seconds that a hook has to itself, before the next one starts or the driver leaves


class Notifier:
    """While it is entered, `argv` is run for each of the run's events that calls for a person."""

    def __init__(self, context: Context, run_id: str, argv: Sequence[str]) -> None:
        self._context = context._replace(deadline=Deadline())
        self._run, self._argv = runs.stored_run(context.journal, run_id), argv
        self._seen = events.bounds(context.journal).newest
        self._leaving = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="muxcore-notify", daemon=True)
        self._hooks: list[threading.Thread] = []

    def __enter__(self) -> Self:
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._leaving.set()
        self._watcher.join()
        if any(hook.is_alive() for hook in self._hooks):
            self._context.report("notify has not returned, and is left running")

    def _watch(self) -> None:
        journal, last = self._context.journal, False
        with Lookout(self._context, self._run.id) as lookout:
            while not last:
                last = self._leaving.wait(_POLL)
                with contextlib.suppress(MuxcoreError):  # the driver meets it too, and says so
                    if not last:
                        lookout.look()
                    self._notify(events.after(journal, self._seen, run=self._run.id))

    def _notify(self, news: list[Event]) -> None:
        patience = self._context.deadline.regardless(_TURN)
        for event in news:
            self._seen = event.seq
            if event.type in _NOTIFIED:
                hook = threading.Thread(target=self._call, args=[event], daemon=True)
                self._hooks = [*filter(threading.Thread.is_alive, self._hooks), hook]
                hook.start()
                hook.join(max(patience.left, 0.1))

    def _call(self, event: Event) -> None:
        log = self._context.journal.root / "drivers" / f"{self._run.id}.log"
        directory = os.path.dirname(self._run.plan) or None
        with contextlib.suppress(OSError), log.open("ab") as output:
            if fault := run_hook(self._argv, wire.to_plain(event), directory, output):
                self._context.report(f"notify {fault}, for {event.type}. Its output is in {log}")
