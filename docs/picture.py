"""Runs the dashboard on real launches, and prints it as SVG. `make picture` saves it."""

import asyncio
import re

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
    async with app.run_test(size=(136, 22)) as pilot, asyncio.timeout(60):
        while "FAILED" not in (picture := app.export_screenshot()):
            await pilot.pause(0.2)
    return re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL)  # they are links to the web


with Sandbox() as sandbox:
    sandbox.write("test_cart.py", TESTS)
    muxcore.launch(["uname"], name="check").wait()
    muxcore.launch(["tail", "-f", "test_cart.py"], name="follow", cwd=sandbox.home)
    run = muxcore.run(sandbox.write("release.toml", PLAN), detach=True)
    wait_until(lambda: run.job("web").status().state == "parked", "the job to park")
    print(asyncio.run(photograph()))
