"""The protocol, on `wezterm cli`."""

import contextlib
import os

from muxcore import BadInput, CurrentCommand, Pane, PaneGone, SplitRequest
from muxcore.toolkit import ProcessId, Screen, complete_hang_up, first_process_on, inspect_terminal
from muxcore_wezterm import background
from muxcore_wezterm.client import Declined, Listed, Server
from muxcore_wezterm.placement import callers_server, place

_ALL_SCROLLBACK = -1_000_000_000


class WezTermBackend:
    def split(self, request: SplitRequest) -> Pane:
        server, opened = place(request)
        details = {"socket": server.socket}
        listed = server.panes().get(opened)  # absent if its shell has exited, as callers will find
        if listed and listed.tty and (shell := first_process_on(listed.tty)):
            details["shell"] = str(shell)
        return Pane(str(opened), server.identity, details)

    def send_keys(self, pane: Pane, text: str, *, paste: bool = False) -> None:
        if (shell := _shell(pane)) and not shell.find():
            raise PaneGone("the pane's shell has exited")
        _ask(pane, "send-text", *([] if paste else ["--no-paste"]), text=text)

    def exists(self, pane: Pane) -> bool:
        try:
            _listed(pane)
        except PaneGone:
            return False
        return True

    def close(self, pane: Pane) -> None:
        with contextlib.suppress(PaneGone):
            _ask(pane, "kill-pane")
            if shell := _shell(pane):
                complete_hang_up(shell)  # WezTerm only signals it, and leaves its terminal open

    def current_command(self, pane: Pane) -> CurrentCommand | None:
        if shell := _shell(pane):
            return inspect_terminal(shell, lambda: _screen(pane).rstrip().rpartition("\n")[2])
        _listed(pane)  # "cannot tell" is no answer for a pane that has gone
        return None

    def capture(self, pane: Pane) -> str:
        lines = _ask(pane, "get-text", f"--start-line={_ALL_SCROLLBACK}").split("\n")
        return "\n".join(line.rstrip() for line in lines).rstrip() + "\n"

    def screen(self, pane: Pane) -> Screen:
        listed = _listed(pane)
        # With no end it reads past the last row, and makes up for that from the scrollback.
        text = _ask(pane, "get-text", "--escapes", f"--end-line={listed.rows - 1}")
        rows = text.replace("\r", "").split("\n")
        styled = "\n".join((rows + [""] * listed.rows)[: listed.rows])
        cursor = (listed.cursor_row, listed.cursor_column)
        return Screen(styled, cursor, listed.title, cursor_visible=listed.cursor_visible)

    def is_viewed(self, pane: Pane) -> bool:
        return pane.details["socket"] != background.socket_path()

    def attach(self, pane: Pane) -> None:
        if self.is_viewed(pane) and callers_server() == _server(pane):
            _ask(pane, "activate-pane")
            return
        if not (os.isatty(0) and os.isatty(1)):
            raise BadInput("attach needs a terminal. Use `muxcore capture` to read the pane.")
        from muxcore_wezterm.viewer import view

        with contextlib.suppress(PaneGone):
            view(lambda: (_screen(pane), _listed(pane)), lambda keys: self.send_keys(pane, keys))


def _ask(pane: Pane, verb: str, *options: str, text: str = "") -> str:
    """Act on the pane, only if its server is still the one that opened it."""
    if not _server(pane).is_running():
        raise _gone(pane)
    try:
        return _server(pane).ask(verb, "--pane-id", pane.id, *options, text=text)
    except Declined:
        _listed(pane)  # each verb has its own words for a pane that has gone
        raise


def _listed(pane: Pane) -> Listed:
    server = _server(pane)
    try:
        if server.is_running() and (listed := server.panes().get(int(pane.id))):
            return listed
    except Declined:
        if server.is_running():
            raise
    raise _gone(pane)


def _screen(pane: Pane) -> str:
    return _ask(pane, "get-text")


def _server(pane: Pane) -> Server:
    return Server(pane.details["socket"], pane.server)


def _shell(pane: Pane) -> ProcessId | None:
    """None if the pane's terminal is out of sight."""
    return ProcessId.parse(pane.details["shell"]) if "shell" in pane.details else None


def _gone(pane: Pane) -> PaneGone:
    return PaneGone(f"WezTerm pane {pane.id} is gone")
