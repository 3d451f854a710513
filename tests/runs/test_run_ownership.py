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
from run_rig import FAULTY, held, is_alive, job, step

import muxcore
from muxcore.runs import ownership
from muxcore.testing import wait_until


@pytest.fixture
def plan(rig):
    return rig.plan(job("j", step("a"), held("b"), step("c")))


def await_suspension(driver):
    process = psutil.Process(driver.pid)
    wait_until(lambda: process.status() == psutil.STATUS_STOPPED, "the driver to be suspended")


def test_of_eight_drivers_started_at_once_one_runs(rig, plan):
    drivers = [rig.start("run", plan) for _ in range(8)]
    wait_until(lambda: sum(d.poll() is not None for d in drivers) == 7, "seven to be refused")
    (owner,) = (driver for driver in drivers if driver.poll() is None)
    rig.release("b")
    assert sorted(driver.wait() for driver in drivers) == [0] + [3] * 7
    assert rig.printed().count(f"driven by process {owner.pid}") == 7
    assert (rig.log(), rig.status().generation) == (["a", "b", "c"], 1)


def test_a_live_owner_refuses_every_other_way_in(rig, plan):
    rig.drive(until="b")
    (link := rig.sandbox.home / "link.toml").symlink_to(plan)
    for words in (["run", link], ["run", "--fresh", plan], ["resume", "--detach", plan]):
        assert rig.cli(*words).returncode == 3
    assert "nothing to resume" in rig.cli("resume").stderr
    assert is_alive(rig.pid("b"))


@pytest.mark.parametrize(("suspended", "status"), [(False, 75), (True, -signal.SIGKILL)])
def test_takeover(rig, plan, suspended, status):
    old = rig.drive(until="b")
    if suspended:
        old.send_signal(signal.SIGSTOP)
    new = rig.start("resume", "--takeover", plan)
    assert old.wait() == status
    rig.await_printed("adopted")
    rig.release("b")
    assert new.wait() == 0
    assert rig.log() == ["a", "b", "c"]
    dispatchers = [(each.generation, each.owner) for each in rig.status().jobs[0].attempts]
    assert dispatchers == [(1, old.pid), (1, old.pid), (2, new.pid)]


def test_takeover_from_a_driver_suspended_inside_a_journal_write(rig, plan):
    rig.release("b")
    old = rig.start("suspend_in_dispatch_of", "b", "run", plan, program=FAULTY)
    await_suspension(old)
    assert rig.status().state == "running"
    assert rig.cli("resume", "--takeover").returncode == 0
    assert old.wait() == -signal.SIGKILL
    assert rig.log() == ["a", "b", "c"]


def test_a_launch_that_is_pending_at_a_takeover_starts_once(rig):
    rig.sandbox.use_shell("bash", "[ -s ~/release-shell ] || hold shell")
    old = rig.start("run", rig.plan(job("a")))
    wait_until(lambda: rig.log() == ["shell"], "the pane to open")
    new = rig.start("resume", "--takeover", rig.path)
    assert old.wait() == 75
    rig.release("shell")
    assert new.wait() == 0
    assert rig.log().count("a") == 1


def test_a_takeover_that_would_be_refused_leaves_the_driver_alone(rig, plan):
    driver = rig.drive(until="b")
    assert rig.cli("resume", "--takeover", "--retry", "misspelt", plan).returncode == 2
    rig.plan(job("j", step("a", "edited"), held("b"), step("c")))
    assert rig.cli("resume", "--takeover", plan).returncode == 2
    rig.plan(job("j", step("a"), held("b"), step("c")), backend="tmxu")
    assert rig.cli("resume", "--takeover", plan).returncode == 2
    rig.release("b")
    assert driver.wait() == 0


def test_a_driver_replaced_behind_its_back_writes_and_starts_nothing(rig, plan):
    old = rig.drive(until="b")
    wait_until(lambda: rig.sql("SELECT 1 FROM launches WHERE pane_closed"), "its last write")
    old.send_signal(signal.SIGSTOP)
    await_suspension(old)
    shutil.rmtree(rig.sandbox.state_dir / "drivers")  # so only the generation protects the run
    new = rig.start("resume", plan)
    rig.await_printed("adopted")
    new.kill()
    new.wait()
    rig.release("b")
    rig.launch().wait()
    before = rig.dump()
    old.send_signal(signal.SIGCONT)
    assert old.wait() == 3
    assert (rig.dump(), rig.log()) == (before, ["a", "b"])


@pytest.mark.parametrize("lock_is_held", [False, True])
def test_a_process_that_has_a_dead_owners_pid_is_never_signalled(
    rig, plan, lock_is_held, monkeypatch
):
    rig.crash_in("b")
    rig.release("b")
    bystander = subprocess.Popen(["sleep", "600"])
    (lock,) = rig.sandbox.state_dir.glob("drivers/*.lock")
    identity, killable = json.loads(lock.read_text())
    lock.write_text(json.dumps([f"{bystander.pid}/{identity.partition('/')[2]}", killable]))
    rig.sql(f"UPDATE runs SET owner = {bystander.pid}")
    if lock_is_held:
        monkeypatch.setattr(ownership, "ANSWER_SECONDS", 0.2)
        descriptor = ownership.try_lock(lock)
        with pytest.raises(muxcore.Refused, match="does not answer"):
            rig.run().resume(takeover=True)
        os.close(descriptor)
    assert not rig.run().drain()
    assert rig.status().owner is None
    assert rig.run().resume(takeover=True).state == "done"
    assert bystander.poll() is None


def test_a_python_driver_gives_way_to_a_takeover(rig, plan):
    cancel = threading.Event()
    with ThreadPoolExecutor() as pool:
        old = pool.submit(muxcore.run, plan, cancel=cancel)
        rig.await_step("b")
        assert rig.cli("resume", "--takeover", "--detach", plan).returncode == 0
        run = old.result()
    assert not cancel.is_set(), "the caller's event may be shared with other work"
    rig.release("b")
    assert (run.wait().state, rig.log()) == ("done", ["a", "b", "c"])


def test_a_hung_python_driver_is_not_killed(rig, plan, monkeypatch):
    program = (sys.executable, "-c", "import muxcore, sys; muxcore.run(sys.argv[1])")
    host = rig.drive(plan, until="b", program=program)
    host.send_signal(signal.SIGSTOP)
    monkeypatch.setattr(ownership, "ANSWER_SECONDS", 0.2)
    with pytest.raises(muxcore.Refused, match=f"process {host.pid} .* does not answer"):
        rig.run().resume(takeover=True)
    assert host.poll() is None


def test_a_child_forked_by_a_python_driver_does_not_keep_the_run(rig):
    source = (
        "import muxcore, os, signal, sys\n"
        "def fork(_):\n"
        "    if not os.fork(): signal.pause()\n"
        "muxcore.run(sys.argv[1], progress=fork)"
    )
    plan = rig.plan(job("j", step("a", ["false"])))
    assert rig.start(plan, program=(sys.executable, "-c", source)).wait() == 0
    assert rig.run().resume().generation == 2


def test_a_wait_lasts_through_a_takeover(rig, plan, monkeypatch):
    old, run, waits = rig.drive(until="b"), rig.run(), []
    dislodge = ownership.Seat._dislodge

    def dislodge_and_wait_in_the_gap(seat, owner, waited):
        dislodge(seat, owner, waited)
        old.wait()
        waits.append(rig.cli("wait", plan, "--timeout", "300ms").returncode)

    monkeypatch.setattr(ownership.Seat, "_dislodge", dislodge_and_wait_in_the_gap)
    run.resume(takeover=True, detach=True)
    rig.release("b")
    assert (waits, run.wait().state) == ([124], "done")
