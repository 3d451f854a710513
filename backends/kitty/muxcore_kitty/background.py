"""The kitties that muxcore starts itself, one for each session. Each quits with its last tab."""

import contextlib
import hashlib
import os
import subprocess
import sys
import time
from pathlib import Path

from muxcore import BackendError, SplitRequest, TimedOut
from muxcore.relay import RelayStarter, outside_environment
from muxcore.toolkit import ProcessId, file_lock, runtime_dir, time_limit
from muxcore_kitty import placement
from muxcore_kitty.remote import Absent, Kitty

SESSION = "muxcore"
# These go on top of the person's kitty.conf.
_SETTINGS = {
    "allow_remote_control": "socket-only",
    "startup_session": "none",
    "update_check_interval": "0",
    "macos_quit_when_last_window_closed": "yes",
    "term": "xterm-256color",  # the caller's environment may not lead to kitty's own terminfo
    "remember_window_size": "no",
    "initial_window_width": "200c",
    "initial_window_height": "50c",
}
_OF_PYTHON = ("PYTHONHOME", "PYTHONPATH")
# A go-between that exits at once, so that kitty is not ended along with the caller's descendants.
# `kitty --detach` would hide its pid and its errors.
_DETACH = "import subprocess, sys; print(subprocess.Popen(sys.argv[1:], stdout=2).pid)"


def version() -> str:
    return _output_of(["kitty", "--version"]).removeprefix("kitty ").partition(" ")[0]


def require_display() -> None:
    if sys.platform != "darwin" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))):
        raise BackendError(
            "kitty needs a display, and neither DISPLAY nor WAYLAND_DISPLAY is set. "
            "Call muxcore from kitty, or choose another backend, such as --backend tmux."
        )


def is_ours(kitty: Kitty) -> bool:
    return kitty.address.startswith(f"unix:{runtime_dir()}/")


def open_tab(request: SplitRequest, starter: RelayStarter) -> Kitty:
    """Run the starter's relay in the session's kitty, which is started if need be."""
    session = request.session or SESSION
    path = runtime_dir() / f"kitty-{hashlib.sha256(os.fsencode(session)).hexdigest()[:12]}"
    kitty = Kitty(f"unix:{path}")
    try:
        with file_lock(path.with_suffix(".lock"), request.deadline):
            with contextlib.suppress(Absent):
                placement.open_tab(kitty, request, starter.command)
                return kitty
            _start(path, session, request, starter)
    except TimedOut as error:
        raise BackendError("kitty was busy with other launches. Try a longer timeout.") from error
    return kitty


def _start(path: Path, session: str, request: SplitRequest, starter: RelayStarter) -> None:
    """Its first window runs the relay."""
    require_display()
    path.unlink(missing_ok=True)  # a kitty that was killed leaves its socket behind
    argv = ["kitty", f"--listen-on=unix:{path}", "--start-as=minimized"]
    argv += [f"--title={placement.label(session)}"]
    argv += [f"--override={name}={value}" for name, value in _SETTINGS.items()]
    log = path.with_suffix(".log")
    with log.open("wb") as errors:
        python = starter.command[0]  # unlike `sys.executable`, it outlasts a reinstall
        go_between = [python, "-ISc", _DETACH, *argv, *starter.command]
        process = ProcessId.of(int(_output_of(go_between, errors.fileno())))
    while (variables := starter.wait(time.monotonic() + 0.1)) is None:
        if not process.find():
            said = " ".join(log.read_text(errors="replace").splitlines()[-3:])
            raise BackendError(f"kitty did not start: {said or 'it gave no reason'}")
        if time.monotonic() >= request.deadline:
            raise BackendError(f"kitty did not start in time. See {log}, or try a longer timeout.")
    window, title = f"id:{variables['KITTY_WINDOW_ID']}", placement.label(request.title)
    Kitty(f"unix:{path}").ask("set-window-title", match=window, title=title)


def _output_of(argv: list[str], errors: int = subprocess.DEVNULL) -> str:
    # kitty has a Python of its own, which the caller's settings would break. Shells still get them.
    env = {name: value for name, value in outside_environment().items() if name not in _OF_PYTHON}
    try:
        return subprocess.check_output(
            argv,
            cwd="/",
            env=env,
            stdin=subprocess.DEVNULL,
            stderr=errors,
            text=True,
            start_new_session=True,
            timeout=time_limit(),
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise BackendError(f"cannot run kitty: {error}") from error
