"""One verified launch: record it, open a pane, have it claimed, or revoke it."""

import contextlib
import json
import os
import threading
import time
from collections.abc import Callable
from typing import Self

from muxcore import plugins
from muxcore.errors import BackendError, LaunchFailed, MuxcoreError, NoOutcome, PaneGone, Refused
from muxcore.journal import Journal, launches, new_id
from muxcore.journal.launches import LaunchRecord
from muxcore.launches.folder import LaunchFolder
from muxcore.launches.observing import settle
from muxcore.launches.request import LaunchRequest, ready_delay_from_environment
from muxcore.launches.status import status_of
from muxcore.launches.typist import GaveUp, Typist
from muxcore.model.durations import spell
from muxcore.protocol import Pane, SplitRequest
from muxcore.system.deadline import Deadline
from muxcore.system.locks import try_lock
from muxcore.system.processes import kernel

Progress = Callable[[str], None]

_PANE_ENV = {"DISABLE_AUTO_UPDATE": "true"}  # or oh-my-zsh may stop to ask a question
_SCREEN_LINES = 15


def launch(
    journal: Journal, request: LaunchRequest, cancel: threading.Event, progress: Progress | None
) -> LaunchRecord:
    with Launcher(journal, request) as launcher:
        if request.name and (namesake := launches.newest_named(journal, request.name)):
            settle(journal, namesake.id)
        with journal.transaction():
            namesake = launches.newest_named(journal, request.name) if request.name else None
            if namesake and namesake.is_live:
                raise Refused(
                    f"the name {request.name!r} belongs to launch {namesake.id}, which is "
                    f"{namesake.state}. Wait for it, abort it, or choose another name."
                )
            launcher.record()
        return launcher.start(cancel, progress)


class Launcher:
    """Inside its `with` block, call `record` in a transaction, and then `start`.

    However the block ends, the launch is by then claimed or revoked.
    """

    def __init__(self, journal: Journal, request: LaunchRequest) -> None:
        request.check()
        self.id = new_id()
        self._journal, self._request = journal, request
        self._backend = plugins.load_guarded(request.backend)
        delay = request.ready_delay
        self._ready_delay = ready_delay_from_environment() if delay is None else delay
        self._folder = LaunchFolder(journal.root, self.id)
        self._typist: Typist | None = None
        self._lock: int | None = None

    def __enter__(self) -> Self:
        request = self._request
        try:
            self._line = self._folder.create(request.argv, request.cwd, request.env, request.close)
            self._lock = try_lock(self._folder / "launcher.lock")
        except BaseException:
            self._folder.drop_link()
            self._folder.remove()
            raise
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        try:
            with contextlib.suppress(MuxcoreError):  # if this fails, the next observer does it
                revoked = self._folder.revoke()
                if launches.find(self._journal, self.id) is None:
                    self._folder.remove()
                elif revoked and isinstance(error, Exception):
                    self._record_failure(f"its launcher failed before the shell ran it: {error!r}")
                elif revoked:
                    self._record_failure("it was cancelled before the shell ran it")
        finally:
            self._folder.drop_link()
            if self._lock is not None:
                os.close(self._lock)

    def record(self) -> None:
        request, now = self._request, time.time()
        self._deadline = time.monotonic() + request.timeout
        record = LaunchRecord(
            id=self.id,
            name=request.name,
            state="pending",
            backend=request.backend,
            command=request.shown_command(),
            cwd=request.cwd,
            boot=kernel.boot_id(),
            created_at=now,
            deadline=now + request.timeout,
            close_on_success=request.close,
        )
        launches.add(self._journal, record)

    def start(self, cancel: threading.Event, progress: Progress | None) -> LaunchRecord:
        """Returns once the command's exec has succeeded, and raises `LaunchFailed` if none will."""
        with Deadline(self._deadline).for_plugins():
            try:
                self._type_at(self._open_pane(), cancel, progress)
            except (GaveUp, BackendError) as cause:
                self._folder.revoke()
                if self._folder.claim() == "revoked":  # else a runner got there first
                    screen = self._screen()
                    record = self._record_failure(self._explain(cause, cancel, screen))
                    raise self._failure(record, screen) from None
            record = self._await_outcome()
            if record.state == "failed" or self._folder.claim() == "revoked":
                raise self._failure(record, self._screen())
        if record.started_at is None:
            raise NoOutcome(
                f"launch {self.id} was {record.state} as it started. "
                f"See `muxcore status {self.id}`."
            )
        return record

    def _open_pane(self) -> Pane:
        request = self._request
        title = request.title or request.name or f"muxcore {self.id}"
        env = dict(_PANE_ENV)
        if os.environ.get("MUXCORE_STATE_DIR"):  # so that muxcore in the pane sees this journal
            env["MUXCORE_STATE_DIR"] = str(self._journal.root)
        try:
            pane = self._backend.split(SplitRequest(request.cwd, env, title, self._deadline))
        except BackendError as error:
            raise BackendError(f"no pane could be opened: {error}") from error
        try:
            handle = json.dumps({"id": pane.id, "server": pane.server, "details": {**pane.details}})
        except (TypeError, AttributeError):
            raise BackendError(
                f"backend {request.backend} is broken: split returned {pane!r}, and not a Pane "
                "of strings. Upgrade or uninstall its plugin."
            ) from None
        launches.change(self._journal, self.id, pane=handle)
        return pane

    def _type_at(self, pane: Pane, cancel: threading.Event, progress: Progress | None) -> None:
        self._typist = Typist(
            self._backend,
            pane,
            self._folder,
            self._line,
            gate=self._request.gate,
            ready_delay=self._ready_delay,
            deadline=self._deadline,
            cancel=cancel,
            progress=progress,
        )
        try:
            self._typist.type_until_claimed()
        finally:
            launches.change(self._journal, self.id, sends=self._typist.sends)

    def _await_outcome(self) -> LaunchRecord:
        deadline = max(self._deadline, time.monotonic() + 1)  # a last-moment claim gets its chance
        while (record := settle(self._journal, self.id)).state == "pending":
            if time.monotonic() > deadline:
                raise NoOutcome(
                    f"launch {self.id} was claimed, but its runner has not said whether the "
                    f"command started. It may yet run: see `muxcore status {self.id}`."
                )
            time.sleep(0.002)
        return record

    def _explain(self, cause: Exception, cancel: threading.Event, screen: str) -> str:
        typist = self._typist
        if isinstance(cause, PaneGone):
            return f"{cause} before it ran the command. Check the shell's start-up files."
        if isinstance(cause, BackendError) or typist is None:
            return str(cause)
        if cancel.is_set():
            return "it was cancelled before the shell ran it"
        if typist.send_error:
            return str(typist.send_error)
        limit = spell(self._request.timeout)
        if typist.obstacle or not typist.sends:
            return (
                f"the shell was not ready within {limit}; waiting on: {typist.waiting_on(screen)}. "
                "Attend to the pane, or allow more with --timeout. If it shows an idle prompt, "
                "use --no-gate."
            )
        return (
            f"the line was typed {typist.sends} time(s) in {limit}, and the shell never ran it. "
            "Look at the pane, or allow more with --timeout."
        )

    def _record_failure(self, cause: str) -> LaunchRecord:
        settle(self._journal, self.id)
        self._journal.update("launches", {"error": cause}, id=self.id, state="failed")
        return settle(self._journal, self.id)

    def _screen(self) -> str:
        return self._typist.screen() if self._typist else ""

    def _failure(self, record: LaunchRecord, screen: str) -> LaunchFailed:
        if screen:
            with contextlib.suppress(MuxcoreError):
                self._folder.save_screen(screen)
        record = record._replace(error=record.error or "it was aborted before the shell ran it")
        lines = [line.rstrip() for line in screen.splitlines() if line.strip()]
        return LaunchFailed(status_of(self._journal, record), "\n".join(lines[-_SCREEN_LINES:]))
