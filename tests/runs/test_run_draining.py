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
from run_rig import MUXCORE, held, history, is_alive, job, states, step

import muxcore
from muxcore.testing import wait_until


@pytest.fixture
def plan(rig):
    return rig.plan(job("j", held("a"), step("b")), job("c"))


@pytest.fixture
def terminal(rig, plan):
    """A shell on a real terminal, driving the plan in the foreground."""

    def heed_hang_ups():  # the tests themselves may be running under nohup
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    with pexpect.spawn("bash --norc", timeout=60, preexec_fn=heed_hang_ups) as shell:
        shell.sendline(f"{shlex.join([*MUXCORE, 'run', plan])}; echo status=$?")
        rig.await_step("a")
        yield shell


def ask_to_drain(rig, driver, how, *options):
    if how == "drain":
        assert rig.cli("drain", rig.path, *options).returncode == 0
    else:
        driver.terminate()


def assert_resumes_with_no_repeat(rig):
    rig.release("a")
    assert rig.run().resume().state == "done"
    assert rig.log() == ["a", "b", "c"]


def assert_left_in_flight(rig):
    run = rig.status()
    assert (run.state, history(run)) == ("interrupted", [("a", "running")])
    assert states(run) == {"j": "interrupted", "c": "not_started"}
    assert_resumes_with_no_repeat(rig)


@pytest.mark.parametrize("how", ["SIGTERM", "drain"])
def test_a_short_step_finishes_and_the_next_does_not_start(rig, plan, how):
    driver = rig.drive(until="a")
    ask_to_drain(rig, driver, how)
    rig.await_printed("draining")
    rig.release("a")
    assert driver.wait() == 75
    assert history(rig.status()) == [("a", "exited")]
    assert_resumes_with_no_repeat(rig)


@pytest.mark.parametrize(("how", "grace"), [("SIGTERM", "1s"), ("drain", "1h")])
def test_a_long_step_outlives_the_drain(rig, plan, how, grace):
    driver = rig.drive("run", plan, "--grace", grace, until="a")
    ask_to_drain(rig, driver, how, "--grace", "1s")
    assert driver.wait(60) == 75
    assert_left_in_flight(rig)


def test_a_drain_during_the_last_step_ends_the_run(rig):
    driver = rig.drive("run", rig.plan(job("j", held("a"))), until="a")
    driver.terminate()
    rig.await_printed("draining")
    rig.release("a")
    assert (driver.wait(), rig.status().state, rig.panes()) == (0, "done", [])


def test_ctrl_c_drains_and_a_second_ends_the_wait(rig, terminal):
    terminal.expect("Ctrl-C drains")
    terminal.sendintr()
    terminal.expect("draining")
    assert rig.status().state == "running"
    terminal.sendintr()
    terminal.expect("status=75")
    assert_left_in_flight(rig)


def test_a_closed_terminal_changes_nothing(rig, terminal):
    owner = rig.status().owner
    terminal.ptyproc.fileobj.close()
    wait_until(lambda: not terminal.isalive(), "the shell to hang up")
    rig.release("a")
    run = rig.run().wait()
    assert (run.state, run.generation, rig.log()) == ("done", 1, ["a", "b", "c"])
    wait_until(lambda: not is_alive(owner), "the driver to exit")


@pytest.mark.parametrize(("number", "status"), [(signal.SIGHUP, 0), (signal.SIGINT, 75)])
def test_a_terminals_signal_that_kills_a_call_to_tmux_spends_no_retry(rig, number, status):
    tmux = shutil.which("tmux")
    rig.sandbox.script(  # a stand-in that delays the real one
        "tmux",
        f'case "$*" in *new-session*) [ -s ~/release-tmux ] || hold tmux;; esac; exec {tmux} "$@"',
    )
    driver = rig.start("run", rig.plan(job("a")))
    wait_until(lambda: rig.log() == ["tmux"], "the call")
    os.killpg(driver.pid, number)
    rig.release("tmux")
    assert driver.wait() == status
    assert (rig.run().resume().state, rig.log().count("a")) == ("done", 1)


def test_a_wait_that_times_out_or_is_killed_stops_nothing(rig, plan):
    assert rig.cli("run", "--detach", plan).returncode == 0
    killed = rig.start("wait", plan)
    rig.await_step("a")
    assert rig.cli("wait", plan, "--timeout", "200ms").returncode == 124
    os.killpg(killed.pid, signal.SIGKILL)
    rig.release("a")
    assert rig.cli("wait", plan).returncode == 0
    assert rig.log() == ["a", "b", "c"]


def test_a_detached_driver_drains_and_the_request_dies_with_it(rig, plan):
    run = muxcore.run(plan, detach=True)
    rig.await_step("a")
    assert run.drain(0)
    assert rig.cli("wait", plan).returncode == 75
    assert "nothing to drain" in rig.cli("drain", plan).stderr
    assert_left_in_flight(rig)


def test_cancelling_a_python_driver_leaves_its_step_running(rig, plan):
    cancel = threading.Event()
    with ThreadPoolExecutor() as pool:
        pool.submit(muxcore.run, plan, cancel=cancel)
        rig.await_step("a")
        cancel.set()
    assert_left_in_flight(rig)


def test_a_signal_drains_every_run_of_a_bare_resume(rig):
    for name in "xy":
        rig.plan(job(name, held(name), step("never")), file=f"{name}.toml")
        rig.crash_in(name)
    driver = rig.start("resume", "--grace", "1s")
    wait_until(lambda: rig.printed().count("adopted") == 2, "both steps to be adopted")
    for number in (signal.SIGSTOP, signal.SIGTERM, signal.SIGCONT):  # as `kill %1` does
        driver.send_signal(number)
    assert driver.wait(60) == 75
    assert rig.log() == ["x", "y"]


def test_a_frozen_terminal_holds_up_no_step(rig, terminal):
    terminal.sendcontrol("s")
    rig.release("a")
    rig.await_step("c")
    assert rig.run().wait(60).state == "done"
    terminal.sendcontrol("q")
    terminal.expect("status=0")


def test_a_step_that_succeeded_before_an_abort_is_not_retried(rig, plan):
    rig.crash_in("a")
    rig.release("a")
    rig.launch().wait(60)
    assert rig.run().abort().state == "aborted"
    assert rig.run().resume(retry=["j"]).state == "done"
    assert rig.log() == ["a", "b", "c"]


def test_an_ended_run_says_how_to_run_it_anew(rig):
    plan = rig.plan(job("a"))
    assert ["--fresh" in rig.cli("run", plan).stderr for _ in range(2)] == [False, True]


def test_a_bare_resume_puts_its_error_in_the_json(rig, plan):
    rig.crash_in("a")
    os.unlink(plan)
    done = rig.cli("resume", "--json")
    assert (done.returncode, "cannot read" in json.loads(done.stdout)["error"]) == (2, True)
