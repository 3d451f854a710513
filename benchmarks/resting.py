"""What muxcore costs while nothing happens."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from statistics import median

import psutil
from stage import ROUNDS, compared, cpu_percents, run, stage, write_plan

import muxcore
from muxcore.cli.parser import VERBS


def watching() -> Iterator[str]:
    with stage() as here:
        plan = write_plan(here, 20, 1, [here.witness])
        quiet = subprocess.DEVNULL
        watchers = {"driver": psutil.Popen(["muxcore", "run", plan], stderr=quiet)}
        here.await_times("starts", 20)
        ids = [launch.id for launch in muxcore.index().launches]
        watchers["wait on its launches"] = psutil.Popen(["muxcore", "wait", *ids])
        watchers["wait on the run"] = psutil.Popen(["muxcore", "wait", plan])
        for name, share in cpu_percents(watchers, 20).items():
            yield f"CPU watching 20 steps, {name}: {share:.2f}% of a core"


def memory() -> Iterator[str]:
    """Of muxcore's own processes: not the shell, the command or the multiplexer."""
    for backend in (report.name for report in muxcore.backends() if report.usable):
        with stage() as here:
            for _ in range(10):
                muxcore.launch(["sleep", "99"], backend=backend)
            time.sleep(1)
            found = here.sandbox.processes()
            ours = [p.memory_full_info() for p in found if "python" in os.path.basename(p.exe())]
        resident, share = (sum(getattr(m, k) for m in ours) / 10e6 for k in ("rss", "pss"))
        yield f"memory for each launch, {backend}: {resident:.1f} MB resident, {share:.1f} MB PSS"


def imports() -> Iterator[str]:
    code = "import sys, muxcore.cli.parser as p; p.build_parser(); print(*sys.modules)"
    loaded = {"textual", "mcp", "temporalio"} & set(run(sys.executable, "-c", code).split())
    yield f"heavy libraries loaded with all {len(VERBS)} verbs: {', '.join(loaded) or 'none'}"


def line() -> Iterator[str]:
    def cpu(*argv: str) -> float:
        process = subprocess.Popen(argv, stdout=subprocess.DEVNULL)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        return (usage.ru_utime + usage.ru_stime) * 1e3

    bare = "import sqlite3, json, argparse"
    with stage():
        for _ in range(20):
            muxcore.launch(["sleep", "999"], place="window")
        time.sleep(1.5)
        run("muxcore", "status")
        rounds = [
            (cpu("muxcore", "status", "--line"), cpu(sys.executable, "-c", bare))
            for _ in range(ROUNDS)
        ]
        assert run("muxcore", "status", "--line") == "20 running"
    ours, theirs = map(median, zip(*rounds, strict=True))
    yield compared("CPU of status --line with 20 launches", ours, bare, theirs)
