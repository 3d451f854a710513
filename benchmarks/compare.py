"""Measures muxcore beside its peers, and prints medians and ratios. Name measures to run fewer."""

import asyncio
import functools
import itertools
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import psutil
from fleet import fleet
from launchers import LAUNCHERS, plain_tmux
from stage import Stage, run, stage

import muxcore
from muxcore import aio
from muxcore.journal import Journal, launches, new_id
from muxcore.testing import wait_until
from muxcore.testing.startups import STARTUPS

ROUNDS = 21


def compared(what: str, ours: float, peer: str, theirs: float, unit: str = "ms") -> str:
    return f"{what}: muxcore {ours:.1f} {unit}, {peer} {theirs:.1f} {unit}, {ours / theirs:.2f}x"


def milliseconds(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return (time.perf_counter() - began) * 1e3


def one_launch(launcher: str, shell: str, startup: str) -> tuple[float, float] | None:
    """Milliseconds from the call, and from the start-up's end. None if anything went wrong."""
    with stage(shell, startup) as here:
        began = time.time()
        LAUNCHERS[launcher](here)
        here.await_times("starts", patience=4)
        time.sleep(0.3)  # for stray keys to show
        starts = here.sandbox.read("starts").split()
        if starts[1:] != ["yes"] or here.sandbox.read("harm"):
            return None
        return (float(starts[0]) - began) * 1e3, (float(starts[0]) - here.times("ready")[0]) * 1e3


def startups() -> Iterator[str]:
    """The conformance kit's start-ups: how many each way gets right, and its lag on those."""
    cases = [case for case in STARTUPS if not case.also_needs]
    for launcher in LAUNCHERS:
        results = [one_launch(launcher, case.shell, case.lines) for case in cases]
        lags = [result[1] for result in results if result]
        yield (
            f"{launcher}: {len(lags)} of {len(cases)} start-ups right, "
            f"lag {median(lags):.0f} ms, at worst {max(lags):.0f} ms"
        )


def lag() -> Iterator[str]:
    for label, startup, rounds in (("plain", "", ROUNDS), ("slow", "sleep 3; flush", 7)):
        for launcher in ("muxcore", "tmuxp", "marker and backoff"):
            count = rounds if launcher == "muxcore" else 3
            lags = [r[1] for _ in range(count) if (r := one_launch(launcher, "zsh", startup))]
            shown = f"{median(lags):.1f} ms" if lags else "never ran"
            yield f"prompt to command, {label} zsh, {launcher}: {shown}"


def cold() -> Iterator[str]:
    times: dict[str, list[float]] = {"muxcore": [], "tmuxp": []}
    for _ in range(ROUNDS):
        for launcher, found in times.items():
            if result := one_launch(launcher, "zsh", ""):
                found.append(result[0])
    ours, theirs = map(median, times.values())
    yield compared("cold call to command running", ours, "tmuxp", theirs)


def warm() -> Iterator[str]:
    with stage():
        ours, bare = [], []
        for _ in range(ROUNDS):
            ours.append(milliseconds(lambda: muxcore.launch(["sleep", "99"])))
            bare.append(milliseconds(lambda: run("tmux", "new-window", "-d", "sleep", "99")))
    yield compared("warm launch()", median(ours), "bare tmux", median(bare))


def fifty() -> Iterator[str]:
    async def with_muxcore(here: Stage) -> None:
        await asyncio.gather(*(aio.launch([here.witness]) for _ in range(50)))

    def with_tmux(here: Stage) -> None:
        with ThreadPoolExecutor(50) as pool:
            list(pool.map(plain_tmux, [here] * 50))

    def all_running(start: Callable[[Stage], None]) -> float:
        with stage(startup="sleep 3") as here:
            began = time.time()
            start(here)
            return here.await_times("starts", 50)[49] - began

    ours = median(all_running(lambda here: asyncio.run(with_muxcore(here))) for _ in range(3))
    theirs = median(all_running(with_tmux) for _ in range(3))
    yield compared("50 at once, 3 s start-up", ours, "plain tmux", theirs, "s")


def write_plan(here: Stage, jobs: int, steps: int, command: list[str]) -> str:
    step = "[[job.step]]\nname = 's{}'\ncommand = " + json.dumps(command) + "\n"
    job = "".join(step.format(number) for number in range(steps))
    text = "".join(f"[[job]]\nname = 'j{number}'\n{job}" for number in range(jobs))
    return str(here.sandbox.write("plan.toml", f"parallel = {jobs}\n{text}"))


def gap() -> Iterator[str]:
    def between(here: Stage) -> float:
        times = here.await_times("steps", ROUNDS)
        return median(b - a for a, b in itertools.pairwise(times)) * 1e3

    with stage() as here:
        run("muxcore", "run", write_plan(here, 1, ROUNDS, [here.stamp, "steps"]))
        ours = between(here)
    if not shutil.which("pueued"):
        yield f"step to step: muxcore {ours:.1f} ms; pueue is not on PATH"
        return
    with stage() as here:
        subprocess.Popen(["pueued"], stdout=subprocess.DEVNULL)
        wait_until(lambda: run("pueue", "pause", check=False), "pueue's daemon")
        for _ in range(ROUNDS):
            run("pueue", "add", f"{here.stamp} steps")
        run("pueue", "start")
        yield compared("step to step", ours, "pueue", between(here))


def watching() -> Iterator[str]:
    with stage() as here:
        plan = write_plan(here, 20, 1, [here.witness])
        quiet = subprocess.DEVNULL
        watchers = {"driver": psutil.Popen(["muxcore", "run", plan], stderr=quiet)}
        here.await_times("starts", 20)
        ids = [launch.id for launch in muxcore.index().launches]
        watchers["wait on its launches"] = psutil.Popen(["muxcore", "wait", *ids])
        watchers["wait on the run"] = psutil.Popen(["muxcore", "wait", plan])
        time.sleep(2)
        for watcher in watchers.values():
            watcher.cpu_percent()
        time.sleep(20)
        for name, watcher in watchers.items():
            yield f"CPU watching 20 steps, {name}: {watcher.cpu_percent():.2f}% of a core"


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


def history() -> Iterator[str]:
    def timings(past: int) -> dict[str, float]:
        with stage() as here:
            muxcore.launch(["true"]).wait()
            journal = Journal(here.sandbox.state_dir)
            [record] = launches.live_and_recent(journal, 1)
            with journal.transaction():
                for launch_id in (new_id() for _ in range(past - 1)):
                    journal.insert(record._replace(id=launch_id))
                    (journal.root / "launches" / launch_id).mkdir()
            journal.query("PRAGMA wal_checkpoint(TRUNCATE)")
            calls = {
                "status": functools.partial(run, "muxcore", "status"),
                "launch": functools.partial(run, "muxcore", "launch", "--", "true"),
            }
            return {
                verb: median(map(milliseconds, [call] * ROUNDS)) for verb, call in calls.items()
            }

    few, many = timings(10), timings(10_000)
    for verb in few:
        yield compared(f"{verb} with 10,000 past launches", many[verb], "with 10", few[verb])


MEASURES = {
    m.__name__: m for m in (startups, lag, cold, warm, fifty, gap, watching, memory, history, fleet)
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(MEASURES):
        sys.exit(f"no measure is called {min(unknown)}. Choose from: {', '.join(MEASURES)}.")
    for chosen in sys.argv[1:] or MEASURES:
        for line in MEASURES[chosen]():
            print(line, flush=True)
