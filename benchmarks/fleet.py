"""Other machines: what a request over ssh costs, and what three workers gain over one."""

import os
import time
from collections.abc import Iterator
from statistics import median

from stage import ROUNDS, compared, milliseconds, run
from support.fleet import LocalFleet
from support.hosts import Host

from muxcore.testing import Sandbox

JOBS, SLEEP, SLOTS = 12, 5, 2


def seconds_with(workers: int) -> float:
    """The whole of `muxcore run`, on workers that are already up."""
    with Sandbox() as sandbox:
        job = "[[job]]\nname = 'j{}'\nstep = [{{name = 's', command = ['sleep', '{}']}}]\n"
        jobs = "".join(job.format(number, SLEEP) for number in range(JOBS))
        plan = sandbox.write("plan.toml", f"parallel = {JOBS}\n{jobs}")
        machines = LocalFleet(sandbox)
        machines.start_server()
        for number in range(workers):
            machines.start_worker(f"host{number}", "--slots", str(SLOTS))
        began = time.perf_counter()
        run("muxcore", "run", str(plan), "--temporal", machines.address)
        return time.perf_counter() - began


def fleet() -> Iterator[str]:
    one, three = seconds_with(1), seconds_with(3)
    yield (
        f"{JOBS} jobs of {SLEEP} s, {SLOTS} slots a worker: "
        f"one worker {one:.1f} s, three {three:.1f} s, {one / three:.2f}x as fast"
    )


def remote() -> Iterator[str]:
    with Sandbox() as sandbox:
        Host(sandbox, "far")
        run("muxcore", "--host", "far", "launch", "--", "sleep", "99")
        ssh, ours, bare = os.environ["MUXCORE_SSH"].split(), [], []
        for _ in range(ROUNDS):
            ours.append(milliseconds(lambda: run("muxcore", "--host", "far", "status")))
            bare.append(milliseconds(lambda: run(*ssh, "far", "muxcore", "--version")))
    yield compared("remote status", median(ours), "ssh HOST muxcore --version", median(bare))
