"""What 100 MB of output costs: to take, to record and to read back."""

import time
from collections.abc import Iterator
from statistics import median

import psutil
from stage import Stage, cost, stage

import muxcore

ROUNDS = 3
LINES = 1_000_000  # of 100 bytes


def flood(here: Stage, backend: str, log: bool) -> tuple[muxcore.Launch, float]:
    """The launch, and the CPU seconds of the multiplexer, the relay and the recorder."""
    script = f"read go; seq -f %099.0f {LINES}; : > ~/printed; read stop"
    launch = muxcore.launch(["sh", "-c", script], backend=backend, log=log)
    time.sleep(0.5)  # for the recorder to start
    takers = [p for p in here.sandbox.processes() if p.name().startswith(("tmux", "python"))]
    before = cpu_seconds(takers)
    keyboard, pane = muxcore.load_backend(backend), launch.pane_handle()
    keyboard.send_keys(pane, "\r")
    while not (here.home / "printed").exists():
        time.sleep(0.2)
    time.sleep(0.5)  # for the last bytes
    spent = cpu_seconds(takers) - before
    keyboard.send_keys(pane, "\r")
    launch.wait()
    return launch, spent


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def floods() -> Iterator[str]:
    ways = {"tmux": ("tmux", True), "--no-log": ("tmux", False), "pty": ("pty", True)}
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(ROUNDS):
        for name, way in ways.items():
            with stage() as here:
                times[name].append(flood(here, *way)[1])
    logged, bare, pty = map(median, times.values())
    for what, ours in (("pty with a log", pty), ("tmux with a log", logged)):
        yield (
            f"CPU for 100 MB of output: {what} {ours:.2f} s, "
            f"tmux with --no-log {bare:.2f} s, {ours / bare:.2f}x"
        )


def reading() -> Iterator[str]:
    with stage() as here:
        launch, _ = flood(here, "pty", log=True)
        for flags in ([], ["--raw"], ["--json"], ["--tail", "10"]):
            spent, peak = cost("muxcore", "logs", launch.id, *flags)
            yield f"{' '.join(['logs', *flags])} on 100 MB: {spent:.2f} s, {peak:.0f} MB"
