"""The macOS app, played by a STAND-IN. The real app has never run these tests."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import muxcore
from muxcore.testing import wait_until

STAND_IN = Path(__file__).with_name("cmux_app_stand_in.py")


@pytest.fixture
def enter_app(sandbox):
    def enter(mode, **variables):
        """Have a terminal's variables and be no descendant of the app, like a detached run."""
        sandbox.script("cmux", "echo 'cmux 0.65.2 (111)'")
        socket = str(sandbox.home / "app.sock")
        app = subprocess.Popen([sys.executable, STAND_IN, socket, mode], stdout=subprocess.PIPE)
        assert app.stdout.readline() == b"listening\n"
        os.environ.update(CMUX_SOCKET_PATH=socket, CMUX_SURFACE_ID="CALLER", **variables)

    return enter


def requests(sandbox):
    noted = [json.loads(line) for line in sandbox.read("requests").splitlines()]
    return [request for request in noted if request[0] != "system.ping"]


def report():
    return next(report for report in muxcore.backends() if report.name == "cmux")


@pytest.mark.parametrize(
    ("mode", "variables"),
    [
        ("automation", {}),
        ("cmuxOnly", {"CMUX_SOCKET_CAPABILITY": "made-up-capability"}),
        ("password", {"CMUX_SOCKET_PASSWORD": "made-up-password"}),
    ],
)
def test_a_launch_opens_and_closes_a_workspace(sandbox, enter_app, mode, variables):
    enter_app(mode, **variables)
    launch = muxcore.launch(["sh", "-c", "exit 7"], name="seven")
    status = launch.wait(timeout=60)
    launch.close()
    assert (status.backend, status.exit_code) == ("cmux", 7)
    [(_, created), closed] = requests(sandbox)
    assert created["focus"] is False
    assert closed == ["surface.close", {"surface_id": status.pane}]
    assert "never been run on the real app" in report().version


@pytest.mark.parametrize("hidden", [False, True], ids=["on-show", "out-of-sight"])
def test_a_split_that_gets_no_terminal_gives_way_to_a_workspace(sandbox, enter_app, hidden):
    enter_app("automation")
    if hidden:
        sandbox.write("out-of-sight", "")
    backend = muxcore.load_backend("cmux")
    pane = backend.split(muxcore.SplitRequest("/", {}, "t", time.monotonic() + 60, place="split"))
    assert backend.exists(pane)
    afterwards = ["surface.close", "workspace.create"] if hidden else []
    assert [method for method, _ in requests(sandbox)] == ["surface.split", *afterwards]
    assert requests(sandbox)[0][1]["surface_id"] == "CALLER"


@pytest.mark.parametrize(
    ("mode", "variables"),
    [("cmuxOnly", {}), ("password", {}), ("password", {"CMUX_SOCKET_PASSWORD": "wrong"})],
)
def test_a_caller_that_is_shut_out_is_told_why(enter_app, mode, variables):
    enter_app(mode, **variables)
    with pytest.raises(muxcore.MuxcoreError, match=r"will not let this process connect.*Mode"):
        muxcore.launch(["true"])
    assert "will not let this process connect" in report().error


def test_a_detached_run_that_is_shut_out_says_so(sandbox, enter_app):
    enter_app("cmuxOnly")
    plan = sandbox.write("plan.toml", '[[job]]\nname="j"\n[[job.step]]\nname="s"\ncommand="true"\n')
    said = subprocess.run(["muxcore", "run", "--detach", plan], capture_output=True, text=True)

    def told():
        status = subprocess.run(["muxcore", "status", "--json", plan], capture_output=True)
        return "which a detached run does not" in said.stderr + status.stdout.decode()

    wait_until(told, "the run to say that cmux refused it")
