"""Opens panes in cmux-tui, the multiplexer for Linux and macOS, through its public protocol.

Each attached client keeps a focus of its own, so nothing here moves a person's. The server has a
focus too, which does move to each new pane, and is put back.
"""

import contextlib
import json
import logging
import os
import subprocess
from collections.abc import Iterator
from typing import Any, NamedTuple

from muxcore import BackendError, SplitRequest, TimedOut
from muxcore.relay import outside_environment
from muxcore.toolkit import queued_lock, runtime_dir, side_to_split, time_limit
from muxcore_cmux.lines import Absent, Declined, conversation, label

log = logging.getLogger("muxcore.cmux")

SESSION = "muxcore"
_FRAME = 3  # cells that borders and the tab bar take between two panes
_CURRENT = dict.fromkeys(("workspace", "screen", "pane", "tab"), "current")


class Server(NamedTuple):
    socket: str

    def read(self, operation: str, **parameters: object) -> Any:
        return self._ask(operation, parameters)

    def change(self, operation: str, **parameters: object) -> Any:
        return self._ask(operation, parameters, idempotency_key=os.urandom(16).hex())["value"]

    def _ask(self, operation: str, parameters: dict[str, object], **more: str) -> Any:
        log.debug("cmux %s", operation)
        envelope = {"protocol": "cmux.protocol/2", "type": "request", "id": "1", **more}
        parameters = {"machine": "current", "session": "current", **parameters}
        with conversation(self.socket) as say:
            line = json.dumps({**envelope, "operation": operation, "params": parameters})
            reply = json.loads(say(line))
        if not reply["ok"]:
            raise Declined(f"cmux declined {operation}: {reply['error']['message']}")
        return reply["result"]


def open_pane(request: SplitRequest, command: list[str]) -> tuple[Server, str]:
    """The server, and the id of the new terminal."""
    program = {"argv": command, "name": label(request.title)}
    if request.place != "background" and not request.session and (caller := _callers_pane()):
        server, pane, size = caller
        with _keeping_focus(server, request.deadline):
            if side := side_to_split(*size, request.place, divider=_FRAME):
                return server, _split(server, pane, side, program)
            return server, server.change("pane.run", pane=pane, **program)["terminal_id"]
    if request.place == "split":
        raise BackendError(
            "there is no cmux pane here to split. Call muxcore from one, with no --session, "
            "or leave out --place."
        )
    ensure = ("--json", "server", "ensure", "--session", request.session or SESSION)
    server = Server(json.loads(run(*ensure))["socket"])
    with _keeping_focus(server, request.deadline):
        if workspaces := server.read("workspace.list"):
            workspace = workspaces[0]["id"]
        else:
            workspace = server.change("workspace.create", initial_content="empty")["workspace_id"]
        opened = server.change("workspace.run", workspace=workspace, cols=200, rows=50, **program)
    return server, opened["terminal_id"]


def is_viewed(server: Server, terminal: str) -> bool:
    with contextlib.suppress(Absent):
        return any(terminal in each["attached_terminal_ids"] for each in server.read("client.list"))
    return False


def run(*arguments: str) -> str:
    try:
        done = subprocess.run(
            ["cmux", *arguments],
            cwd="/",
            env=outside_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=time_limit(),
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BackendError(f"cannot run cmux: {error}") from error
    if done.returncode or not done.stdout:
        raise BackendError(
            f"`cmux {' '.join(arguments)}` failed: {(done.stderr or done.stdout).strip()}. Outside "
            "a terminal of the macOS app, muxcore needs the multiplexer: pipx install cmux"
        )
    return done.stdout


def _callers_pane() -> tuple[Server, str, tuple[int, int]] | None:
    """The pane's server, id and size. None if the caller is outside, or its pane has gone."""
    if terminal := os.environ.get("CMUX_TUI_TERMINAL_ID"):
        server = Server(os.environ.get("CMUX_TUI_SOCKET", ""))
        with contextlib.suppress(Absent, Declined):
            facts = server.read("terminal.get", terminal=terminal)
            if tab := facts.get("tab_id"):
                pane = server.read("tab.get", tab=tab)["pane_id"]
                return server, pane, (facts["cols"], facts["rows"])
    return None


@contextlib.contextmanager
def _keeping_focus(server: Server, deadline: float) -> Iterator[None]:
    """A script that types at cmux's `current` pane would otherwise reach the new launch."""

    def front_tabs() -> set[str]:
        return {tab["id"] for tab in server.read("tab.list") if tab["focused"]}

    try:
        # Launches take turns, or one would give the focus back to another launch's new pane.
        with queued_lock(runtime_dir() / "cmux.lock", deadline):
            in_front, current = front_tabs(), []
            with contextlib.suppress(Declined):  # an empty session has none
                current.append(server.read("tab.get", **_CURRENT)["id"])
            yield
            for tab in [*(in_front - front_tabs()), *current]:
                with contextlib.suppress(Declined):  # it has closed meanwhile
                    server.change("tab.focus", tab=tab)
    except TimedOut as error:
        raise BackendError("cmux was busy with other launches. Try a longer timeout.") from error


def _split(server: Server, pane: str, side: str, program: dict[str, Any]) -> str:
    """A split always starts with the user's shell, so that is closed once the relay has a tab."""
    half = server.change("pane.split", pane=pane, direction=side)
    try:
        return str(server.change("pane.run", pane=half["pane_id"], **program)["terminal_id"])
    finally:
        with contextlib.suppress(Declined):  # it may have exited
            server.change("terminal.close", terminal=half["terminal_id"])
