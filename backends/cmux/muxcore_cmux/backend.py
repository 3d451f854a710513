"""Opens cmux terminals that run a relay. Everything after that goes to the relay, not to cmux."""

import dataclasses
import time

from muxcore import Pane, SplitRequest
from muxcore.relay import RelayBackend, RelayStarter
from muxcore_cmux import app, tui

_PATIENCE = 3.0  # seconds for a split of the app to get a terminal


class CmuxBackend(RelayBackend):
    def split(self, request: SplitRequest) -> Pane:
        if app.is_around():
            return _in_app(request)
        with RelayStarter(request) as starter:
            server, terminal = tui.open_pane(request, starter.command)
            pane = starter.start_shell(terminal)
        return dataclasses.replace(pane, details={**pane.details, "cmux": server.socket})

    def close(self, pane: Pane) -> None:
        super().close(pane)
        if "cmux" not in pane.details:
            app.close(pane.id)

    def is_viewed(self, pane: Pane) -> bool:
        socket = pane.details.get("cmux")
        return tui.is_viewed(tui.Server(socket), pane.id) if socket else app.is_around()


def _in_app(request: SplitRequest) -> Pane:
    with RelayStarter(request) as starter:
        if surface := app.open_beside(request, starter.command):
            if starter.wait(time.monotonic() + _PATIENCE) is not None:
                return starter.start_shell(surface)
            app.close(surface)  # in a workspace that is out of sight, it may start only when shown
    with RelayStarter(request) as starter:
        return starter.start_shell(app.open_workspace(request, starter.command))
