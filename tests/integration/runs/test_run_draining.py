"""A drain starts nothing and stops nothing, and neither does a caller who leaves."""

import json
import os
import shlex
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pexpect
import pytest
from support.harness import MUXCORE, is_alive
from support.plans import held, history, job, states, step

import muxcore
from muxcore.testing import wait_until


@pytest.fixture
def plan(harness):
    return harness.plan(job("j", held("a"), step("b")), job("c"))


@pytest.fixture
def terminal(harness, plan):
    """A shell on a real terminal, driving the plan in the foreground."""

    def heed_hang_ups():  # the tests themselves may be running under nohup
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    with pexpect.spawn("bash --norc", timeout=60, preexec_fn=heed_hang_ups) as shell:
        shell.sendline(f"{shlex.join([*MUXCORE, 'run', plan])}; echo status=$?")
        harness.await_step("a")
        yield shell


def ask_to_drain(harness, driver, how, *options):
    if how == "drain":
        assert harness.cli("drain", harness.path, *options).returncode == 0
    else:
        driver.terminate()


def assert_resumes_with_no_repeat(harness):
    harness.release("a")
    assert harness.run().resume().state == "done"
    assert harness.log() == ["a", "b", "c"]


def assert_left_in_flight(harness):
    run = harness.status()
    assert (run.state, history(run)) == ("interrupted", [("a", "running")])
    assert states(run) == {"j": "interrupted", "c": "not_started"}
    assert_resumes_with_no_repeat(harness)


@pytest.mark.parametrize("how", ["SIGTERM", "drain"])
def test_a_short_step_finishes_and_the_next_does_not_start(harness, plan, how):
    driver = harness.drive(until="a")
    ask_to_drain(harness, driver, how)
    harness.await_printed("draining")
    harness.release("a")
    assert driver.wait() == 75
    assert history(harness.status()) == [("a", "exited")]
    assert_resumes_with_no_repeat(harness)


@pytest.mark.parametrize(("how", "grace"), [("SIGTERM", "1s"), ("drain", "1h")])
def test_a_long_step_outlives_the_drain(harness, plan, how, grace):
    driver = harness.drive("run", plan, "--grace", grace, until="a")
    ask_to_drain(harness, driver, how, "--grace", "1s")
    assert driver.wait(60) == 75
    assert_left_in_flight(harness)


def test_a_drain_during_the_last_step_ends_the_run(harness):
    driver = harness.drive("run", harness.plan(job("j", held("a"))), until="a")
    driver.terminate()
    harness.await_printed("draining")
    harness.release("a")
    assert (driver.wait(), harness.status().state, harness.panes()) == (0, "done", [])


def test_ctrl_c_drains_and_a_second_ends_the_wait(harness, terminal):
    terminal.expect("Ctrl-C drains")
    terminal.sendintr()
    terminal.expect("draining")
    assert harness.status().state == "running"
    terminal.sendintr()
    terminal.expect("status=75")
    assert_left_in_flight(harness)


def test_a_closed_terminal_changes_nothing(harness, terminal):
    owner = harness.status().owner
    terminal.ptyproc.fileobj.close()
    wait_until(lambda: not terminal.isalive(), "the shell to hang up")
    harness.release("a")
    run = harness.run().wait()
    assert (run.state, run.generation, harness.log()) == ("done", 1, ["a", "b", "c"])
    wait_until(lambda: not is_alive(owner), "the driver to exit")


@pytest.mark.parametrize(("number", "status"), [(signal.SIGHUP, 0), (signal.SIGINT, 75)])
def test_a_terminals_signal_that_kills_a_call_to_tmux_spends_no_retry(harness, number, status):
    tmux = shutil.which("tmux")
    harness.sandbox.script(  # a stand-in that delays the real one
        "tmux",
        f'case "$*" in *start-server*) [ -s ~/release-tmux ] || hold tmux;; esac; exec {tmux} "$@"',
    )
    driver = harness.start("run", harness.plan(job("a")))
    wait_until(lambda: harness.log() == ["tmux"], "the call")
    os.killpg(driver.pid, number)
    harness.release("tmux")
    assert driver.wait() == status
    assert (harness.run().resume().state, harness.log().count("a")) == ("done", 1)


def test_a_wait_that_times_out_or_is_killed_stops_nothing(harness, plan):
    assert harness.cli("run", "--detach", plan).returncode == 0
    killed = harness.start("wait", plan)
    harness.await_step("a")
    assert harness.cli("wait", plan, "--timeout", "200ms").returncode == 124
    os.killpg(killed.pid, signal.SIGKILL)
    harness.release("a")
    assert harness.cli("wait", plan).returncode == 0
    assert harness.log() == ["a", "b", "c"]


def test_a_detached_driver_drains_and_the_request_dies_with_it(harness, plan):
    run = muxcore.run(plan, detach=True)
    harness.await_step("a")
    assert run.drain(0)
    assert harness.cli("wait", plan).returncode == 75
    assert "nothing to drain" in harness.cli("drain", plan).stderr
    assert_left_in_flight(harness)


def test_cancelling_a_python_driver_leaves_its_step_running(harness, plan):
    cancel = threading.Event()
    with ThreadPoolExecutor() as pool:
        pool.submit(muxcore.run, plan, cancel=cancel)
        harness.await_step("a")
        cancel.set()
    assert_left_in_flight(harness)


def test_a_signal_drains_every_run_of_a_bare_resume(harness):
    for name in "xy":
        harness.plan(job(name, held(name), step("never")), file=f"{name}.toml")
        harness.crash_in(name)
    driver = harness.start("resume", "--grace", "1s")
    wait_until(lambda: harness.printed().count("adopted") == 2, "both steps to be adopted")
    for number in (signal.SIGSTOP, signal.SIGTERM, signal.SIGCONT):  # as `kill %1` does
        driver.send_signal(number)
    assert driver.wait(60) == 75
    assert harness.log() == ["x", "y"]


def test_a_frozen_terminal_holds_up_no_step(harness, terminal):
    terminal.sendcontrol("s")
    harness.release("a")
    harness.await_step("c")
    assert harness.run().wait(60).state == "done"
    terminal.sendcontrol("q")
    terminal.expect("status=0")


def test_an_ended_run_says_how_to_run_it_anew(harness):
    plan = harness.plan(job("a"))
    assert ["--fresh" in harness.cli("run", plan).stderr for _ in range(2)] == [False, True]


def test_a_bare_resume_puts_its_error_in_the_json(harness, plan):
    harness.crash_in("a")
    os.unlink(plan)
    os.mkdir(plan)
    done = harness.cli("resume", "--json")
    assert (done.returncode, "cannot read" in json.loads(done.stdout)["error"]) == (2, True)
