"""What a transport is, and the one that performs requests in this process."""

import os
import threading
from pathlib import Path

from muxcore.context import Context
from muxcore.errors import NotFound, StorageError
from muxcore.hints import hint
from muxcore.journal import Journal, launches
from muxcore.launches.remains import sweep
from muxcore.plugins import Plugins
from muxcore.system import paths
from muxcore.system.deadline import Clock, Deadline
from muxcore.verbs.request import Progress, Request, Result


class Transport:
    """Carries requests to one place. Threads may share it.

    A request's result and errors are the same whichever transport carried it, and it takes effect
    at most once. A transport adds only `Unreachable`, and `Unsupported` for what it cannot carry.
    """

    host: str | None = None
    clock: Clock | None = None

    def call(
        self,
        request: Request[Result],
        *,
        progress: Progress | None = None,
        cancel: threading.Event | None = None,
    ) -> Result:
        deadline = Deadline(cancel=cancel, clock=self.clock)
        if deadline.cancelled and not request.only_reads:
            raise request.cancellation()
        return self.carry(request, deadline, progress)

    def carry(
        self, request: Request[Result], deadline: Deadline, progress: Progress | None
    ) -> Result:
        raise NotImplementedError


class LocalTransport(Transport):
    def __init__(
        self, state_dir: str | os.PathLike[str] | None = None, clock: Clock | None = None
    ) -> None:
        self.clock, self._plugins = clock, Plugins()
        self._journal = Journal(paths.state_dir(state_dir))

    def carry(
        self, request: Request[Result], deadline: Deadline, progress: Progress | None
    ) -> Result:
        journal = self._journal = self._journal.current()
        context = Context(journal, self._plugins, deadline, progress)
        while True:
            try:
                if request.uses_journal:
                    journal.open()
                    sweep(context)
                return request.perform(context)
            except (StorageError, FileNotFoundError) as error:
                _check_not_pruned(journal, error)
                way_out = request.only_reads or request.makes_room
                is_full = isinstance(error, StorageError)
                if not (is_full and way_out and journal.files.release_reserve()):
                    raise


def _check_not_pruned(journal: Journal, error: Exception) -> None:
    """A prune may take a launch's directory away under any request."""
    cause, folders = error.__cause__ or error, journal.root / "launches"
    if isinstance(cause, FileNotFoundError) and folders in Path(str(cause.filename)).parents:
        launch_id = Path(cause.filename).relative_to(folders).parts[0]
        if folders.exists() and not launches.find(journal, launch_id):
            raise NotFound(
                f"launch {launch_id} has been pruned. {hint('status')} lists the rest."
            ) from None
