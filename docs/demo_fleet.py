"""A Temporal server and two workers run a plan, all on this machine and in a private home."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from muxcore.testing import Sandbox

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.fleet import LocalFleet

PLAN = """\
parallel = 4

[[job]]
each = ["api", "cli", "docs", "web"]
name = "test-{item}"
[[job.step]]
name = "test"
command = 'sleep 2; echo "$MUXCORE_ITEM passed" | tee -a results.txt'

[[job]]
name = "report"
needs = ["test-api", "test-cli", "test-docs", "test-web"]
[[job.step]]
name = "gather"
command = "sort results.txt"
"""


def show(line: str) -> None:
    print(f"\n$ {line}", flush=True)
    subprocess.run(line, shell=True, check=True)


if not shutil.which("temporal"):
    sys.exit("This needs Temporal's `temporal` program on PATH. conda-forge has temporalio-cli.")
with Sandbox() as private:
    os.chdir(private.home)
    private.write("plan.toml", PLAN)
    fleet = LocalFleet(private)
    print(f"$ cat plan.toml\n{PLAN}\n$ temporal server start-dev --headless &", flush=True)
    fleet.start_server()
    for name in ("north", "south"):
        print(f"$ muxcore worker --temporal {fleet.address} --name {name} --slots 2 &", flush=True)
        fleet.start_worker(name, "--slots", "2")
    show(f"muxcore run plan.toml --temporal {fleet.address}")
    show(f"muxcore status plan.toml:report --temporal {fleet.address}")
