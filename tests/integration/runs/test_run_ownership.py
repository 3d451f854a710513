"""One driver at a time, and how another takes its place."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from support.harness import FAULTY, is_alive
from support.plans import held, job, step

import muxcore
from muxcore.runs import lease
from muxcore.testing import wait_until


@pytest.fixture
def plan(harness):
    return harness.plan(job("j", step("a"), held("b"), step("c")))


def await_suspension(driver):
    process = psutil.Process(driver.pid)
    wait_until(lambda: process.status() == psutil.STATUS_STOPPED, "the driver to be suspended")


def test_of_eight_drivers_started_at_once_one_runs(harness, plan):
    drivers = [harness.start("run", plan) for _ in range(8)]
    wait_until(lambda: sum(d.poll() is not None for d in drivers) == 7, "seven to be refused")
    (owner,) = (driver for driver in drivers if driver.poll() is None)
    harness.release("b")
    assert sorted(driver.wait() for driver in drivers) == [0] + [3] * 7
    assert harness.printed().count(f"driven by process {owner.pid}") == 7
    assert (harness.log(), harness.status().generation) == (["a", "b", "c"], 1)


def test_a_live_owner_refuses_every_other_way_in(harness, plan):
    harness.drive(until="b")
    (link := harness.sandbox.home / "link.toml").symlink_to(plan)
    for words in (["run", link], ["run", "--fresh", plan], ["resume", "--detach", plan]):
        assert harness.cli(*words).returncode == 3
    assert "nothing to resume" in harness.cli("resume").stderr
    assert is_alive(harness.pid("b"))


@pytest.mark.parametrize(("suspended", "status"), [(False, 75), (True, -signal.SIGKILL)])
def test_takeover(harness, plan, suspended, status):
    old = harness.drive(until="b")
    if suspended:
        old.send_signal(signal.SIGSTOP)
    new = harness.start("resume", "--takeover", plan)
    assert old.wait() == status
    harness.await_printed("adopted")
    harness.release("b")
    assert new.wait() == 0
    assert harness.log() == ["a", "b", "c"]
    dispatchers = [(each.generation, each.owner) for each in harness.status().jobs[0].attempts]
    assert dispatchers == [(1, old.pid), (1, old.pid), (2, new.pid)]


def test_takeover_from_a_driver_suspended_inside_a_journal_write(harness, plan):
    harness.release("b")
    old = harness.start("suspend_in_dispatch_of", "b", "run", plan, program=FAULTY)
    await_suspension(old)
    assert harness.status().state == "running"
    assert harness.cli("resume", "--takeover").returncode == 0
    assert old.wait() == -signal.SIGKILL
    assert harness.log() == ["a", "b", "c"]


def test_a_launch_that_is_pending_at_a_takeover_starts_once(harness):
    harness.sandbox.use_shell("bash", "[ -s ~/release-shell ] || hold shell")
    old = harness.start("run", harness.plan(job("a")))
    wait_until(lambda: harness.log() == ["shell"], "the pane to open")
    new = harness.start("resume", "--takeover", harness.path)
    assert old.wait() == 75
    harness.release("shell")
    assert new.wait() == 0
    assert harness.log().count("a") == 1


def test_a_takeover_that_would_be_refused_leaves_the_driver_alone(harness, plan):
    driver = harness.drive(until="b")
    assert harness.cli("resume", "--takeover", "--retry", "misspelt", plan).returncode == 2
    harness.plan(job("j", step("a", "edited"), held("b"), step("c")))
    assert harness.cli("resume", "--takeover", plan).returncode == 2
    harness.plan(job("j", step("a"), held("b"), step("c")), backend="tmxu")
    assert harness.cli("resume", "--takeover", plan).returncode == 2
    harness.release("b")
    assert driver.wait() == 0


def test_a_driver_replaced_behind_its_back_writes_and_starts_nothing(harness, plan):
    old = harness.drive(until="b")
    wait_until(lambda: harness.sql("SELECT 1 FROM launches WHERE pane_closed"), "its last write")
    old.send_signal(signal.SIGSTOP)
    await_suspension(old)
    shutil.rmtree(harness.sandbox.state_dir / "drivers")  # so only the generation protects the run
    new = harness.start("resume", plan)
    harness.await_printed("adopted")
    new.kill()
    new.wait()
    harness.release("b")
    harness.job_launch().wait()
    before = harness.dump()
    old.send_signal(signal.SIGCONT)
    assert old.wait() == 3
    assert (harness.dump(), harness.log()) == (before, ["a", "b"])


@pytest.mark.parametrize("lock_is_held", [False, True])
def test_a_process_that_has_a_dead_owners_pid_is_never_signalled(
    harness, plan, lock_is_held, monkeypatch
):
    harness.crash_in("b")
    harness.release("b")
    bystander = subprocess.Popen(["sleep", "600"])
    (lock,) = harness.sandbox.state_dir.glob("drivers/*.lock")
    identity, *traits = json.loads(lock.read_text())
    lock.write_text(json.dumps([f"{bystander.pid}/{identity.partition('/')[2]}", *traits]))
    harness.sql(f"UPDATE runs SET owner = {bystander.pid}")
    if lock_is_held:
        monkeypatch.setattr(lease, "ANSWER_SECONDS", 0.2)
        descriptor = lease.try_lock(lock)
        with pytest.raises(muxcore.Refused, match="does not answer"):
            harness.run().resume(takeover=True)
        os.close(descriptor)
    assert not harness.run().drain()
    assert harness.status().owner is None
    assert harness.run().resume(takeover=True).state == "done"
    assert bystander.poll() is None


def test_a_python_driver_gives_way_to_a_takeover(harness, plan):
    cancel = threading.Event()
    with ThreadPoolExecutor() as pool:
        old = pool.submit(muxcore.run, plan, cancel=cancel)
        harness.await_step("b")
        assert harness.cli("resume", "--takeover", "--detach", plan).returncode == 0
        run = old.result()
    assert not cancel.is_set(), "the caller's event may be shared with other work"
    harness.release("b")
    assert (run.wait().state, harness.log()) == ("done", ["a", "b", "c"])


def test_a_hung_python_driver_is_not_killed(harness, plan, monkeypatch):
    program = (sys.executable, "-c", "import muxcore, sys; muxcore.run(sys.argv[1])")
    host = harness.drive(plan, until="b", program=program)
    host.send_signal(signal.SIGSTOP)
    monkeypatch.setattr(lease, "ANSWER_SECONDS", 0.2)
    with pytest.raises(muxcore.Refused, match=f"process {host.pid} .* does not answer"):
        harness.run().resume(takeover=True)
    assert host.poll() is None


def test_a_child_forked_by_a_python_driver_does_not_keep_the_run(harness):
    source = (
        "import muxcore, os, signal, sys\n"
        "def fork(_):\n"
        "    if not os.fork(): signal.pause()\n"
        "muxcore.run(sys.argv[1], progress=fork)"
    )
    plan = harness.plan(job("j", step("a", ["false"])))
    assert harness.start(plan, program=(sys.executable, "-c", source)).wait() == 0
    assert harness.run().resume().generation == 2


def test_a_wait_lasts_through_a_takeover(harness, plan, monkeypatch):
    old, run, waits = harness.drive(until="b"), harness.run(), []
    dislodge = lease.Lease._press_to_leave

    def dislodge_and_wait_in_the_gap(taker, owner, waited):
        dislodge(taker, owner, waited)
        old.wait()
        waits.append(harness.cli("wait", plan, "--timeout", "300ms").returncode)

    monkeypatch.setattr(lease.Lease, "_press_to_leave", dislodge_and_wait_in_the_gap)
    run.resume(takeover=True, detach=True)
    harness.release("b")
    assert (waits, run.wait().state) == ([124], "done")
