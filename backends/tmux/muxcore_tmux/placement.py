"""Where a new pane goes: beside the caller, in a new window, or in the background session."""

import contextlib
import os
import time
from typing import NamedTuple

from muxcore import SplitRequest
from muxcore_tmux.client import Declined, literal, only_if, run

SESSION = "muxcore"
# A pane is halved only while both halves stay usable.
_SPLIT_COLUMNS, _SPLIT_ROWS = 160, 16
_REPLY = "#{pane_id} #{pane_pid} #{pid} #{socket_path}"


class Placed(NamedTuple):
    pane: str
    shell_pid: str
    server_pid: str
    socket: str


def place(request: SplitRequest) -> Placed:
    flags = ["-d", "-P", "-F", _REPLY, "-c", literal(request.cwd)]
    for name, value in request.env.items():
        flags += ["-e", f"{name}={value}"]
    window = ["-n", literal(request.title), *flags]
    socket, server_pid = _callers_server()
    reply = None
    if socket and (caller := os.environ.get("TMUX_PANE")):
        with contextlib.suppress(Declined):
            reply = _beside(socket, server_pid, caller, flags, window)
    return Placed(*(reply or _in_background(socket, window, request))[-1].split(" ", 3))


def _callers_server() -> tuple[str | None, str]:
    """The socket and pid in TMUX, unless that server has gone."""
    with contextlib.suppress(ValueError, OSError):
        socket, pid, _ = os.environ.get("TMUX", "").rsplit(",", 2)
        os.kill(int(pid), 0)
        if os.path.exists(socket):
            return socket, pid
    return None, ""


def _beside(
    socket: str, server_pid: str, caller: str, flags: list[str], window: list[str]
) -> list[str] | None:
    facts = "#{pid} #{pane_id} #{session_id} #{pane_width} #{pane_height} #{window_zoomed_flag}"
    match "".join(run(socket, ["display-message", "-p", "-t", caller, facts])).split():
        case [pid, pane, session, columns, rows, zoomed] if (pid, pane) == (server_pid, caller):
            if zoomed == "0" and (int(columns) >= _SPLIT_COLUMNS or int(rows) >= _SPLIT_ROWS):
                direction = "-h" if int(columns) >= _SPLIT_COLUMNS else "-v"
                same_size = only_if(caller, "#{pane_width} #{pane_height}", f"{columns} {rows}")
                with contextlib.suppress(Declined):  # other launches took the room
                    return run(socket, same_size, ["split-window", direction, "-t", caller, *flags])
            return run(socket, ["new-window", "-t", f"{session}:", *window])
    return None  # the caller's pane has gone; tmux then answers for another, or with blanks


def _in_background(socket: str | None, window: list[str], request: SplitRequest) -> list[str]:
    def join_or_create() -> list[str]:
        with contextlib.suppress(Declined):
            return run(socket, ["new-window", "-t", f"={SESSION}:", *window])
        create = ["new-session", "-s", SESSION, "-x", "200", "-y", "50", *window]
        # Here -e sets the session's environment, which every later pane would inherit.
        forget = [["set-environment", "-u", "-t", f"={SESSION}", name] for name in request.env]
        keep = ["set-option", "-t", f"={SESSION}:", "destroy-unattached", "off"]
        if reply := run(socket, create, keep, *forget, may_start=True):
            return reply
        raise Declined("tmux: the server did not start. Check its configuration file.")

    with contextlib.suppress(Declined):
        return join_or_create()
    # Another launch made the session first, or the server was exiting with its last pane.
    import tenacity

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(Declined),
        wait=tenacity.wait_exponential(multiplier=0.005),
        stop=tenacity.stop_before_delay(min(3, request.deadline - time.monotonic())),
        reraise=True,
    )(join_or_create)
