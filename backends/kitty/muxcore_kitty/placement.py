"""Opens a kitty window beside the caller's, or in a new tab."""

import contextlib
from typing import Any

from muxcore import SplitRequest
from muxcore.toolkit import side_to_split
from muxcore_kitty.remote import Declined, Kitty

_LOCATIONS = {"right": "vsplit", "down": "hsplit"}
_COLUMNS, _ROWS = 80, 20  # what a split must leave to every window, unless it was asked for


def label(title: str) -> str:
    printable = "".join(filter(str.isprintable, title)) or "muxcore"
    return "current " if printable == "current" else printable  # kitty takes that for a keyword


def open_beside(kitty: Kitty, request: SplitRequest, command: list[str], caller: str) -> bool:
    """False if that would leave too little room, or the caller's window has gone."""
    if not (before := _tab_of(kitty, caller)):
        return False
    own = next(window for window in before["windows"] if str(window["id"]) == caller)
    side = side_to_split(own["columns"], own["lines"], request.place)
    forced = request.place == "split"
    if not side or (before["layout"] == "stack" and not forced):
        return False
    # Only the splits layout takes a side. The others put the window where they see fit.
    where = _LOCATIONS[side] if before["layout"] == "splits" else "default"
    opened = _launch(kitty, request, command, type="window", location=where, match=_match(before))
    if forced or not _is_cramped(_tab_of(kitty, opened), before):
        return True
    with contextlib.suppress(Declined):
        kitty.ask("close-window", match=f"id:{opened}")
    return False


def open_tab(kitty: Kitty, request: SplitRequest, command: list[str], caller: str = "") -> None:
    """Opens in the caller's OS window, or else in the active OS window."""
    tab = _tab_of(kitty, caller) if caller else None
    _launch(kitty, request, command, type="tab", match=tab and _match(tab))


def _launch(kitty: Kitty, request: SplitRequest, command: list[str], **where: object) -> str:
    title = label(request.title)
    return str(kitty.ask("launch", args=command, window_title=title, keep_focus=True, **where))


def _tab_of(kitty: Kitty, window: str) -> dict[str, Any] | None:
    holding = (tab for tab in kitty.tabs() if any(str(w["id"]) == window for w in tab["windows"]))
    return next(holding, None)


def _match(tab: dict[str, Any]) -> str:
    return f"id:{tab['id']}"


def _is_cramped(after: dict[str, Any] | None, before: dict[str, Any]) -> bool:
    """Is a window now too small, not counting windows that were too small before?"""

    def small(tab: dict[str, Any]) -> set[int]:
        return {w["id"] for w in tab["windows"] if w["columns"] < _COLUMNS or w["lines"] < _ROWS}

    return after is None or bool(small(after) - small(before))
