"""The guide's snippets that are no part of the tutorial's plugin, which has tests of its own."""

import re
import subprocess
import time
from pathlib import Path

import muxcore
from muxcore.testing import require, wait_until

GUIDE = (Path(__file__).parents[3] / "docs/writing-a-backend.md").read_text(encoding="utf-8")


def snippet(language, text):
    [code] = re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return code


def test_the_relay_example_is_a_backend(sandbox):
    require("screen")
    names = {}
    exec(snippet("python", GUIDE.partition("## Tutorial")[0]), names)
    backend = names["RelayedScreen"]()
    pane = backend.split(muxcore.SplitRequest("/", {}, "example", time.monotonic() + 60))
    wait_until(lambda: backend.current_command(pane).idle_shell, "the prompt")
    backend.send_keys(pane, "echo $((6 * 7))th\r")
    wait_until(lambda: "42th" in backend.capture(pane), "the shell's answer")


def test_the_tutorials_command_runs(sandbox):
    require("screen")
    done = subprocess.run(["sh", "-ec", snippet("sh", GUIDE)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
