"""A GNU screen backend for muxcore. Each pane is a detached session of its own."""

import os
import secrets
import shutil
import subprocess
import time
from pathlib import Path

from muxcore import (
    BackendError,
    BackendSpec,
    CurrentCommand,
    Pane,
    PaneGone,
    SplitRequest,
    hookimpl,
    toolkit,
)

PIECE = 128  # bytes in one command: screen limits its length, and an escape takes four characters


@hookimpl
def muxcore_backend() -> BackendSpec:
    return BackendSpec(
        name="screen",
        protocol=1,
        create=Screen,
        program="screen",
        version=lambda: run("--version").stdout.removeprefix("Screen version ").partition(" ")[0],
    )


class Screen:
    def split(self, request: SplitRequest) -> Pane:
        session = f"muxcore-{secrets.token_hex(8)}"  # never reused, so no handle can go stale
        folder = toolkit.runtime_dir() / session
        folder.mkdir()
        settings, log, pid = folder / "screenrc", folder / "log", folder / "pid"
        settings.write_text("logfile flush 0\n")
        options = ("-U", "-c", str(settings), "-L", "-Logfile", str(log))
        shell = ("sh", "-c", 'echo $$ > "$0"; exec "${SHELL:-sh}"', str(pid))
        started = run(*options, "-dmS", session, *shell, request=request)
        while not (log.exists() and pid.exists() and pid.read_text()):  # screen returns at once
            if started.returncode or time.monotonic() > request.deadline:
                raise BackendError(f"screen did not start a session. {started.stdout}".strip())
            time.sleep(0.01)
        identity = str(toolkit.ProcessId.of(int(pid.read_text())))
        return Pane(id=session, server=session, details={"log": str(log), "shell": identity})

    def send_keys(self, pane: Pane, text: str, *, paste: bool = False) -> None:
        if not self.exists(pane):
            raise PaneGone(f"screen session {pane.id} has ended")
        if paste and wants_brackets(log_of(pane)):
            text = f"\x1b[200~{text}\x1b[201~"
        data = os.fsencode(text)
        for start in range(0, len(data), PIECE):
            # `stuff` expands $HOME, ^C and \n. In octal, every byte means itself.
            escaped = "".join(f"\\{byte:03o}" for byte in data[start : start + PIECE])
            if not tell(pane, "stuff", escaped):
                raise PaneGone(f"screen session {pane.id} has ended")

    def exists(self, pane: Pane) -> bool:
        return log_of(pane).exists() and shell_of(pane).find() is not None

    def close(self, pane: Pane) -> None:
        tell(pane, "quit")
        toolkit.complete_hang_up(shell_of(pane))
        shutil.rmtree(log_of(pane).parent, ignore_errors=True)

    def attach(self, pane: Pane) -> None:
        if not self.exists(pane):
            raise PaneGone(f"screen session {pane.id} has ended")
        if subprocess.call(["screen", "-x", pane.id]):
            raise BackendError(f"screen could not attach to {pane.id}")

    def current_command(self, pane: Pane) -> CurrentCommand | None:
        def cursor_line() -> str:
            if not self.exists(pane):
                raise PaneGone(f"screen session {pane.id} has ended")
            return log_of(pane).read_text(errors="replace").rpartition("\n")[2]

        return toolkit.inspect_terminal(shell_of(pane), cursor_line)


def shell_of(pane: Pane) -> toolkit.ProcessId:
    return toolkit.ProcessId.parse(pane.details["shell"])


def log_of(pane: Pane) -> Path:
    return Path(pane.details["log"])


def wants_brackets(log: Path) -> bool:
    """Screen 4 does not track bracketed paste, so find the program's last request in its output."""
    output = log.read_bytes()
    return output.rfind(b"\x1b[?2004h") > output.rfind(b"\x1b[?2004l")


def tell(pane: Pane, *command: str) -> bool:
    """Send a command to the pane's session. False if there is no such session."""
    return run("-S", pane.id, "-p", "0", "-X", *command).returncode == 0


def run(*arguments: str, request: SplitRequest | None = None) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            ["screen", *arguments],
            cwd=request.cwd if request else None,
            env={**toolkit.server_environment(), **(request.env if request else {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=toolkit.time_limit(),
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BackendError(f"screen failed: {error}") from error
