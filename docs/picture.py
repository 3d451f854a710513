"""Runs the dashboard on real launches, and prints it as SVG. `make picture` saves it."""

import asyncio
import os
import re
import subprocess
import sys
from pathlib import Path

import muxcore
from muxcore.testing import Sandbox, wait_until
from muxcore.watch.app import Dashboard

TESTS = """
import unittest

class Cart(unittest.TestCase):
    def test_empty(self):
        self.assertEqual(sum([]), 0)

    def test_total(self):
        self.assertEqual(sum([20, 22]), 40)
"""
PLAN = """
parallel = 3

[[job]]
name = "api"
step = [{name = "build", command = "sleep 600"}]

[[job]]
name = "web"
step = [{name = "test", command = "python -m unittest", on_park = "Fix the test, then retry."}]

[[job]]
name = "deploy"
needs = ["api", "web"]
step = [{name = "push", command = "true"}]
"""


async def photograph() -> str:
    app = Dashboard([muxcore.Client()])
    async with app.run_test(size=(150, 13)) as pilot, asyncio.timeout(60):
        while not app.listing.shown:
            await pilot.pause(0.2)
        app.listing.move_cursor(row=[row.state for row in app.listing.shown].index("blocked"))
        await pilot.pause(1)
        picture = app.export_screenshot()
    return re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL)  # they are links to the web


def install_parrot(sandbox: Sandbox) -> None:
    """The toy agent of the tutorial, and its plugin."""
    tutorial = Path(__file__).with_name("writing-an-agent-plugin.md").read_text()
    for name, body in re.findall(r"```\w+ file=(\S+)\n(.*?)```", tutorial, re.DOTALL):
        sandbox.write(f"bin/{name}", body).chmod(0o755)
    info = "bin/parrot-0.dist-info"
    sandbox.write(f"{info}/METADATA", "Name: muxcore-parrot\nVersion: 0\n")
    sandbox.write(f"{info}/entry_points.txt", "[muxcore.agents]\nparrot = muxcore_parrot\n")
    os.environ["PYTHONPATH"] = str(sandbox.home / "bin")


with Sandbox() as sandbox:
    install_parrot(sandbox)
    sys.path.append(str(sandbox.home / "bin"))  # its plugin is for this process too
    sandbox.write("test_cart.py", TESTS)
    subprocess.run(["git", "init", "-qb", "main", sandbox.home], check=True)
    muxcore.launch(["uname"], name="check", cwd=sandbox.home).wait()
    muxcore.launch(["tail", "-f", "test_cart.py"], name="follow", cwd=sandbox.home)
    run = muxcore.run(sandbox.write("release.toml", PLAN), detach=True)
    wait_until(lambda: run.job("web").status().state == "parked", "the job to park")
    echo = muxcore.launch(["parrot"], name="echo", cwd=sandbox.home)
    echo.wait(until="idle")
    echo.send("Say hello")
    wait_until(lambda: echo.status().unseen, "its turn to end")
    polly = muxcore.launch(["parrot"], name="polly", cwd=sandbox.home)
    polly.wait(until="idle")
    polly.ask("Learn a line")
    polly.send("Who is a pretty bird, then?", force=True)
    polly.wait(until="blocked")
    print(asyncio.run(photograph()))
