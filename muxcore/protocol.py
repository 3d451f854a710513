"""What a backend is. The core knows nothing else about any multiplexer.

Methods raise `PaneGone` or `BackendError`, may be called from several threads and processes at
once, and, except for `attach`, never block without a time limit.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from typing import Literal, Protocol, runtime_checkable

from muxcore.screen import Screen
from muxcore.values import Value

PROTOCOL_VERSION = 1

Place = Literal["split", "window", "background"]


class SplitRequest(Value):
    cwd: str
    env: Mapping[str, str]  # added to the shell's environment; never holds the user's secrets
    title: str
    deadline: float  # on the time.monotonic() clock
    place: Place | None = None  # by default, a split if both panes stay 80x20, else a window
    session: str | None = None  # the session to open it in, which is made if it is not there
    will_record: bool = False  # `record` follows at once, so one round trip can serve both


class Pane(Value):
    """A handle that is stored as JSON, so that another process can use it."""

    id: str  # what a person would call the pane
    server: str  # tells this server from a later one that reuses the id
    details: Mapping[str, str] = field(default_factory=dict, hash=False)  # the backend's own


class CurrentCommand(Value):
    name: str
    idle_shell: bool  # a shell at its prompt, with no unread input


@runtime_checkable
class Backend(Protocol):
    def split(self, request: SplitRequest) -> Pane:
        """Open a pane that runs the user's shell, without taking focus."""

    def send_keys(self, pane: Pane, text: str, *, paste: bool = False) -> None:
        """Deliver exactly `text`. With `paste`, bracket it if the program asked for that."""

    def exists(self, pane: Pane) -> bool: ...

    def close(self, pane: Pane) -> None:
        """Close the pane. It is no error if it is gone."""


@runtime_checkable
class ReportsCommand(Protocol):
    def current_command(self, pane: Pane) -> CurrentCommand | None:
        """What holds the pane's terminal, or None for "cannot tell".

        It is polled every few milliseconds while a shell starts, so it should run no program.
        """


@runtime_checkable
class Captures(Protocol):
    def capture(self, pane: Pane) -> str:
        """Scrollback and screen as plain text."""


@runtime_checkable
class ReadsScreen(Protocol):
    def screen(self, pane: Pane) -> Screen:
        """What the pane shows now, with its styles, cursor and title."""


@runtime_checkable
class ReadsScreens(Protocol):
    def screens(self, panes: Sequence[Pane]) -> Mapping[Pane, Screen]:
        """Those of up to 16 screens that one round trip gives. `screen` is asked for the rest."""


@runtime_checkable
class RecordsOutput(Protocol):
    def record(self, pane: Pane, log: str) -> None:
        """From before this returns, pass all that the pane prints to the recorder of `log`.

        That is the standard input of `toolkit.recorder_command(log)`, which must not depend on
        the caller's staying alive.
        """


@runtime_checkable
class Attaches(Protocol):
    def attach(self, pane: Pane) -> None:
        """Show the pane on the caller's terminal, until the person leaves it."""


@runtime_checkable
class EntersLines(Protocol):
    def enter_line(self, pane: Pane, line: str) -> None:
        """`line` as a paste, then Enter, in one round trip. The line is short, and no secret."""


@runtime_checkable
class ReportsViewers(Protocol):
    def is_viewed(self, pane: Pane) -> bool:
        """Is the pane on someone's screen? Without this, it is if the caller is inside."""


@runtime_checkable
class FindsPanes(Protocol):
    def pane_of(self, pid: int, env: Mapping[str, str]) -> Pane | None:
        """The pane whose first process this is. `env` is what that process started with.

        Only a backend whose panes stay open after their shell has ended needs this.
        """


@runtime_checkable
class VisitsPanes(Protocol):
    """Lets `attach` go to a launch that runs in a person's own pane, with `--place here`."""

    def own_pane(self) -> Pane | None:
        """The pane that the caller is in. The handle is given only to `go_to`."""

    def go_to(self, pane: Pane) -> bool:
        """Take the person there. False if that cannot be done from the caller's terminal."""


class BackendSpec(Value):
    """What a plugin registers. Building one should import and run nothing slow."""

    name: str
    protocol: int  # write the number, not PROTOCOL_VERSION: it says what the plugin was built for
    create: Callable[[], Backend]
    program: str | None = None  # must be on PATH; None if the backend needs no program
    version: Callable[[], str] = lambda: ""
    inside: Callable[[], bool] = lambda: False  # is the caller in one of this program's panes?
    # Prefixes of the name of the process that owns the panes. Among nested multiplexers, the one
    # whose process is the caller's nearest ancestor is the innermost.
    server_names: tuple[str, ...] = ()
    preference: int = 0  # with no multiplexer around the caller, the highest is the default
    places: tuple[Place, ...] = ()  # the values of `SplitRequest.place` that it honours
    # Why it can open no pane for this caller, with the next step; None if it can. The panes that
    # it has opened already stay within reach.
    unusable: Callable[[], str | None] = lambda: None
