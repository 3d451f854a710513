"""Panes with no relay, which version 0.1 of this plugin opened. Journals still hold their handles.

Such a handle has the server's socket and, for a local pane, its shell. All goes by `wezterm cli`.
"""

import contextlib
from typing import NamedTuple

from muxcore import BackendError, CurrentCommand, Pane, PaneGone
from muxcore.toolkit import ProcessId, Screen, complete_hang_up, inspect_terminal
from muxcore_wezterm.client import Declined, Listed, Server

_ALL_SCROLLBACK = -1_000_000_000


class BarePanes(NamedTuple):
    server: Server

    def send_keys(self, pane: Pane, text: str, *, paste: bool = False) -> None:
        if (shell := _shell(pane)) and not shell.find():
            raise PaneGone("the pane's shell has exited")
        self._ask(pane, "send-text", *([] if paste else ["--no-paste"]), text=text)

    def enter_line(self, pane: Pane, line: str) -> None:
        self.send_keys(pane, line, paste=True)
        self.send_keys(pane, "\r")

    def exists(self, pane: Pane) -> bool:
        try:
            self._listed(pane)
        except PaneGone:
            return False
        return True

    def close(self, pane: Pane) -> None:
        with contextlib.suppress(PaneGone):
            self._ask(pane, "kill-pane")
            if shell := _shell(pane):
                complete_hang_up(shell)  # WezTerm only signals it, and leaves its terminal open

    def current_command(self, pane: Pane) -> CurrentCommand | None:
        def last_line() -> str:
            return self._ask(pane, "get-text").rstrip().rpartition("\n")[2]

        if shell := _shell(pane):
            return inspect_terminal(shell, last_line)
        self._listed(pane)  # "cannot tell" is no answer for a pane that has gone
        return None

    def capture(self, pane: Pane) -> str:
        lines = self._ask(pane, "get-text", f"--start-line={_ALL_SCROLLBACK}").split("\n")
        return "\n".join(line.rstrip() for line in lines).rstrip() + "\n"

    def screen(self, pane: Pane) -> Screen:
        """WezTerm does not tell which form of the arrow keys the program wants."""
        listed = self._listed(pane)
        # With no end it reads past the last row, and makes up for that from the scrollback.
        text = self._ask(pane, "get-text", "--escapes", f"--end-line={listed.rows - 1}")
        rows = text.replace("\r", "").split("\n")
        styled = "\n".join((rows + [""] * listed.rows)[: listed.rows])
        cursor = (listed.cursor_row, listed.cursor_column)
        return Screen(styled, cursor, listed.title, cursor_visible=listed.cursor_visible)

    def record(self, pane: Pane, log: str) -> None:
        raise BackendError(f"pane {pane.id} was opened by a plugin that kept no logs.")

    def attach(self, pane: Pane) -> None:
        self._listed(pane)
        raise BackendError(
            f"pane {pane.id} was opened by an older muxcore, so only WezTerm can show it. "
            "Use `muxcore capture` to read it, and `muxcore send` or `muxcore keys` to type."
        )

    def _ask(self, pane: Pane, verb: str, *options: str, text: str = "") -> str:
        """Act on the pane, only if its server is still the one that opened it."""
        if not self.server.is_running():
            raise _gone(pane)
        try:
            return self.server.ask(verb, "--pane-id", pane.id, *options, text=text)
        except Declined:
            self._listed(pane)  # each verb has its own words for a pane that has gone
            raise

    def _listed(self, pane: Pane) -> Listed:
        try:
            if self.server.is_running() and (listed := self.server.panes().get(int(pane.id))):
                return listed
        except Declined:
            if self.server.is_running():
                raise
        raise _gone(pane)


def _shell(pane: Pane) -> ProcessId | None:
    """None if the pane's terminal is out of sight."""
    return ProcessId.parse(pane.details["shell"]) if "shell" in pane.details else None


def _gone(pane: Pane) -> PaneGone:
    return PaneGone(f"WezTerm pane {pane.id} is gone")
