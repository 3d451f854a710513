"""Types the runner's line at a pane's shell, when that is safe, until the launch is claimed."""

import contextlib
import math
import threading
import time
from collections.abc import Callable

from muxcore.errors import BackendError, PaneGone, TimedOut
from muxcore.launches.folder import LaunchFolder
from muxcore.protocol import Backend, Captures, Pane, ReportsCommand, SubmitsLines
from muxcore.system.locks import file_lock

GATED_PAUSES = (0.1, 0.2, 0.4, 0.8, 2)
BLIND_PAUSES = (2, 4, 8, 15, 30)

_at_work: set["Typist"] = set()


class GaveUp(Exception):
    """The deadline passed, or the caller cancelled."""


class Typist:
    def __init__(
        self,
        backend: Backend,
        pane: Pane,
        folder: LaunchFolder,
        line: str,
        *,
        gate: bool,
        ready_delay: float,
        deadline: float,
        cancel: threading.Event,
        progress: Callable[[str], None] | None,
    ) -> None:
        self._backend, self._pane, self._folder, self._line = backend, pane, folder, line
        self._reporter = backend if gate and isinstance(backend, ReportsCommand) else None
        self._deadline, self._cancel, self._progress = deadline, cancel, progress
        self._began = time.monotonic()
        self._blind_from = self._began + ready_delay
        self._next_look = self._began + 1
        self._gated = self._reporter is not None
        self._last_report = ""
        self.sends = 0
        self.obstacle = ""  # what holds the terminal while the gate is shut
        self.send_error: BackendError | None = None

    def type_until_claimed(self) -> None:
        _at_work.add(self)
        try:
            if not self._send() and not self._watch(self._pauses()[0]):
                self._resend()
        finally:
            _at_work.discard(self)

    def screen(self) -> str:
        if isinstance(self._backend, Captures):
            with contextlib.suppress(BackendError):
                return self._backend.capture(self._pane)
        return ""

    def waiting_on(self, screen: str) -> str:
        last_line = screen.strip().rpartition("\n")[2].strip()
        return last_line[-200:] or self.obstacle or "the shell to start"

    def _resend(self) -> None:
        import tenacity  # slow to import, and most launches never come here

        def backoff(state: tenacity.RetryCallState) -> float:
            return tenacity.wait_chain(*map(tenacity.wait_fixed, self._pauses()[1:]))(state)

        def watch(seconds: float) -> None:
            self._watch(seconds)

        until_claimed = tenacity.retry_if_not_result(bool)
        tenacity.Retrying(retry=until_claimed, wait=backoff, sleep=watch)(self._send)

    def _pauses(self) -> tuple[float, ...]:
        return GATED_PAUSES if self._gated else BLIND_PAUSES

    def _send(self) -> bool:
        """Wait at the gate and type the line. True if the launch was claimed instead."""
        if self._watch(math.inf, until=self._gate_is_open):
            return True
        try:
            with file_lock(self._folder / "input.lock", self._deadline):
                if self._folder.is_claimed():
                    return True
                self.sends += 1
                self.send_error = None
                self._submit()
        except PaneGone:
            raise
        except BackendError as error:
            self.send_error = error  # like a swallowed line, it is sent again
        except TimedOut:
            raise GaveUp from None
        if self.sends > 1:
            self._report(f"typed the line again (send {self.sends})")
        return False

    def _submit(self) -> None:
        if isinstance(self._backend, SubmitsLines):
            self._backend.submit_line(self._pane, self._line)
        else:
            # Ctrl-U clears a half-typed line, and a paste is text even in vi's command mode.
            self._backend.send_keys(self._pane, "\x15")
            self._backend.send_keys(self._pane, self._line, paste=True)
            self._backend.send_keys(self._pane, "\r")

    def _gate_is_open(self) -> bool:
        current = self._reporter.current_command(self._pane) if self._reporter else None
        self._gated = current is not None
        if current is None:
            return time.monotonic() >= self._blind_from
        self.obstacle = "" if current.idle_shell else current.name or "the shell to start"
        return current.idle_shell

    def _watch(self, seconds: float, until: Callable[[], bool] = lambda: False) -> bool:
        """Let time pass. True as soon as the launch is claimed."""
        end = time.monotonic() + seconds
        while not self._folder.is_claimed():
            now = time.monotonic()
            if now >= self._deadline or self._cancel.is_set():
                raise GaveUp
            try:
                if now >= end or until():
                    return False
                if now >= self._next_look:
                    self._next_look = now + 1
                    self._look_at_pane()
                else:
                    time.sleep(self._poll_interval(now))
            except PaneGone:
                raise
            except BackendError:
                # A call that the deadline left under a second is no sign of a stuck server.
                if self._deadline - now < 1 and time.monotonic() >= self._deadline:
                    raise GaveUp from None
                raise
        return True

    def _look_at_pane(self) -> None:
        if not self._folder.path.exists():
            raise GaveUp
        if not self._gated and not self._backend.exists(self._pane):
            raise PaneGone("the pane was closed")
        if self._progress and self.obstacle:
            self._report(f"waiting on: {self.waiting_on(self.screen())}")

    def _poll_interval(self, now: float) -> float:
        """1 ms, and longer after the first ten seconds or when many launches share the process."""
        return min(0.05, max(0.001 * len(_at_work), (now - self._began) / 10_000))

    def _report(self, text: str) -> None:
        if self._progress and text != self._last_report:
            self._progress(text)
        self._last_report = text
