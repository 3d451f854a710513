"""A fleet inside one sandbox: Temporal's development server, and a home for each host."""

import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from muxcore.testing import Sandbox, wait_until

MUXCORE = (sys.executable, "-m", "muxcore")


class LocalFleet:
    """The server listens on loopback alone. The sandbox ends it and the workers."""

    def __init__(self, sandbox: Sandbox, server_settings: Sequence[str] = ()) -> None:
        self.sandbox, self.port = sandbox, free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.workers: dict[str, subprocess.Popen[bytes]] = {}
        self._settings = ["frontend.enableServerVersionCheck=false", *server_settings]
        for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
            del os.environ[name]

    def start_server(self) -> None:
        """Again after a kill, too: it keeps its runs in a file."""
        self.server = self._start(
            "server",
            ["temporal", "server", "start-dev", "--headless", "--log-level=error"]
            + ["--ip=127.0.0.1", f"--port={self.port}"]
            + [f"--db-filename={self.sandbox.home / 'temporal.db'}"]
            + [f"--dynamic-config-value={setting}" for setting in self._settings],
            {**os.environ, "TEMPORAL_VERSION_CHECK_DISABLED": "1"},
        )
        self._await("server", self.server, "Server:")

    def start_worker(
        self, name: str, *flags: str, address: str | None = None, wait: bool = True
    ) -> None:
        words = ["worker", "--temporal", address or self.address, "--name", name, *flags]
        self.workers[name] = self._start(name, [*MUXCORE, *words], self.environment(name))
        if wait:
            self._await(name, self.workers[name], "serves the queue")

    def home(self, name: str) -> Path:
        return self.sandbox.home / name

    def environment(self, name: str) -> dict[str, str]:
        """Of one host: its own home, state directory and multiplexer sockets."""
        outer, home = self.sandbox.home, self.home(name)
        moved = {
            variable: home / Path(value).relative_to(outer)
            for variable, value in os.environ.items()
            if variable != "PATH" and Path(value).is_relative_to(outer)
        }
        if not home.exists():
            for variable, path in moved.items():
                if os.path.isdir(os.environ[variable]):
                    path.mkdir(mode=0o700, parents=True, exist_ok=True)
            for startup in filter(Path.is_file, outer.glob(".*")):
                shutil.copy(startup, home)
        return {**os.environ, **{variable: str(path) for variable, path in moved.items()}}

    def printed(self, name: str) -> str:
        """By the newest server, or worker of that name."""
        return self.sandbox.read(f"{name}.out")

    def _start(self, name: str, argv: list[str], env: dict[str, str]) -> subprocess.Popen[bytes]:
        with open(self.sandbox.home / f"{name}.out", "wb") as out:
            return subprocess.Popen(
                argv,
                env=env,
                cwd=env["HOME"],
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=out,
                start_new_session=True,
            )

    def _await(self, name: str, process: subprocess.Popen[bytes], text: str) -> None:
        wait_until(lambda: text in self.printed(name) or process.poll() is not None, name)
        assert text in self.printed(name), self.printed(name)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port: int = probe.getsockname()[1]
        return port
