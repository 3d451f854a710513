"""Whatever dies, and whenever, no step is skipped and no finished step is repeated."""

import contextlib
import itertools
import json
import random
import signal

import psutil
import pytest
from support.harness import FAULTY, FULL, is_alive
from support.plans import held, history, job, states, step

import muxcore
from muxcore.testing import wait_until


def test_a_step_finds_its_dispatch_already_in_the_journal(harness):
    harness.sandbox.python_script(
        "look",
        "import json, os, sqlite3\n"
        "journal = sqlite3.connect(os.path.expandvars('$MUXCORE_STATE_DIR/journal.db'))\n"
        "row = journal.execute('''SELECT step, kind, launch, attempts.owner, runs.owner\n"
        "    FROM jobs JOIN attempts ON in_flight = attempts.number\n"
        "    JOIN runs ON runs.id = jobs.run JOIN launches ON launches.id = launch''').fetchone()\n"
        "print(json.dumps([row, os.getenv('MUXCORE_LAUNCH_ID')]), file=open('seen', 'a'))",
    )
    harness.sandbox.use_shell("bash", "look")  # a late write could still beat the step's look
    driver = harness.start("run", harness.plan(job("j", step("s", ["look"], verify=["look"]))))
    assert driver.wait() == 0
    seen = map(json.loads, harness.sandbox.read("seen").splitlines())
    for kind in ("command", "verify"):
        (before_start, _), (row, own_id) = next(seen), next(seen)
        assert before_start == row == ["s", kind, own_id, driver.pid, driver.pid]


def test_a_driver_killed_at_each_write_and_side_effect(harness):
    for number in itertools.count(0, 1 if FULL else 26):
        harness.sandbox.write("log", "")
        first = job("first", step("a", verify=["log", "a-verify"]), step("b"))
        plan = harness.plan(first, job("c", needs=["first"]), file=f"{number}.toml")
        status = harness.start("kill_at_effect", number, "run", plan, program=FAULTY).wait()
        assert status in (0, -signal.SIGKILL), harness.printed()
        assert muxcore.run(plan).state == "done", number
        assert harness.log() == ["a", "a-verify", "b", "c"], number
        if status == 0:
            break
    assert number > 50, "the injection has stopped finding the driver's writes"


def test_a_driver_killed_at_random_moments(harness):
    chance = random.Random(4)
    kills_left = 200 if FULL else 8
    for number in itertools.count():
        harness.sandbox.write("log", "")
        names = {name: [f"{name}{n}" for n in range(4)] for name in "xy"}
        jobs = [job(name, *map(step, steps)) for name, steps in names.items()]
        plan = harness.plan(*jobs, parallel=2, file=f"{number}.toml")
        while kills_left:
            moment = chance.uniform(0, 0.3)
            if (
                status := harness.start("kill_after", moment, "run", plan, program=FAULTY).wait()
            ) == 0:
                break
            assert status == -signal.SIGKILL, harness.printed()
            kills_left -= 1
        assert muxcore.run(plan).state == "done"
        assert sorted(harness.log(), key=lambda name: name[0]) == names["x"] + names["y"]
        if not kills_left:
            break


@pytest.mark.smoke
@pytest.mark.parametrize("backend", ["tmux", "pty"])
def test_a_step_that_outlives_its_driver_is_adopted(harness, backend):
    harness.plan(job("j", step("a"), held("b"), step("c")), backend=backend)
    harness.crash_in("b")
    dead = harness.status()
    assert (dead.state, dead.owner, states(dead)) == ("interrupted", None, {"j": "interrupted"})
    driver = harness.start("resume", harness.path)
    harness.await_printed("adopted")
    live = harness.status()
    assert (live.state, live.owner, live.generation) == ("running", driver.pid, 2)
    harness.release("b")
    assert driver.wait() == 0
    assert harness.log() == ["a", "b", "c"]
    assert harness.status().backend == backend


@pytest.mark.sample("restart-False", "park-True")
@pytest.mark.parametrize("rebooted", [False, True])
@pytest.mark.parametrize("on_interrupt", ["restart", "park"])
def test_after_a_power_cut_only_the_step_in_flight_is_interrupted(harness, on_interrupt, rebooted):
    steps = [step("a"), held("b"), step("c")]
    harness.plan(job("j", *({**each, "on_interrupt": on_interrupt} for each in steps)))
    if rebooted:
        harness.drive("boot", "earlier", "run", harness.path, until="b", program=FAULTY)
    else:
        harness.drive(until="b")
    harness.sandbox.end_processes()
    harness.release("b")
    run = harness.run().resume()
    assert history(run)[:2] == [("a", "exited"), ("b", "lost")]
    if on_interrupt == "restart":
        assert (run.state, harness.log()) == ("done", ["a", "b", "b", "c"])
    else:
        assert (run.state, harness.log()) == ("parked", ["a", "b"])
        assert "step b was interrupted" in run.jobs[0].reason


@pytest.mark.parametrize("driver_first", [True, False])
def test_a_clean_reboot_loses_the_step_and_spends_no_retry(harness, driver_first):
    driver = harness.drive(
        "run", harness.plan(job("j", held("a", retries=0), step("b"))), until="a"
    )
    everything = sorted(
        harness.sandbox.processes(), key=lambda p: (p.pid == driver.pid) != driver_first
    )
    for process in everything:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.terminate()
    assert driver.wait() == 75
    harness.sandbox.end_processes()
    harness.release("a")
    run = harness.run().resume()
    assert (run.state, history(run)) == ("done", [("a", "lost"), ("a", "exited"), ("b", "exited")])


@pytest.mark.sample("words0")
@pytest.mark.parametrize("words", [["resume"], ["run", "--fresh"]])
def test_what_a_lost_step_left_running_is_ended_before_it_restarts(harness, words):
    harness.plan(job("j", step("a", "[ -s ~/release-a ] || { nohup hold child & hold a; }")))
    harness.crash_in("a")
    harness.await_step("child")
    harness.kill_pane()
    wait_until(lambda: history(harness.status()) == [("a", "lost")], "the step to be lost")
    assert is_alive(harness.pid("child"))
    harness.release("a")
    assert harness.cli(*words, harness.path).returncode == 0
    assert not is_alive(harness.pid("child"))


def test_a_long_plan_holds_no_more_files_at_its_end_than_at_its_start(harness):
    names = [f"s{number}" for number in range(1000 if FULL else 20)]
    steps = [step("warm-up"), held("early"), *map(step, names), held("late")]
    driver = harness.drive("run", harness.plan(job("j", *steps)), until="early")
    process = psutil.Process(driver.pid)
    wait_until(lambda: len(harness.panes()) == 1, "the first pane to be closed")
    files, threads = process.num_fds(), process.num_threads()
    harness.release("early")
    wait_until(lambda: "late" in harness.log(), "the last step", timeout=60 + len(names))
    # One to spare: the first count may have fallen between two waits.
    wait_until(lambda: process.num_fds() <= files + 1, "open files to come back down")
    wait_until(lambda: process.num_threads() <= threads + 1, "threads to come back down")
    harness.release("late")
    assert driver.wait() == 0
    assert harness.log() == ["warm-up", "early", *names, "late"]
    assert harness.panes() == []
