"""Starting a command, and the handle to it."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from muxcore.api import waiting
from muxcore.errors import BackendError, BadInput
from muxcore.journal import Journal, open_journal
from muxcore.journal.launches import LaunchRecord, LaunchState
from muxcore.launches import observing, panes
from muxcore.launches.request import DEFAULT_TIMEOUT, LaunchRequest
from muxcore.launches.status import LaunchStatus, status_of
from muxcore.model.durations import Duration, deadline_after, seconds
from muxcore.protocol import Pane

if TYPE_CHECKING:
    from muxcore.messages.sending import Message

SEND_TIMEOUT = 30.0
StrPath = str | os.PathLike[str]


def launch(
    argv: Sequence[StrPath],
    *,
    backend: str | None = None,
    name: str | None = None,
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
    timeout: Duration = DEFAULT_TIMEOUT,
    ready_delay: Duration | None = None,
    gate: bool = True,
    close: bool = False,
    progress: Callable[[str], None] | None = None,
    cancel: threading.Event | None = None,
) -> Launch:
    """Start `argv` in a new pane, at its shell's prompt, and return once its exec has succeeded.

    Raises `LaunchFailed` if it did not start; it then never will. Setting `cancel` revokes a
    launch that is still pending.
    """
    from muxcore import plugins
    from muxcore.launches import launcher

    if isinstance(argv, str | bytes):
        raise BadInput(f"argv must be a list. To run a shell command: ['sh', '-c', {argv!r}]")
    try:
        words = [os.fsdecode(os.fsencode(word)) for word in argv]
        variables = {os.fsdecode(k): os.fsdecode(os.fsencode(v)) for k, v in (env or {}).items()}
        directory = _absolute("." if cwd is None else os.fsdecode(cwd))
    except (TypeError, ValueError, AttributeError) as error:
        raise BadInput(
            f"argv must be a list, env a mapping and cwd a path, all of strings: {error}"
        ) from None
    except FileNotFoundError:
        raise BadInput("the current directory no longer exists. Name one with --cwd.") from None
    request = LaunchRequest(
        words,
        plugins.choose_backend(backend),
        directory,
        variables,
        name=name,
        timeout=seconds(timeout, "timeout"),
        ready_delay=None if ready_delay is None else seconds(ready_delay, "ready delay"),
        gate=gate,
        close=close,
    )
    request.check()
    journal = open_journal()
    return Launch(
        journal, launcher.launch(journal, request, cancel or threading.Event(), progress).id
    )


def _absolute(directory: str) -> str:
    if not directory:  # most likely a variable that was not set
        raise BadInput("the directory's name is empty. Give one, or leave it out.")
    # Links are kept, as `cd` keeps them, except that `link/..` is not where the link lies.
    return (os.path.realpath if ".." in directory.split("/") else os.path.abspath)(directory)


class Launch:
    """A handle to a launch. It holds nothing open, and dropping it stops nothing."""

    def __init__(self, journal: Journal, launch_id: str) -> None:
        self._journal = journal
        self.id = self.ref = launch_id
        self._last: LaunchRecord | None = None

    def __repr__(self) -> str:
        return f"<Launch {self.id}>"

    def status(self) -> LaunchStatus:
        return status_of(self._journal, self._record())

    @property
    def state(self) -> LaunchState:
        return self._record().state

    def wait(
        self,
        timeout: Duration | None = None,
        *,
        idle: Duration | None = None,
        cancel: threading.Event | None = None,
    ) -> LaunchStatus:
        """Until it ends, or its screen has been still for `idle`. Raises `TimedOut`."""
        waiting.wait([self], timeout=timeout, idle=idle, cancel=cancel)
        return self.status()

    def capture(self) -> str:
        """Scrollback and screen, also after muxcore has closed the pane."""
        return panes.capture(self._journal, self._record())

    def send(
        self,
        text: str,
        *,
        when_ready: bool = False,
        follow_up: bool = False,
        timeout: Duration = SEND_TIMEOUT,
        cancel: threading.Event | None = None,
    ) -> Message:
        """Paste `text` into the command, then Enter. If this raises, nothing was typed."""
        from muxcore.messages import sending

        if follow_up:
            raise BadInput("a follow-up goes to a job, not a launch. Name one as RUN:JOB.")
        cancelled = (cancel or threading.Event()).is_set
        return sending.send(
            self._journal, self.id, text, when_ready, deadline_after(timeout), cancelled
        )

    def abort(self) -> LaunchStatus:
        """End the command and its descendants. One that has ended is left as it is."""
        return status_of(self._journal, observing.stop(self._journal, self.id))

    def close(self) -> None:
        """Save the screen and close the pane. Refused while the command lives."""
        panes.close(self._journal, self._record())

    def attach(self) -> None:
        panes.attach(self._record())

    def pane_handle(self) -> Pane:
        """The backend's own handle to the pane."""
        return panes.locate(self._record())[1]

    def _record(self) -> LaunchRecord:
        try:
            self._last = observing.settle(self._journal, self.id)
        except BadInput:  # pruned; an ending that this handle has seen is still true
            if self._last is None or self._last.is_live:
                raise
        return self._last

    def _look(self) -> waiting.Sighting:
        record = self._record()
        if record.succeeded and record.close_on_success and not record.pane_closed:
            with contextlib.suppress(BackendError):  # its runner is seeing to it too
                panes.close(self._journal, record)
        return waiting.Sighting(self._journal, record.ended_at, record)
