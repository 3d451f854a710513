"""The size of a Zellij pane. Zellij 0.43 does not tell, so it is read from the pane's terminal."""

import contextlib
import os

import psutil

from muxcore.toolkit import terminal_size
from muxcore_zellij.session import Session

_SOCKET_PLACES = ("ZELLIJ_SOCKET_DIR", "XDG_RUNTIME_DIR")  # these tell namesakes apart


def size_of(session: Session, pane_id: str) -> os.terminal_size | None:
    wanted = {name: session.env.get(name) for name in _SOCKET_PLACES}
    wanted |= {"ZELLIJ_SESSION_NAME": session.name, "ZELLIJ_PANE_ID": pane_id}
    for server in psutil.process_iter(["name"]):
        with contextlib.suppress(psutil.Error, OSError):
            for first in server.children() if server.info["name"].startswith("zellij") else ():
                env = first.environ()
                if all(env.get(name) == value for name, value in wanted.items()):
                    return terminal_size(first.pid)
    return None
