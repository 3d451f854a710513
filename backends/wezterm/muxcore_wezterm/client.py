"""The one place that runs WezTerm's programs."""

import contextlib
import json
import os
import re
import socket
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from muxcore import BackendError, TimedOut
from muxcore.relay import outside_environment
from muxcore.toolkit import queued_lock, runtime_dir, time_limit


class Declined(BackendError):
    """WezTerm answered, with an error."""


class Listed(NamedTuple):
    """A pane, as `wezterm cli list` describes it."""

    id: int
    tab: int
    window: int
    workspace: str
    columns: int
    rows: int
    is_active: bool  # within its tab, whether or not that tab is shown
    is_zoomed: bool


class Server(NamedTuple):
    """A GUI or a mux server."""

    socket: str
    identity: str  # of the socket's file, which each server makes anew

    @classmethod
    def listening_at(cls, path: str) -> "Server | None":
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(time_limit())
            try:
                probe.connect(path)
                file = os.stat(path)
            except (TimeoutError, BlockingIOError):  # its queue of callers is full
                raise _no_answer() from None
            except OSError:
                return None
        return cls(path, f"{file.st_ino}/{file.st_mtime_ns}")

    def is_running(self) -> bool:
        return self.listening_at(self.socket) == self

    def ask(self, *words: str | int, settings: Sequence[str] = ()) -> str:
        """Run `wezterm cli`. A pane that it opens inherits the environment given here."""
        options = [f"--config={setting}" for setting in settings]
        argv = ["wezterm", "--skip-config", *options, "cli", "--no-auto-start", *map(str, words)]
        return run(argv, outside_environment() | {"WEZTERM_UNIX_SOCKET": self.socket})

    def panes(self) -> dict[int, Listed]:
        return {
            entry["pane_id"]: Listed(
                id=entry["pane_id"],
                tab=entry["tab_id"],
                window=entry["window_id"],
                workspace=entry["workspace"],
                columns=entry["size"]["cols"],
                rows=entry["size"]["rows"],
                is_active=entry["is_active"],
                is_zoomed=entry["is_zoomed"],
            )
            for entry in json.loads(self.ask("list", "--format", "json"))
        }

    def focused_panes(self) -> list[int]:
        """The pane that each client has focused, the most recently used first."""
        clients = json.loads(self.ask("list-clients", "--format", "json"))
        clients.sort(key=lambda client: (client["idle_time"]["secs"], client["idle_time"]["nanos"]))
        return [pane for client in clients if (pane := client["focused_pane_id"]) is not None]


def run(argv: Sequence[str], env: Mapping[str, str]) -> str:
    try:
        done = subprocess.run(
            argv,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=env,
            cwd="/",  # WezTerm fails in a directory that has been removed
            start_new_session=True,  # a Ctrl-C is for the caller to act on
            timeout=time_limit(),
        )
    except subprocess.TimeoutExpired:
        raise _no_answer() from None
    except OSError as error:
        raise BackendError(f"cannot run {argv[0]}: {error.strerror}. Check PATH.") from error
    if done.returncode:
        cause = reason(done.stderr.decode(errors="replace")) or f"exit status {done.returncode}"
        raise Declined(f"{argv[0]}: {cause}")
    return done.stdout.decode(errors="replace")


def reason(log: str) -> str:
    """What WezTerm's log says, without its time stamps and wrapping."""
    if quoted := re.search(r'reason: "(?:Error: )?(.*)" }', log):
        return quoted[1]
    messages = re.sub(r"(?m)^[\d:.]+ +[A-Z]+ +\S+ +> |; terminating$", "", log)
    return " ".join(messages.split())[-500:]


def _no_answer() -> BackendError:
    return BackendError("WezTerm did not answer in time. Its server may be suspended or stuck.")


@contextlib.contextmanager
def turn(step: str, deadline: float) -> Iterator[None]:
    """Launches take this step one at a time."""
    try:
        with queued_lock(runtime_dir() / f"wezterm-{step}.lock", deadline):
            yield
    except TimedOut as error:
        raise BackendError(str(error)) from None
