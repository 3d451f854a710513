"""Opens terminals in the macOS app. Written from its source: it has never run on the real app."""

import contextlib
import json
import logging
import os
import shlex
from typing import Any

from muxcore import BackendError, SplitRequest
from muxcore.toolkit import side_to_split, terminal_size
from muxcore_cmux.lines import Declined, conversation, label

log = logging.getLogger("muxcore.cmux")

_SHUT_OUT = (
    "cmux will not let this process connect ({reason}). By default it admits only processes that "
    "run inside it, which a detached run does not. Run muxcore in the foreground of a cmux "
    'terminal, or set automation.socketControlMode to "automation" in ~/.config/cmux/cmux.json. '
    "In its password mode, set CMUX_SOCKET_PASSWORD."
)


def is_around() -> bool:
    """The multiplexer can run inside the app, and is then the nearer of the two."""
    return bool(os.environ.get("CMUX_SURFACE_ID")) and not os.environ.get("CMUX_TUI_TERMINAL_ID")


def ask(method: str, **parameters: object) -> Any:
    log.debug("cmux %s", method)
    line = json.dumps({"id": 1, "method": method, "params": parameters})
    if capability := os.environ.get("CMUX_SOCKET_CAPABILITY"):  # the app gives its terminals one
        line = f"_cmux_capability_v1 {capability} {line}"
    with conversation(os.environ.get("CMUX_SOCKET_PATH", "")) as say:
        password = os.environ.get("CMUX_SOCKET_PASSWORD")
        greeting = say(f"auth {password}") if password else "OK"
        answer = greeting if "password" in greeting or "denied" in greeting else say(line)
    if not answer.startswith("{"):  # refusals come as plain text
        raise BackendError(_SHUT_OUT.format(reason=answer.removeprefix("ERROR: ")))
    reply = json.loads(answer)
    if reply["ok"]:
        return reply["result"]
    if reply["error"]["code"].startswith("auth"):
        raise BackendError(_SHUT_OUT.format(reason=reply["error"]["message"]))
    raise Declined(f"cmux declined {method}: {reply['error']['message']}")


def open_beside(request: SplitRequest, command: list[str]) -> str | None:
    """The new terminal's id; None if there is no room, or the caller's terminal has gone."""
    if request.session:
        return None
    columns, rows = terminal_size(os.getpid()) or (0, 0)
    if side := side_to_split(columns, rows, request.place):
        caller = {
            "surface_id": os.environ["CMUX_SURFACE_ID"],
            "workspace_id": os.environ.get("CMUX_WORKSPACE_ID"),
        }
        with contextlib.suppress(Declined):
            return _open("surface.split", command, direction=side, **caller)
    return None


def open_workspace(request: SplitRequest, command: list[str]) -> str:
    title = label(f"{request.session}: {request.title}" if request.session else request.title)
    return _open("workspace.create", command, title=title, eager_load_terminal=True)


def close(surface: str) -> None:
    """The app may keep a terminal on show after its command has ended."""
    with contextlib.suppress(BackendError):
        ask("surface.close", surface_id=surface)


def _open(method: str, command: list[str], **where: object) -> str:
    return str(ask(method, initial_command=shlex.join(command), focus=False, **where)["surface_id"])
