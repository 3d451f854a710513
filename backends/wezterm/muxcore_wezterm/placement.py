"""Where a new pane goes: beside the caller, in a new tab, or on the background server.

What muxcore calls a session is a workspace here.
"""

import contextlib
import os

from muxcore import BackendError, SplitRequest
from muxcore.toolkit import side_to_split
from muxcore_wezterm import background
from muxcore_wezterm.client import Declined, Listed, Server, turn

_BACKGROUND_SIZE = ("initial_cols=200", "initial_rows=50")  # the client chooses it, not the server
_SMALLEST_TO_SPLIT = 5  # rows or columns


def place(request: SplitRequest, command: list[str]) -> tuple[Server, int]:
    """Open a pane that runs `command`."""
    program = _titled(command, request)
    own = None if request.place == "background" else callers_server()
    if request.session:
        server = own or background.ensure(request.deadline)
        opened = _near(server, request, program)
        return server, _new_window(server, request, program) if opened is None else opened
    if own:
        with contextlib.suppress(Declined):
            if (opened := _near(own, request, program)) is not None:
                return own, opened
    if request.place == "split":
        raise BackendError(
            "the caller is in no WezTerm pane, so there is none to split. "
            "Leave out --place, or name a workspace with --session."
        )
    server = background.ensure(request.deadline)
    return server, _new_window(server, request, program)


def callers_server() -> Server | None:
    path = os.environ.get("WEZTERM_UNIX_SOCKET")
    return Server.listening_at(os.path.abspath(path)) if path else None


def _new_window(server: Server, request: SplitRequest, program: list[str]) -> int:
    where = ["--new-window", "--domain-name", "local"]
    where += [f"--workspace={request.session}"] if request.session else []
    opened = int(server.ask("spawn", *where, *program, settings=_BACKGROUND_SIZE))
    _try(server, "set-tab-title", "--pane-id", opened, "--", _title(request))
    return opened


def _neighbour(panes: dict[int, Listed], request: SplitRequest) -> Listed | None:
    if request.session:
        there = [p for p in panes.values() if p.workspace == request.session and p.is_active]
        return min(there, default=None)
    caller = os.environ.get("WEZTERM_PANE", "")
    return panes.get(int(caller)) if caller.isdecimal() else None


def _near(server: Server, request: SplitRequest, program: list[str]) -> int | None:
    """None if there is no pane to open near. WezTerm focuses each new one, so focus is put back."""
    # Launches take turns, or one would give the focus back to another launch's new pane.
    with turn("placement", request.deadline):
        panes = server.panes()
        if (caller := _neighbour(panes, request)) is None:
            return None
        active = next((p for p in panes.values() if p.tab == caller.tab and p.is_active), caller)
        focused = (panes[pane] for pane in server.focused_panes() if pane in panes)
        shown_tab = next((p.tab for p in focused if p.window == caller.window), caller.tab)

        if side := _side(caller, active.is_zoomed, request):
            opened = int(server.ask("split-pane", "--pane-id", caller.id, side, *program))
            _try(server, "activate-pane", "--pane-id", active.id)  # this also shows its tab
            if shown_tab != caller.tab:
                _try(server, "activate-tab", "--tab-id", shown_tab)
            return opened

        # The default domain may be another machine, where the relay cannot run.
        where = ("--window-id", caller.window, "--domain-name", "local")
        opened = int(server.ask("spawn", *where, *program))
        _try(server, "activate-tab", "--tab-id", shown_tab)
    _try(server, "set-tab-title", "--pane-id", opened, "--", _title(request))
    return opened


def _side(pane: Listed, is_zoomed: bool, request: SplitRequest) -> str | None:
    side = side_to_split(pane.columns, pane.rows, request.place)
    if request.place != "split":
        side = None if is_zoomed or request.session else side
    elif is_zoomed or (pane.columns if side == "right" else pane.rows) < _SMALLEST_TO_SPLIT:
        # WezTerm's own refusal comes too late: it leaves the program running out of sight.
        raise BackendError(f"pane {pane.id} is zoomed, or too small to split. Try --place window.")
    return side and {"right": "--right", "down": "--bottom"}[side]


def _try(server: Server, *words: str | int) -> None:
    with contextlib.suppress(Declined):  # what it names has closed meanwhile
        server.ask(*words)


def _title(request: SplitRequest) -> str:
    return "".join(filter(str.isprintable, request.title))


def _titled(command: list[str], request: SplitRequest) -> list[str]:
    """The arguments that run `command` in a pane with a title, for which WezTerm has no option."""
    script = r'printf "\033]2;%s\007" "$1" && shift && exec "$@"'
    return ["--cwd", "/", "--", "/bin/sh", "-c", script, "sh", _title(request), *command]
