"""Opens WezTerm panes that run a relay. Everything after that goes to the relay, not to WezTerm.

WezTerm cannot record a pane, does not tell which modes a program has set, and answers before it
has written the keys that it was given. The relay has none of these gaps.
"""

import contextlib
import dataclasses
import os
import pwd
import time

from muxcore import BackendError, Pane, SplitRequest
from muxcore.relay import RelayBackend, RelayStarter
from muxcore_wezterm import background
from muxcore_wezterm.client import Server
from muxcore_wezterm.placement import callers_server, place

_CHECK_EVERY = 1.0  # seconds between looks at a pane whose relay has not called back


class WezTermBackend(RelayBackend):
    def split(self, request: SplitRequest) -> Pane:
        shell = os.environ.get("SHELL") or pwd.getpwuid(os.getuid()).pw_shell or "/bin/sh"
        with RelayStarter(request) as starter:
            server, opened = place(request, starter.command)
            while starter.wait(time.monotonic() + _CHECK_EVERY) is None:
                if time.monotonic() >= request.deadline or opened not in server.panes():
                    raise BackendError(
                        f"WezTerm pane {opened} did not start. If it is on another machine, use "
                        "--place window. Otherwise try again, or allow more time."
                    )
            pane = starter.start_shell(str(opened), program=[shell, "-l"])  # as WezTerm would
        return dataclasses.replace(pane, details={**pane.details, **_where(server)})

    def close(self, pane: Pane) -> None:
        super().close(pane)
        # With `exit_behavior = "Hold"`, WezTerm keeps a pane whose program has ended.
        with contextlib.suppress(BackendError):
            if _server(pane).is_running():
                _server(pane).ask("kill-pane", "--pane-id", pane.id)

    def is_viewed(self, pane: Pane) -> bool:
        return _server(pane).socket != background.socket_path()

    def attach(self, pane: Pane) -> None:
        """In the same WezTerm, move the focus there. Anywhere else, show it on this terminal."""
        if not (self.exists(pane) and self.go_to(pane)):
            super().attach(pane)

    def own_pane(self) -> Pane | None:
        server, pane_id = callers_server(), os.environ.get("WEZTERM_PANE")
        return Pane(pane_id, "", _where(server)) if server and pane_id else None

    def go_to(self, pane: Pane) -> bool:
        if is_same := self.is_viewed(pane) and callers_server() == _server(pane):
            _server(pane).ask("activate-pane", "--pane-id", pane.id)
        return is_same


def _where(server: Server) -> dict[str, str]:
    return {"wezterm": server.socket, "wezterm_identity": server.identity}


def _server(pane: Pane) -> Server:
    return Server(pane.details["wezterm"], pane.details["wezterm_identity"])
