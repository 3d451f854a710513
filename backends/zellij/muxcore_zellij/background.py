"""Sessions that muxcore keeps open in the background: a default one, and any in a request."""

import contextlib
import time
from pathlib import Path

from muxcore import BackendError, Pane, PaneGone, SplitRequest
from muxcore.relay import RelayBackend, start_detached
from muxcore.toolkit import ProcessId, runtime_dir
from muxcore_zellij import layouts
from muxcore_zellij.session import Session, Setback

NAME = "muxcore"

# The first tab keeps the session alive between launches, and starts no shell.
_NOTE = (
    "muxcore opens a tab or a floating pane here for each launch.\n"
    "With Zellij's default keys: Ctrl-t l changes tab, Ctrl-p p pane, Ctrl-o d detaches.\n"
    "`zellij kill-session`, with its name, ends the session and all that runs in it."
)
_FIRST_TAB = ["/bin/sh", "-c", 'printf "%s\\n" "$0"; trap "" INT; exec cat >/dev/null', _NOTE]
# Notes and tips would take focus, and a saved session would come back full of dead panes.
# With no layout directory, 0.45 ignores even an absolute path to a layout.
_SETTINGS = """
show_release_notes false
show_startup_tips false
session_serialization false
pane_frames false
layout_dir "{folder}"
default_layout "{layout}"
"""


def is_held(name: str) -> bool:
    """Is that a session whose client is muxcore's own?"""
    return name == NAME or _has_our_client(name)


def has_visitor(session: Session) -> bool:
    """Has a person attached to a session that muxcore holds?"""
    return len(session.focused_panes()) > (1 if _has_our_client(session.name) else 0)


def ensure(session: Session) -> None:
    """Have the session running with a client, without which Zellij gives no pane a place.

    The client sits in a detached relay, which exits with it when the session ends.
    """
    if session.has_client():
        return
    folder = runtime_dir()
    settings, layout = folder / "zellij-config.kdl", folder / "zellij-layout.kdl"
    settings.write_text(_SETTINGS.format(folder=folder, layout=layout))  # both need no escapes
    layout.write_text(layouts.one_pane(_FIRST_TAB, NAME))
    program = ["zellij", "--config", str(settings), "attach", "--create", session.name]
    is_new = not session.is_running()
    relays = RelayBackend()
    client = start_detached(SplitRequest("/", {}, NAME, session.deadline), program)
    _client_file(session.name).write_text(client.server)
    while relays.exists(client):
        # A server that is asked anything before it has drawn its first tab may never answer.
        if (not is_new or _NOTE[:20] in _screen(client)) and session.has_client():
            return
        if time.monotonic() >= session.deadline:
            raise BackendError(f"Zellij did not start session {session.name} in time.")
        time.sleep(0.02)
    said = " ".join(_screen(client).split())
    relays.close(client)
    raise Setback(f"Zellij did not start session {session.name}: {said}")


def _has_our_client(name: str) -> bool:
    with contextlib.suppress(FileNotFoundError, ValueError):
        return bool(ProcessId.parse(_client_file(name).read_text()).find())
    return False


def _client_file(name: str) -> Path:
    return runtime_dir() / f"zellij-client-{name}"


def _screen(client: Pane) -> str:
    with contextlib.suppress(PaneGone):
        return RelayBackend().capture(client)
    return ""
