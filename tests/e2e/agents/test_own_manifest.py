"""A short manifest for a real program that muxcore does not know."""

import os

import pytest
from support.harness import cli

import muxcore
from muxcore.testing import require, wait_until

GDB = r"""
programs = ["gdb"]
box = { start = '^\(gdb\) ' }

[[rule]]
activity = "blocked"
line = '\(y or (n|\[n\])\) $|^--Type <RET> for more'

[[rule]]
activity = "idle"
box = true

[[rule]]
activity = "working"
screen = '^\(gdb\) \S'
"""


@pytest.mark.sample("tmux")
@pytest.mark.parametrize("backend", ["tmux", "pty"])
def test_it_gives_the_activity_and_safe_messages(sandbox, backend):
    require("gdb")
    require("tmux")
    os.environ["XDG_CONFIG_HOME"] = str(sandbox.home / "config")
    manifest = sandbox.write("config/muxcore/agents/debugger.toml", GDB)
    gdb = muxcore.launch(["gdb", "-q", "-nx"], backend=backend, cwd=sandbox.home)

    def takes_no_message(activity, cause):
        wait_until(lambda: gdb.status().activity == activity, activity)
        with pytest.raises(muxcore.TimedOut, match=cause):
            gdb.send("y", timeout=1)

    long = "x" * 450  # it wraps
    assert gdb.send(f"shell echo {long} > long").state == "delivered"
    wait_until(lambda: sandbox.read("long") == f"{long}\n", "the command to run")

    assert gdb.send("shell echo 1 > lines\n# a second line").state == "delivered"
    wait_until(lambda: sandbox.read("lines") == "1\n", "the text of two lines to be submitted")

    gdb.send("shell until [ -e go ]; do sleep 0.1; done")
    takes_no_message("working", "working")
    sandbox.write("go", "")

    gdb.send("break main")
    takes_no_message("blocked", "dialog")
    assert "Make breakpoint pending" in gdb.status().dialog
    explained = cli("agents", "--explain", gdb.id).stdout
    assert f"rule 1 of {manifest}: its line has '(y or [n]) '" in explained
    gdb.keys("n", "Enter")

    wait_until(lambda: gdb.explain().box == "empty", "its prompt")
    gdb.keys(*"half", "Home")
    takes_no_message("idle", "draft")

    manifest.write_text(GDB.replace("box = true", "bocks = true"))
    with pytest.raises(muxcore.MuxcoreError, match=r"debugger\.toml: rule 2: unknown key 'bocks'"):
        gdb.send("y", timeout=1)
    assert "unknown key 'bocks'" in cli("agents").stdout
