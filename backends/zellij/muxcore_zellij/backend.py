"""Opens Zellij panes that run a relay. Everything after that goes to the relay, not to Zellij."""

import contextlib
import os
import termios
import time
from collections.abc import Iterator

import psutil
import tenacity

from muxcore import BackendError, Pane, SplitRequest, TimedOut
from muxcore.relay import RelayBackend, RelayStarter, outside_environment
from muxcore.toolkit import queued_lock, runtime_dir, server_environment
from muxcore_zellij import background, layouts
from muxcore_zellij.session import Session, Setback, can_leave_focus

_MIN_ROWS, _MIN_COLUMNS = 8, 60  # of each half of a split
_PATIENCE = 5.0  # seconds for a pane to appear, times the number of the attempt
_OPPOSITE = {"right": "left", "down": "up"}


class ZellijBackend(RelayBackend):
    def split(self, request: SplitRequest) -> Pane:
        no_focus = ["--no-focus"] if can_leave_focus() else []
        attempts = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Setback),
            stop=tenacity.stop_after_attempt(6)
            | tenacity.stop_before_delay(request.deadline - time.monotonic()),
            wait=tenacity.wait_random_exponential(0.02, max=1),
            reraise=True,
        )
        for attempt in attempts:
            # A new starter each time, so a pane that turns up late gets no shell and closes.
            with attempt, RelayStarter(request) as starter:
                with _one_at_a_time(request.deadline):
                    number = attempt.retry_state.attempt_number
                    name = _Opening(request, starter, number, no_focus).open()
                pane = starter.start_shell(name)
        return pane

    def is_viewed(self, pane: Pane) -> bool:
        return pane.id.rpartition(":")[0] != background.NAME


class _Opening:
    """One attempt to give a relay a place in a session."""

    def __init__(
        self, request: SplitRequest, starter: RelayStarter, attempt: int, no_focus: list[str]
    ) -> None:
        self._starter, self._attempt, self._no_focus = starter, attempt, no_focus
        self._title = "".join(filter(str.isprintable, request.title)) or "muxcore"
        self._session = _choose_session(request.deadline)

    def open(self) -> str:
        """Returns the pane's name. Zellij hides that a split failed, so a retry tries none."""
        inside = self._session.name != background.NAME
        if inside and self._attempt == 1 and (direction := _direction_with_room()):
            pane_id = self._open_beside(direction)
        elif self._no_focus:
            pane_id = self._open_tab()
        else:
            # 0.43 asks its clients for their size after each new tab, and deadlocks for good if
            # an answer meets the exit of the call that opened it. Floating panes ask nothing.
            if inside:
                self._session = _background_session(self._session.deadline)
            self._new_pane("--floating", "--x=0", "--y=0", "--width=100%", "--height=100%")
            pane_id = self._settle()
        return f"{self._session.name}:{pane_id}"

    def _new_pane(self, *placement: str) -> None:
        options = ["--close-on-exit", f"--name={self._title}", *placement, *self._no_focus]
        self._session.act("new-pane", *options, "--", *self._starter.command)

    def _open_beside(self, direction: str) -> str:
        self._new_pane(f"--direction={direction}")
        # With no room it still reports success, and the process is killed or runs unseen.
        slow = self._starter.wait(time.monotonic() + 0.25) is None
        if slow and self._starter.command[-1] not in self._session.layout():
            raise Setback(f"Zellij session {self._session.name} had no room for a pane.")
        pane_id = self._settle()
        with contextlib.suppress(BackendError):  # the pane is sound, wherever focus is
            # Hand focus back, unless the person has moved it since.
            if not self._no_focus and pane_id in self._session.focused_panes():
                self._session.act("move-focus", _OPPOSITE[direction])
        return pane_id

    def _open_tab(self) -> str:
        with layouts.on_disk(layouts.one_pane(self._starter.command, self._title)) as path:
            options = [f"--layout={path}", f"--name={self._title}", *self._no_focus]
            self._session.act("new-tab", *options)
        return self._settle()

    def _settle(self) -> str:
        """Wait for the relay, which knows its pane."""
        variables = self._starter.wait(time.monotonic() + _PATIENCE * self._attempt)
        if variables is None:
            raise Setback(f"Zellij session {self._session.name} opened no pane. Is it responding?")
        return f"terminal_{variables['ZELLIJ_PANE_ID']}"


def _choose_session(deadline: float) -> Session:
    name = os.environ.get("ZELLIJ_SESSION_NAME")
    if name and name != background.NAME:
        own = Session(name, server_environment(), deadline)
        if own.has_client():
            return own
    return _background_session(deadline)


def _background_session(deadline: float) -> Session:
    session = Session(background.NAME, outside_environment(), deadline)
    background.ensure(session)
    return session


def _direction_with_room() -> str | None:
    """Left to itself, Zellij would rearrange and stack the person's panes."""
    try:
        # An agent may run its tools with no terminal, so look further up.
        caller = psutil.Process()
        path = next(filter(None, (each.terminal() for each in [caller, *caller.parents()])))
        with open(os.open(path, os.O_RDONLY | os.O_NOCTTY), "rb") as terminal:
            rows, columns = termios.tcgetwinsize(terminal)
    except (StopIteration, OSError, psutil.Error):
        return "down"
    if columns >= 2 * _MIN_COLUMNS:
        return "right"
    return "down" if rows >= 2 * _MIN_ROWS else None


@contextlib.contextmanager
def _one_at_a_time(deadline: float) -> Iterator[None]:
    """Callers that overlap would start two servers, and hand focus back to each other's panes."""
    try:
        with queued_lock(runtime_dir() / "zellij.lock", deadline):
            yield
    except TimedOut as error:
        raise BackendError("Zellij was busy with other launches. Try a longer timeout.") from error
