"""A real launch through the user's shell, on a server and a state directory of its own."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from muxcore.context import Context
from muxcore.doctor.findings import Check, from_error
from muxcore.errors import BadInput, BadPlugin
from muxcore.plugins.backends import BACKEND
from muxcore.system import installed
from muxcore.system.paths import RUNTIME_VARIABLE, runtime_dir, storage_errors
from muxcore.system.processes import ProcessId, ends_within, kernel

NAME = "trial launch"

_STATUS = 7  # which the command exits with, to show that a status gets back
_SLACK = 20  # seconds for muxcore itself, beyond what the shell is allowed
_SLOW = 5


def try_launch(context: Context, default: str, timeout: float) -> Check:
    backend = _private_backend(context, default)
    where = f"on a private {backend} server"
    if backend != default:
        where += f" ({default} has no private form)"
    with _private_environment(context) as env:
        began = context.deadline.clock.now()
        words = ["--backend", backend, "--timeout", f"{timeout:f}"]
        command = ["--", "/bin/sh", "-c", f"exit {_STATUS}"]
        launch = _muxcore(env, timeout, "launch", *words, *command)
        took = context.deadline.clock.now() - began
        if not launch.get("error"):
            waited = _muxcore(env, 0, "wait", launch["id"])
            [launch] = waited.get("launches") or [waited]
    if launch.get("exit_code") != _STATUS:
        error = launch.get("error") or f"its command ended with {launch.get('exit_code')}"
        return from_error(NAME, "problem", _without_screen(error))
    detail = f"started in {took:.2f} s {where}, typed {launch['sends']} time(s)"
    if took < _SLOW:
        return Check(NAME, "ok", detail)
    remedy = "Every launch waits for the shell. Skip its slow parts when MUXCORE_PANE is set."
    return Check(NAME, "warning", detail, remedy)


def _private_backend(context: Context, default: str) -> str:
    """A trial is private only if the backend's sockets can be moved, or it has no program."""
    for name in (default, *context.plugins.names(BACKEND)):
        with contextlib.suppress(BadInput):
            if not context.plugins.spec(BACKEND, name).program:
                return name
            if name == default and installed.declares(name, "socket_directories"):
                return name
    raise BadPlugin("no backend can open a private pane. Install muxcore again.")


@contextlib.contextmanager
def _private_environment(context: Context) -> Iterator[dict[str, str]]:
    # The trial's state goes where the real one is, to meet the same disk and mount options.
    root = context.journal.root
    near = next(path for path in (root, *root.parents) if os.path.exists(path))
    with contextlib.ExitStack() as stack:
        with storage_errors():
            state, sockets = (
                stack.enter_context(_temporary_directory(parent))
                for parent in (near, runtime_dir())
            )
        dropped = {*installed.declared("pane_variables"), "MUXCORE_HOST"}
        env = {name: value for name, value in os.environ.items() if name not in dropped}
        env |= dict.fromkeys([*installed.declared("socket_directories"), RUNTIME_VARIABLE], sockets)
        env["MUXCORE_STATE_DIR"] = state
        stack.callback(_end_servers, context, sockets)
        stack.callback(_close_panes, env)
        yield env


@contextlib.contextmanager
def _temporary_directory(parent: Path) -> Iterator[str]:
    path = tempfile.mkdtemp(prefix="trial", dir=parent)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


def _close_panes(env: dict[str, str]) -> None:
    for folder in Path(env["MUXCORE_STATE_DIR"]).glob("launches/*"):
        if _muxcore(env, 0, "close", folder.name).get("state") in (None, "pending", "running"):
            _muxcore(env, 0, "abort", folder.name)
            _muxcore(env, 0, "close", folder.name)


def _end_servers(context: Context, sockets: str) -> None:
    """Spares what the shell started, such as a key agent, which other shells may use."""
    names: tuple[str, ...] = ()
    for backend in context.plugins.names(BACKEND):
        with contextlib.suppress(BadInput):
            names += context.plugins.spec(BACKEND, backend).server_names
    for process in kernel.everyone():
        if process.name.startswith(names):
            words = [*kernel.arguments(process.pid), *kernel.environment(process.pid).values()]
            if any(sockets in word for word in words):
                server = ProcessId.of(process.pid)
                server.signal(signal.SIGTERM)
                if not ends_within(server, 3):
                    server.signal(signal.SIGKILL)


def _muxcore(env: dict[str, str], seconds: float, verb: str, *words: str) -> dict[str, Any]:
    """The verb's JSON document, or one that holds only an error."""
    argv = [sys.executable, "-P", "-m", "muxcore", verb, "--json", *words]
    try:
        done = subprocess.run(
            argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds + _SLACK
        )
    except subprocess.TimeoutExpired:
        return {"error": f"`muxcore {verb}` did not finish. Please report this."}
    try:
        return dict(json.loads(done.stdout))
    except ValueError:
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return {"error": last_line.removeprefix("muxcore: ") or f"`muxcore {verb}` said nothing"}


def _without_screen(error: str) -> str:
    """A start-up file may print anything. Only a question, in plain words, is safe to repeat."""

    def shown(match: re.Match[str]) -> str:
        words = [
            word if re.fullmatch(r"[^\d=]{1,16}", word) else "(hidden)" for word in match[1].split()
        ]
        is_question = match[1].endswith((":", "?", "]"))
        return f"; waiting on {' '.join(words)!r}" if is_question else ""

    return re.sub(r"; waiting on: (.*)(?=\. (Attend to|Its start-up))", shown, error)
