"""A state directory with little or no room, on a small file system of the test's own."""

import json
import subprocess
import sys

import pytest
from support.harness import FULL, is_alive

from muxcore.testing import wait_until


@pytest.fixture
def on_disk(harness):
    """Runs a line of sh where the state directory is a file system of 2 MB."""
    if sys.platform != "linux":
        pytest.skip("needs Linux's mount namespaces")
    harness.sandbox.state_dir.mkdir()
    script = "mount -t tmpfs -o size=2m none state && : > mounted && exec sleep 3600"
    holder = subprocess.Popen(["unshare", "-rm", "sh", "-c", script], cwd=harness.home)
    wait_until(lambda: (harness.home / "mounted").exists() or holder.poll(), "the mount")
    if holder.poll():
        pytest.skip("cannot mount a private file system")

    def run(line):
        enter = ["nsenter", "--preserve-credentials", "-U", "-m", "-w", "-t", str(holder.pid)]
        return subprocess.run([*enter, "sh", "-c", line], capture_output=True, text=True)

    return run


def leaving(kilobytes):
    return f"cat /dev/zero >> state/filler 2> /dev/null; truncate -s -{kilobytes}K state/filler"


def test_launch_never_reports_failure_for_a_command_that_runs(harness, on_disk):
    started = []
    for free in range(0, 201, 4 if FULL else 40):
        on_disk(f"rm -f state/filler; muxcore status; {leaving(free)}")
        done = on_disk(f"muxcore launch --timeout 5 -- log {free}")
        assert "Traceback" not in done.stderr
        if done.returncode == 0:
            assert done.stdout.strip()
            started.append(str(free))
    on_disk("rm state/filler; muxcore launch --wait -- log last")
    assert harness.log() == [*started, "last"]
    assert "200" in started


def test_status_abort_and_prune_work_with_no_room(harness, on_disk):
    on_disk("muxcore launch --name a -- await go; muxcore launch --name b -- sleep 600")

    def with_no_room(verb):
        done = on_disk(f"{leaving(0)}; muxcore {verb} --json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    assert [each["state"] for each in with_no_room("status")["launches"]] == ["running"] * 2
    harness.allow("go")
    assert with_no_room("wait a")["launches"][0]["state"] == "exited"
    assert with_no_room("abort b")["launches"][0]["state"] == "aborted"
    with_no_room("close a b")
    assert len(with_no_room("prune")["pruned"]) == 2


def test_a_run_can_be_aborted_though_the_disk_fills_again_and_again(harness, on_disk):
    on_disk("muxcore add q --name a --parallel 2 -- hold a; muxcore add q --name b -- hold b")
    wait_until(lambda: len(harness.log()) == 2, "both jobs")
    on_disk(leaving(0))
    harness.release("a")
    on_disk("muxcore wait q:a:main")
    on_disk(f"{leaving(0)}; muxcore close q:a")
    done = on_disk(f"{leaving(0)}; muxcore abort q")
    assert (done.returncode, is_alive(harness.pid("b"))) == (0, False), done.stderr
