"""What the measures share: a private home with a tmux server, and ways to take readings."""

import contextlib
import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import psutil

from muxcore.testing import Sandbox
from muxcore.testing.launch_checks import PROGRAMS

ROUNDS = 11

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


def compared(what: str, ours: float, peer: str, theirs: float, unit: str = "ms") -> str:
    return f"{what}: {ours:.1f} {unit}; {peer}: {theirs:.1f} {unit}; {ours / theirs:.2f}x"


def grown(what: str, usual: tuple[float, float], tenfold: tuple[float, float]) -> str:
    """Given the `cost` of some work, and of ten times as much."""
    (seconds, peak), (more_seconds, higher_peak) = usual, tenfold
    return (
        f"{what}: {seconds:.2f} and {more_seconds:.2f} s, {more_seconds / seconds:.1f}x; "
        f"{peak:.0f} and {higher_peak:.0f} MB, {higher_peak / peak:.1f}x"
    )


def milliseconds(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return (time.perf_counter() - began) * 1e3


def write_plan(
    here: Stage,
    jobs: int,
    steps: int,
    command: list[str],
    file: str = "plan.toml",
    parallel: int = 20,
) -> str:
    step = "[[job.step]]\nname = 's{}'\ncommand = " + json.dumps(command) + "\n"
    job = "".join(step.format(number) for number in range(steps))
    text = "".join(f"[[job]]\nname = 'j{number}'\n{job}" for number in range(jobs))
    return str(here.sandbox.write(file, f"parallel = {parallel}\n{text}"))


def cpu_percents(watchers: Mapping[str, psutil.Process], seconds: float) -> dict[str, float]:
    """Of one core, with the programs that each has run meanwhile."""
    time.sleep(3)  # for them to start
    before = {name: sum(each.cpu_times()[:4]) for name, each in watchers.items()}
    time.sleep(seconds)
    spent = {name: sum(each.cpu_times()[:4]) - before[name] for name, each in watchers.items()}
    return {name: 100 * cpu / seconds for name, cpu in spent.items()}


def cost(*argv: str) -> tuple[float, float]:
    """A command's seconds, and its peak of resident memory in MB."""
    began, peak = time.perf_counter(), 0
    process = psutil.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.005)
    assert process.returncode == 0, argv
    return time.perf_counter() - began, peak / 1e6
