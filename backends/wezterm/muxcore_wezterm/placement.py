"""Where a new pane goes: beside the caller, in a new tab, or on the background server."""

import contextlib
import os
import pwd

from muxcore import SplitRequest
from muxcore_wezterm import background
from muxcore_wezterm.client import Declined, Listed, Server
from muxcore_wezterm.turns import turn

# A pane is halved only while both halves stay usable. WezTerm's own refusal comes too late: by
# then it has started the program, which it leaves running out of sight.
_SPLIT_COLUMNS, _SPLIT_ROWS = 160, 16
_BACKGROUND_SIZE = ("initial_cols=200", "initial_rows=50")  # the client chooses it, not the server


def place(request: SplitRequest) -> tuple[Server, int]:
    caller = os.environ.get("WEZTERM_PANE", "")
    if caller.isdecimal() and (server := callers_server()):
        with contextlib.suppress(Declined):
            if (opened := _beside(server, int(caller), request)) is not None:
                return server, opened
    server = background.ensure(request.deadline)
    reply = server.ask("spawn", "--new-window", *_shell_in(request), settings=_BACKGROUND_SIZE)
    return server, int(reply)


def callers_server() -> Server | None:
    path = os.environ.get("WEZTERM_UNIX_SOCKET")
    return Server.listening_at(os.path.abspath(path)) if path else None


def _beside(server: Server, caller_id: int, request: SplitRequest) -> int | None:
    """None if the caller's pane has gone. WezTerm focuses each new pane, so focus is put back."""
    # In turns, or one launch would take another's new pane for the person's focus.
    with turn("placement", request.deadline):
        panes = server.panes()
        if (caller := panes.get(caller_id)) is None:
            return None
        active = next((p for p in panes.values() if p.tab == caller.tab and p.is_active), caller)
        focused = (panes[pane] for pane in server.focused_panes() if pane in panes)
        shown_tab = next((p.tab for p in focused if p.window == caller.window), caller.tab)
        shell = _shell_in(request)

        if not active.is_zoomed and (side := _side_with_room(caller)):
            opened = int(server.ask("split-pane", "--pane-id", caller.id, side, *shell))
            _try(server, "activate-pane", "--pane-id", active.id)  # this also shows its tab
            if shown_tab != caller.tab:
                _try(server, "activate-tab", "--tab-id", shown_tab)
            return opened

        # The default domain may be another machine, which has no runner.
        where = ("--window-id", caller.window, "--domain-name", "local")
        opened = int(server.ask("spawn", *where, *shell))
        _try(server, "activate-tab", "--tab-id", shown_tab)
    title = "".join(filter(str.isprintable, request.title))
    _try(server, "set-tab-title", "--pane-id", opened, "--", title)
    return opened


def _side_with_room(pane: Listed) -> str | None:
    if pane.columns >= _SPLIT_COLUMNS:
        return "--right"
    return "--bottom" if pane.rows >= _SPLIT_ROWS else None


def _try(server: Server, *words: str | int) -> None:
    with contextlib.suppress(Declined):  # what it names has closed meanwhile
        server.ask(*words)


def _shell_in(request: SplitRequest) -> list[str]:
    """The arguments that start a login shell. WezTerm ignores SHELL, and cannot set a variable."""
    shell = os.environ.get("SHELL") or pwd.getpwuid(os.getuid()).pw_shell or "/bin/sh"
    variables = {"SHELL": shell, "PWD": request.cwd, **request.env}
    program = ["/usr/bin/env", "--", *map("=".join, variables.items()), shell, "-l"]
    if request.cwd.isprintable():
        return ["--cwd", request.cwd, "--", *program]
    return ["--", "/bin/sh", "-c", 'cd "$0" && exec "$@"', request.cwd, *program]  # maybe not UTF-8
