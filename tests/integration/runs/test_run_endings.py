"""How steps end with no driver there: a power cut, a timeout, and an abort that cannot."""

import json
import signal
import subprocess
import sys

import psutil
import pytest
from support.harness import PATIENCE, await_end, cli, is_alive
from support.plans import held, job, step

import muxcore
from muxcore.launches.folder import LaunchFolder
from muxcore.system.processes import kernel
from muxcore.testing import wait_until

# Runs a runner, and prints each path that it syncs, with what an observer would see at that time.
SPY = """
import json, os, pathlib, posix, runpy, sys
from muxcore.launches.folder import LaunchFolder
folder = LaunchFolder(pathlib.Path(sys.argv[1]), "id")
def spy(descriptor):
    print(json.dumps([os.fstat(descriptor).st_ino, folder.notes("").ended_at]), flush=True)
posix.fsync = spy
import fcntl
vars(fcntl).pop("F_FULLFSYNC", None)
runpy.run_path(str(folder / "runner.00"))
"""
# A stand-in for another user's process, which may not be signalled.
FORBID = """
import os, muxcore.launches.family as stopping
stopping.GRACE_SECONDS = stopping._KILL_SECONDS = 0.2
kill = os.kill
def forbidding(pid, number):
    if pid == {}:
        raise PermissionError
    kill(pid, number)
os.kill = forbidding
"""


def test_an_ending_is_synced_before_it_can_be_seen(sandbox):
    sandbox.state_dir.mkdir(exist_ok=True)
    folder = LaunchFolder(sandbox.state_dir, "id")
    folder.create(["true"], "/", {}, close=False)
    argv = [sys.executable, "-c", SPY, sandbox.state_dir]
    printed = subprocess.check_output(argv, stdin=subprocess.DEVNULL, timeout=PATIENCE)
    seen = dict(map(json.loads, printed.splitlines()))
    needed = (folder / "ending", folder.path, folder.path.parent)
    assert seen.items() >= {path.stat().st_ino: None for path in needed}.items()
    assert folder.notes("").exit_code == 0


@pytest.mark.parametrize(("status", "state"), [(0, "done"), (1, "parked")])
def test_the_ending_alone_is_enough_after_a_power_cut(harness, status, state):
    harness.plan(job("job", held("once")))
    harness.crash_in("once")
    [folder] = harness.sandbox.state_dir.glob("launches/*")
    harness.release("once", status)
    wait_until(lambda: "exited" in (folder / "events").read_text(), "the ending")
    harness.sandbox.end_processes()
    for path in folder.iterdir():
        if path.is_file() and path.name != "ending":
            path.write_bytes(b"")
    harness.sql("UPDATE launches SET boot = 'earlier', state = 'pending', process = NULL")
    assert (muxcore.run(harness.path).status().state, harness.log()) == (state, ["once"])


def left_to_run_over(harness, **keys):
    """The pid of a step that has outlived first its driver and then its timeout."""
    harness.plan(job("job", held("slow", timeout="3s", **keys)))
    harness.crash_in("slow")
    overdue = kernel.now() + 3
    wait_until(lambda: kernel.now() > overdue, "the timeout to pass")
    return harness.pid("slow")


@pytest.mark.parametrize("verb", ["status", "events"])
def test_whoever_looks_enforces_a_timeout(harness, verb):
    pid = left_to_run_over(harness)
    assert cli(verb).returncode == 0
    assert not is_alive(pid)
    assert muxcore.run(harness.path).status().jobs[0].reason == "step slow timed out"


@pytest.mark.parametrize("looker", ["wait", "events"])
def test_so_does_whoever_was_looking_already(harness, looker):
    harness.plan(job("job", held("slow", timeout="3s")))
    harness.crash_in("slow")
    [[launch_id]] = harness.sql("SELECT id FROM launches")
    harness.start(*(["wait", launch_id] if looker == "wait" else ["events", "--follow"]))
    wait_until(lambda: not is_alive(harness.pid("slow")), "the step to be stopped", 20)


@pytest.mark.parametrize("is_ready", [True, False], ids=["ready", "not ready"])
def test_a_service_is_stopped_only_if_it_is_still_not_ready(harness, is_ready):
    pid = left_to_run_over(harness, ready={"command": "test -e healthy"})
    if is_ready:
        harness.allow("healthy")
    cli("status")
    (harness.home / "healthy").unlink(missing_ok=True)
    cli("status")
    assert is_alive(pid) == is_ready


@pytest.mark.sample("launch-command", "run-child")
@pytest.mark.parametrize("survivor", ["command", "child"])
@pytest.mark.parametrize("kind", ["launch", "run"])
def test_abort_names_what_it_could_not_end(harness, kind, survivor):
    script = "echo $$ > pid-command; env -i /bin/sleep 300 & echo $! > pid-child; exec hold step"
    command = ["sh", "-c", script]
    if kind == "run":
        ref = harness.plan(job("job", step("step", command)))
        harness.crash_in("step")
    else:
        ref = harness.launch(*command).id
        harness.await_step("step")
    process = psutil.Process(harness.pid(survivor))
    for _ in range(2):
        done = harness.cli("abort", ref, preamble=FORBID.format(process.pid))
        assert done.returncode == 3
        assert f"{process.pid} ({process.name()})" in done.stderr
    process.send_signal(signal.SIGKILL)
    await_end(process)
    assert harness.cli("abort", ref).returncode == 0
