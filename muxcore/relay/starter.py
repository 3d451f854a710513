"""Starts a relay, and chooses the environment of its shell.

The launcher listens, the relay calls back, and only then does it learn what to run. So the
environment is in no file or argv, and of all the relays that retries start, one gets a shell.
"""

import contextlib
import importlib.util
import os
import pwd
import shlex
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from muxcore.errors import BackendError
from muxcore.protocol import Pane, SplitRequest
from muxcore.relay import wire
from muxcore.system import code
from muxcore.system.paths import runtime_dir, storage_errors
from muxcore.system.processes import (
    ProcessId,
    describes_terminal,
    outside_environment,
)

_BOOTSTRAP = Path(__file__).with_name("bootstrap.py")


class RelayStarter:
    """Gives a pane's shell to the first relay that `command` starts.

    With `mirrored`, the relay shows the shell on its own terminal and takes keys and resizes from
    it. Without, `command` returns at once and leaves the relay in the background. Leaving the
    `with` block withdraws the offer: relays that have no shell by then exit.
    """

    def __init__(self, request: SplitRequest, *, mirrored: bool = True) -> None:
        self._request = request
        self._name = os.urandom(6).hex()
        self._path = runtime_dir() / f"{self._name}.new"
        self._relay: socket.socket | None = None
        self._greeting: wire.Message = {}
        place = "mirrored" if mirrored else "headless"
        python = [code.PYTHON, "-I", "-S", "-Xutf8"]
        self.command = [*python, str(code.path_of(_BOOTSTRAP)), place, str(self._path)]

    def __enter__(self) -> Self:
        with storage_errors():
            self._listener = socket.create_server(str(self._path), family=socket.AF_UNIX)
        return self

    def __exit__(self, *_: object) -> None:
        self._path.unlink(missing_ok=True)
        self._listener.close()
        if self._relay:
            self._relay.close()

    def wait(self, deadline: float) -> Mapping[str, str] | None:
        """The environment that a relay was started with, or None if none came by `deadline`.

        A mirrored relay comes only once its terminal has a size, which shows that it has a place.
        """
        deadline = min(deadline, self._request.deadline)
        with contextlib.suppress(OSError):
            if self._relay is None:
                self._listener.settimeout(max(deadline - time.monotonic(), 0))
                self._relay = self._listener.accept()[0]
            self._greeting = self._greeting or wire.receive(self._relay, deadline)
        return self._greeting.get("env")

    def start_shell(self, pane_id: str | None = None, *, program: Sequence[str] = ()) -> Pane:
        """Wait for the relay, and have it start the user's shell, or `program` in its stead."""
        pane_environment = self.wait(self._request.deadline)
        if pane_environment is None or self._relay is None:
            raise BackendError("the pane's relay did not start in time. Try a longer timeout.")
        env = _shell_environment(pane_environment) | dict(self._request.env)
        env["PWD"] = self._request.cwd
        argv = program or [env.get("SHELL") or pwd.getpwuid(os.getuid()).pw_shell or "/bin/sh"]
        path = str(self._path.with_suffix(".pane"))
        order = wire.pack(
            command=_portable(shlex.join(argv)),  # pexpect splits it into words
            cwd=_portable(self._request.cwd),
            env={_portable(name): _portable(value) for name, value in env.items()},
            socket=path,
            libraries=_libraries(),
        )
        relay = ProcessId.of(self._greeting["pid"])
        try:
            self._relay.sendall(order)
            reply = wire.receive(self._relay, self._request.deadline)
        except OSError as error:
            raise BackendError(f"the pane's relay did not start its shell: {error}") from error
        if "error" in reply:
            raise BackendError(
                f"cannot start {argv[0]} in {self._request.cwd}: {reply['error'].rstrip('.')}. "
                "Check SHELL and the directory."
            )
        details = {"socket": path, "shell": str(ProcessId.of(reply["shell"]))}
        return Pane(pane_id or f"pty-{self._name[:6]}", str(relay), details)


def start_detached(request: SplitRequest, program: Sequence[str] = ()) -> Pane:
    """A pane in the background, with no terminal around it, that runs the shell or `program`."""
    with RelayStarter(request, mirrored=False) as starter:
        try:
            subprocess.run(
                starter.command,
                env=outside_environment(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                timeout=request.deadline - time.monotonic(),
                check=True,
            )
        except (OSError, subprocess.SubprocessError) as error:
            raise BackendError(f"cannot start the pane's relay: {error}") from error
        return starter.start_shell(program=program)


def _shell_environment(pane: Mapping[str, str]) -> dict[str, str]:
    """The caller's environment, with what a multiplexer told its new pane about the terminal."""
    return outside_environment() | {k: v for k, v in pane.items() if describes_terminal(k)}


def _portable(text: str) -> str:
    """The relay reads UTF-8, whatever the caller's locale is."""
    return wire.to_text(os.fsencode(text))


def _libraries() -> list[str]:
    """Where this process finds the relay's libraries. The relay searches nowhere else."""
    specs = map(importlib.util.find_spec, ("pexpect", "ptyprocess", "pyte", "wcwidth"))
    files = (code.path_of(Path(spec.origin)) for spec in specs if spec and spec.origin)
    return sorted({str(file.parents[1]) for file in files})
