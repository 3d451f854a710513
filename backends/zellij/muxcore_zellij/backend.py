"""Opens Zellij panes that run a relay. Everything after that goes to the relay, not to Zellij."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Iterator

import tenacity

from muxcore import BackendError, Pane, SplitRequest, TimedOut
from muxcore.relay import RelayBackend, RelayStarter, outside_environment
from muxcore.toolkit import queued_lock, runtime_dir, server_environment, side_to_split
from muxcore_zellij import background, layouts
from muxcore_zellij.session import Session, Setback, can_leave_focus
from muxcore_zellij.sizes import size_of

_PATIENCE = 5.0  # seconds for a pane to appear, times the number of the attempt
_OPPOSITE = {"right": "left", "down": "up"}
_FRAMES = 2  # rows or columns between two panes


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
                    opening = _Opening(request, starter, number, no_focus)
                    name = opening.open()
                pane = starter.start_shell(name)
        unseen = {} if opening.is_viewed else {"background": "yes"}
        return dataclasses.replace(pane, details={**pane.details, **unseen})

    def is_viewed(self, pane: Pane) -> bool:
        return "background" not in pane.details and pane.id.rpartition(":")[0] != background.NAME


class _Opening:
    """One attempt to give a relay a place in a session."""

    def __init__(
        self, request: SplitRequest, starter: RelayStarter, attempt: int, no_focus: list[str]
    ) -> None:
        self._starter, self._attempt, self._no_focus = starter, attempt, no_focus
        self._title = "".join(filter(str.isprintable, request.title)) or "muxcore"
        self._request = request
        self._session, self.is_viewed = _choose_session(request)

    def open(self) -> str:
        """Returns the pane's name."""
        if direction := self._direction():
            pane_id = self._open_beside(direction)
        elif self._no_focus:
            pane_id = self._open_tab()
        else:
            pane_id = self._open_floating()
        return f"{self._session.name}:{pane_id}"

    def _direction(self) -> str | None:
        """Left to itself, Zellij would rearrange and stack the person's panes."""
        place = self._request.place
        if place == "split" and not self.is_viewed:
            raise BackendError(
                "there is no Zellij pane to split, since nobody is at that session. "
                "Leave out --place."
            )
        # Zellij hides that a split failed, so a retry splits only if it must.
        if place != "split" and (place or not self.is_viewed or self._attempt > 1):
            return None
        if self._no_focus and not self._request.session:
            neighbour = os.environ.get("ZELLIJ_PANE_ID", "")
        else:  # Zellij splits the pane that has focus
            neighbour = "".join(self._session.focused_panes()[:1]).removeprefix("terminal_")
        columns, rows = size_of(self._session, neighbour) or (0, 0)
        return side_to_split(columns, rows, place, _FRAMES)

    def _open_floating(self) -> str:
        """In place of a tab, and only in a session that muxcore holds.

        0.43 asks its clients for their size after each new tab, and deadlocks for good if an answer
        meets the exit of the call that opened it. Floating panes ask nothing.
        """
        if self.is_viewed and (self._request.place or self._request.session):
            raise BackendError(
                f"Zellij before 0.45 cannot safely open a tab in session {self._session.name}. "
                "Use --place split, or --place background with no --session, or upgrade Zellij."
            )
        if self.is_viewed:
            self._session = _background_session(background.NAME, self._session.deadline)
            self.is_viewed = False
        if background.has_visitor(self._session):
            return self._open_floating_behind()
        self._new_pane("--floating", *_floating_at(0))
        return self._settle()

    def _open_floating_behind(self) -> str:
        """A floating pane takes every client's focus, so a visitor's keys would go to its command.

        Focus moves between floating panes only by direction. So for a moment the new pane starts
        furthest to the right, and the visitor's pane is the nearest on its left.
        """
        were_shown, before = self._session.shows_floating_panes(), self._session.focused_panes()
        self._new_pane("--floating", *_floating_at(2 if were_shown else 0))
        pane_id = self._settle()
        moves = zip(before, self._session.focused_panes(), strict=False)
        left = next((old for old, new in moves if new == pane_id), None)
        if left and were_shown:
            self._move_floating(left, 1)
            self._session.act("move-focus", "left")
            self._move_floating(left, 0)
        elif left:
            self._session.act("toggle-floating-panes")
        self._move_floating(pane_id, 0)
        return pane_id

    def _move_floating(self, pane_id: str, column: int) -> None:
        where = _floating_at(column)
        self._session.act("change-floating-pane-coordinates", f"--pane-id={pane_id}", *where)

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


def _floating_at(column: int) -> list[str]:
    """The options for a floating pane at that column. At column 0 it fills the screen."""
    return [f"--x={column}", "--y=0", f"--width={90 if column else 100}%", "--height=100%"]


def _choose_session(request: SplitRequest) -> tuple[Session, bool]:
    """The session, and whether a person is at it."""
    own = None if request.place == "background" else os.environ.get("ZELLIJ_SESSION_NAME")
    name = request.session or own or background.NAME
    if not name.isprintable() or len(name) > 60 or "/" in name or name.startswith(("-", ".")):
        raise BackendError(f"Zellij cannot name a session {name!r}. Choose a plainer name.")
    if background.is_held(name):
        return _background_session(name, request.deadline), False
    session = Session(name, server_environment(), request.deadline)
    if session.has_client():
        return session, True
    return _background_session(request.session or background.NAME, request.deadline), False


def _background_session(name: str, deadline: float) -> Session:
    session = Session(name, outside_environment(), deadline)
    background.ensure(session)
    return session


@contextlib.contextmanager
def _one_at_a_time(deadline: float) -> Iterator[None]:
    """Callers that overlap would start two servers, and hand focus back to each other's panes."""
    try:
        with queued_lock(runtime_dir() / "zellij.lock", deadline):
            yield
    except TimedOut as error:
        raise BackendError("Zellij was busy with other launches. Try a longer timeout.") from error
