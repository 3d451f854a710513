"""Where a new pane goes: beside the caller, in a window of its session, or in another session."""

import contextlib
import os
import re
import time
from typing import NamedTuple

from muxcore import BackendError, SplitRequest
from muxcore.toolkit import side_to_split
from muxcore_tmux.client import Command, Declined, only_if, run
from muxcore_tmux.opening import BACKGROUND, IS_OURS, BadWindowName, Opener, Placed

_FACTS = "#{pid} #{pane_id} #{session_id} #{pane_width} #{pane_height} #{window_zoomed_flag} "


class Neighbour(NamedTuple):
    """The pane that the new one opens near."""

    server_pid: str
    pane: str
    session: str
    columns: str
    rows: str
    zoomed: str
    session_is_ours: str


def place(request: SplitRequest) -> Placed:
    socket, server_pid = _callers_server()
    name = "".join(filter(str.isprintable, request.title)) or BACKGROUND
    try:
        return _place(Opener(socket, request, name), server_pid)
    except BadWindowName:  # tmux 3.7 allows neither . nor :
        return _place(Opener(socket, request, re.sub("[.:]", "_", name)), server_pid)


def _place(opener: Opener, server_pid: str) -> Placed:
    request = opener.request
    session = _session_name(request.session or BACKGROUND)
    while neighbour := _neighbour(opener, server_pid, session):
        try:
            return _near(opener, neighbour)
        except Declined as error:
            has_changed = _neighbour(opener, server_pid, session) != neighbour
            if has_changed and time.monotonic() < request.deadline:
                continue  # another launch has just split it, or it has closed
            if request.place == "split":
                raise BackendError(f"{error}. Try --place window.") from error
            raise
    if request.place == "split" and not request.session:
        raise BackendError(
            "the caller is in no tmux pane, so there is none to split. "
            "Leave out --place, or name a session with --session."
        )
    return opener.window_in(session)


def _neighbour(opener: Opener, server_pid: str, session: str) -> Neighbour | None:
    request, caller = opener.request, os.environ.get("TMUX_PANE")
    if request.session:
        return _describe(opener.socket, f"={session}:") if request.place == "split" else None
    if request.place == "background" or not (opener.socket and caller):
        return None
    found = _describe(opener.socket, caller)
    return found if found and (found.server_pid, found.pane) == (server_pid, caller) else None


def _describe(socket: str | None, target: str) -> Neighbour | None:
    """For a target that has gone, tmux answers with blanks, or for another pane."""
    with contextlib.suppress(Declined):
        [reply] = run(socket, ["display-message", "-p", "-t", target, _FACTS + IS_OURS])
        if len(facts := reply[0].split()) == len(Neighbour._fields):
            return Neighbour(*facts)
    return None


def _near(opener: Opener, near: Neighbour) -> Placed:
    request, zoomed = opener.request, near.zoomed == "1"
    side = side_to_split(int(near.columns), int(near.rows), request.place)
    commands: list[Command]
    if side and (request.place == "split" or not zoomed):
        same_size = only_if(
            near.pane, "#{pane_width} #{pane_height}", f"{near.columns} {near.rows}"
        )
        flags = ["-h" if side == "right" else "-v", *(["-Z"] if zoomed else [])]
        commands = [same_size, ["split-window", *flags, "-t", near.pane]]
    else:
        commands = [opener.new_window(near.session)]
    if request.session or near.session_is_ours == "1":
        return opener.with_callers_environment(near.session, commands)
    return opener.with_servers_environment(commands)


def _session_name(name: str) -> str:
    if not name.isprintable() or re.search(r"[\\$]", name):
        raise BackendError(f"tmux cannot name a session {name!r}. Choose a name without \\ or $.")
    return re.sub("[.:]", "_", name)  # as tmux itself would


def _callers_server() -> tuple[str | None, str]:
    """The socket and pid in TMUX, unless that server has gone."""
    with contextlib.suppress(ValueError, OSError):
        socket, pid, _ = os.environ.get("TMUX", "").rsplit(",", 2)
        os.kill(int(pid), 0)
        if os.path.exists(socket):
            return os.path.abspath(socket), pid
    return None, ""
