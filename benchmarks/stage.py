"""A private home with a running tmux server, and a command that notes when it starts."""

import contextlib
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from muxcore.testing import Sandbox
from muxcore.testing.startups import PROGRAMS

# File times are too coarse, and `date` too slow, so bash reads the clock itself.
STAMP = 'echo "$EPOCHREALTIME" >> "$HOME/$1"'
WITNESS = 'echo "$EPOCHREALTIME $STARTED" >> "$HOME/starts"; stty -icanon; exec cat >> ~/harm'
READY = {
    "bash": 'export STARTED=yes; echo "$EPOCHREALTIME" > ~/ready',
    "zsh": 'export STARTED=yes; zmodload zsh/datetime; echo "$EPOCHREALTIME" >| ~/ready',
    "dash": "export STARTED=yes; stamp ready",
}


class Stage:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.home: Path = sandbox.home
        self.witness = str(sandbox.script("witness", WITNESS, "/bin/bash"))
        self.stamp = str(sandbox.script("stamp", STAMP, "/bin/bash"))

    def times(self, name: str) -> list[float]:
        return [float(line.split()[0]) for line in self.sandbox.read(name).split("\n")[:-1]]

    def await_times(self, name: str, count: int = 1, patience: float = 120) -> list[float]:
        deadline = time.monotonic() + patience
        while len(found := self.times(name)) < count and time.monotonic() < deadline:
            time.sleep(0.05)
        return found


@contextlib.contextmanager
def stage(shell: str = "zsh", startup: str = "") -> Iterator[Stage]:
    with Sandbox() as sandbox, contextlib.chdir(sandbox.home):
        for name, source in PROGRAMS.items():
            sandbox.python_script(name, source)
        # As login shells, they would mostly measure the machine's /etc/profile.
        sandbox.use_shell(shell, f"{startup}\n{READY[shell]}")
        sandbox.write(".tmux.conf", f"set -g default-command 'exec {os.environ['SHELL']}'")
        made = Stage(sandbox)
        run("tmux", "new-session", "-d", "-s", "muxcore", "-x", "200", "-y", "50", "sleep 9999")
        yield made


def run(*argv: str, check: bool = True) -> str:
    return subprocess.run(
        argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=check
    ).stdout.strip()
