"""A clock that jumps, a server that dies early, and state that is deleted under a driver."""

import shutil

import pytest
from support.harness import PATIENCE
from support.plans import held, history, job, step

import muxcore
from muxcore.testing import wait_until

# The driver's wall clock is off by this much once ~/jump exists.
JUMP = """
import os, time
now = time.time
time.time = lambda: now() + {} * os.path.exists(os.path.expanduser("~/jump"))
"""


def test_a_jump_back_puts_off_no_timeout_or_delay(harness):
    slow = step("a", "touch ~/jump; await never", timeout="2s", retries=1, retry_delay="1s")
    assert (
        harness.cli("run", harness.plan(job("j", slow)), preamble=JUMP.format(-3600)).returncode
        == 1
    )
    assert harness.status().jobs[0].reason == "step a timed out (2 tries)"


def test_a_step_whose_server_dies_before_it_starts_is_dispatched_again(harness):
    harness.sandbox.use_shell("bash", "[ -s ~/release-shell ] || hold shell")
    driver = harness.start("run", harness.plan(job("a")))
    wait_until(lambda: harness.log() == ["shell"], "the pane to open")
    harness.server().kill()
    wait_until(lambda: harness.log() == ["shell"] * 2, "another pane to open")
    harness.release("shell")
    assert (driver.wait(), history(harness.status())) == (0, [("a", "failed"), ("a", "exited")])


@pytest.mark.sample("resume")
@pytest.mark.parametrize("words", [["resume"], ["run", "--fresh"]], ids=["resume", "fresh"])
def test_the_panes_of_revoked_launches_close(harness, words):
    harness.sandbox.use_shell("bash", "[ -s ~/release-shell ] || hold shell")
    plan = harness.plan(job("a"))
    opened = "SELECT 1 FROM launches WHERE pane IS NOT NULL"
    for count in (1, 2, 3):
        driver = harness.start("run", plan)
        wait_until(
            lambda n=count: harness.log().count("shell") == n == len(harness.sql(opened)), "a pane"
        )
        driver.kill()
        driver.wait()
    harness.release("shell")
    assert harness.cli(*words, plan).returncode == 0
    assert harness.panes() == []
    muxcore.prune()
    assert muxcore.index(all=True) == muxcore.Index((), ())


@pytest.mark.parametrize("doomed", ["launches", ".", "journal.db"])
@pytest.mark.parametrize("pending", [False, True], ids=["running", "pending"])
def test_state_deleted_under_a_live_driver_halts_it(harness, doomed, pending):
    harness.sandbox.use_shell("bash", "hold shell" if pending else "")
    plan = harness.plan(job("j", held("a", start_timeout="8s", retries=1), step("b")))
    driver = harness.start("run", plan)
    wait_until(harness.log, "a start")
    if not pending:
        harness.await_step("a")
    # Moved away first, because a directory that is still being written to cannot be removed.
    path = (harness.sandbox.state_dir / doomed).resolve().rename(harness.home / "trash")
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    harness.release("a")
    assert driver.wait(PATIENCE) == 4, harness.printed()
    assert harness.log() == ["shell" if pending else "a"]
