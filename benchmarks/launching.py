"""How right and how quick a launch is, beside other ways to start a command."""

import asyncio
import itertools
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from launchers import LAUNCHERS, plain_tmux
from stage import ROUNDS, Stage, compared, milliseconds, run, stage, write_plan

import muxcore
from muxcore import aio
from muxcore.testing import wait_until
from muxcore.testing.launch_checks import STARTUPS


def one_launch(
    launcher: str, shell: str, startup: str, has_journal: bool = False
) -> tuple[float, float] | None:
    """Milliseconds from the call, and from the start-up's end. None if anything went wrong."""
    with stage(shell, startup) as here:
        if has_journal:
            run("muxcore", "status")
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


def in_turns(
    shell: str, startups: list[str], has_journal: bool = False
) -> tuple[list[float], list[float]]:
    """The medians of `one_launch`, for muxcore and for tmuxp."""
    found: dict[str, list[tuple[float, float]]] = {"muxcore": [], "tmuxp": []}
    for startup, launcher in itertools.product(startups, found):
        found[launcher] += filter(None, [one_launch(launcher, shell, startup, has_journal)])
    ours, theirs = ([*map(median, zip(*each, strict=True))] for each in found.values())
    return ours, theirs


def lag() -> Iterator[str]:
    """The start-up's length varies, or it would keep step with a launcher that polls."""
    startups = [f"sleep {0.2 + 0.013 * number:.3f}" for number in range(ROUNDS)]
    for shell in ("zsh", "bash"):
        ours, theirs = in_turns(shell, startups)
        yield compared(f"prompt to command under {shell}", ours[1], "tmuxp", theirs[1])


def cold() -> Iterator[str]:
    for shell in ("zsh", "bash"):
        ours, theirs = in_turns(shell, [""] * ROUNDS)
        yield compared(f"cold call to command under {shell}", ours[0], "tmuxp", theirs[0])
    ours, theirs = in_turns("zsh", [""] * ROUNDS, has_journal=True)
    yield compared("the same under zsh, once there is a journal", ours[0], "tmuxp", theirs[0])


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
