"""Opens kitty windows that run a relay. Everything after that goes to the relay, not to kitty.

kitty has no way to record a window's output, and its documented commands cannot paste exactly or
say whether text arrived. The relay does all three.
"""

import dataclasses
import os
import time

from muxcore import BackendError, Pane, SplitRequest
from muxcore.relay import RelayBackend, RelayStarter
from muxcore_kitty import background, placement
from muxcore_kitty.remote import Kitty, callers_kitty


class KittyBackend(RelayBackend):
    def split(self, request: SplitRequest) -> Pane:
        elsewhere = request.place == "background" or request.session
        kitty = None if elsewhere else callers_kitty()
        caller = os.environ.get("KITTY_WINDOW_ID", "")
        if request.place == "split" and not (kitty and caller):
            raise BackendError(
                "there is no kitty window here to split. Call muxcore from one, with no --session, "
                "or leave out --place."
            )
        if not kitty:
            with RelayStarter(request) as starter:
                return _start_shell(background.open_tab(request, starter), starter, request)
        if request.place == "split" or not (request.place or background.is_ours(kitty)):
            # A starter of its own, so that a window that is taken back never gets a shell.
            with RelayStarter(request) as starter:
                if placement.open_beside(kitty, request, starter.command, caller):
                    return _start_shell(kitty, starter, request)
        with RelayStarter(request) as starter:
            placement.open_tab(kitty, request, starter.command, caller)
            return _start_shell(kitty, starter, request)

    def is_viewed(self, pane: Pane) -> bool:
        return not background.is_ours(_kitty(pane))

    def attach(self, pane: Pane) -> None:
        """In the same kitty, move the focus there. Anywhere else, show it on this terminal."""
        if not (self.exists(pane) and self.go_to(pane)):
            super().attach(pane)

    def own_pane(self) -> Pane | None:
        window, address = (os.environ.get(f"KITTY_{name}") for name in ("WINDOW_ID", "LISTEN_ON"))
        return Pane(window, "", {"kitty": address}) if window and address else None

    def go_to(self, pane: Pane) -> bool:
        if is_same := os.environ.get("KITTY_LISTEN_ON") == _kitty(pane).address:
            _kitty(pane).ask("focus-window", match=f"id:{pane.id}")
        return is_same


def _start_shell(kitty: Kitty, starter: RelayStarter, request: SplitRequest) -> Pane:
    while (variables := starter.wait(time.monotonic() + 0.5)) is None:
        if time.monotonic() >= request.deadline or not kitty.is_listening():
            raise BackendError("kitty's new window did not start. Try again, or allow more time.")
    pane = starter.start_shell(variables["KITTY_WINDOW_ID"])
    return dataclasses.replace(pane, details={**pane.details, "kitty": kitty.address})


def _kitty(pane: Pane) -> Kitty:
    return Kitty(pane.details["kitty"])
