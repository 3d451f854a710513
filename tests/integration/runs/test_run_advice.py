"""Every command that a stuck job or a refusal suggests works when it is pasted into a shell."""

import json
import re
import subprocess

import pytest
from support.harness import PATIENCE
from support.plans import held, job, step

import muxcore
from muxcore.testing import wait_until

NAME = "-it's a $job"
MENDED = "log tried; test -e ~/mended"
BYSTANDER = job("other", step("stay", ["await", "never"]))
GOES_ON = {"continue_with": ["log"]}
STUCK = {
    "failed": step("s", MENDED),
    "failed, and can continue": step("s", MENDED, **GOES_ON),
    "failed verify": step("s", verify=MENDED),
    "timed out": step("s", f"{MENDED} || await never", timeout="3s"),
    "could not start": step("s", ["mended"], **GOES_ON),
    "has no directory": step("s", cwd="later"),
    "lost": step("s", f"{MENDED} || kill -9 $PPID", on_interrupt="park"),
    "aborted": step("s", f"{MENDED} || muxcore abort $MUXCORE_LAUNCH_ID & wait"),
}


def commands(text):
    return re.findall(r"`(muxcore [^`]*)`", text)


def paste(command):
    done = subprocess.run(["bash", "-c", command], capture_output=True, text=True, cwd="/")
    assert done.returncode == 0, f"{command}\n{done.stderr}"


@pytest.mark.sample(
    "failed-driven",
    "failed, and can continue-no driver",
    "failed verify-driven",
    "timed out-no driver",
    "could not start-driven",
    "has no directory-no driver",
    "lost-driven",
    "aborted-no driver",
)
@pytest.mark.parametrize("driven", [True, False], ids=["driven", "no driver"])
@pytest.mark.parametrize("stuck", STUCK.values(), ids=STUCK)
def test_the_advice_for_a_stuck_job(harness, stuck, driven):
    ways = 2 if "continue_with" in stuck else 1
    names = [f"{NAME}{way}" for way in range(ways)]
    jobs = [job(name, stuck) for name in names] + [BYSTANDER] * driven
    run = muxcore.up(harness.plan(*jobs, parallel=3))
    advised = [commands(run.job(name).wait(PATIENCE).action) for name in names]
    if not driven:
        run.wait(PATIENCE)
        if harness.panes():
            harness.server().kill()  # by morning the panes may be gone too
    harness.allow("mended")
    harness.sandbox.script("mended", "true")
    (harness.home / "later").mkdir()
    for way, name in enumerate(names):
        looks, remedy = advised[way][:-ways], advised[way][-ways:][way]
        for command in (*looks, remedy):
            paste(command)
        wait_until(lambda name=name: run.job(name).state == "done", f"{remedy} to finish the job")
        if not driven:
            run.wait(PATIENCE)
    assert (run.status().generation == 1) == driven


def test_the_advice_of_an_interrupted_and_of_an_aborted_run(harness):
    harness.plan(job("a", held("a")), job("b"))
    harness.crash_in("a")
    run = harness.run()
    [resume] = {command for each in run.status().jobs for command in commands(each.action)}
    paste(f"{resume} --detach")
    a, b = run.abort().jobs
    harness.release("a")
    for command in commands(b.action) + commands(a.action):
        paste(command)
        run.wait(PATIENCE)
    assert (run.state, harness.log()) == ("done", ["a", "b", "a"])


def test_a_replaced_run_advises_nothing(harness):
    old = muxcore.run(harness.plan(job("j", step("a", ["false"]))))
    muxcore.run(harness.path, fresh=True)
    assert commands(old.job().status().action) == []


def test_the_advice_of_refusals_under_a_live_driver(harness):
    plan = harness.plan(job("j", held("a")), file="my plan.toml")
    muxcore.up(plan)
    harness.await_step("a")
    [restart] = commands(harness.cli("retry", f"{plan}:j").stderr)
    paste(restart)
    harness.await_step("a", 2)
    hand_over, take_over, wait = commands(harness.cli("run", plan).stderr)
    paste(hand_over)
    paste(f"{take_over} --detach")
    [anew] = commands(harness.cli("up", harness.plan(job("j"), file="my plan.toml")).stderr)
    paste(anew)
    paste(wait)
    [repeat] = commands(harness.cli("add", plan, "--name", "j", "--", "true").stderr)
    paste(repeat)
    harness.await_step("j", 2)


def test_advice_keeps_the_state_directory_that_was_asked_for(harness):
    def there(*words):
        return harness.cli("--state-dir", "other state", *words)

    plan = harness.plan(job("j", step("s", MENDED, **GOES_ON)))
    printed = commands(there("run", plan).stdout)
    [parked] = json.loads(there("status", plan, "--json").stdout)["jobs"]
    event = json.loads(there("events", "--only", "job.parked", "--json").stdout)
    assert printed == commands(parked["action"]) == commands(event["action"])
    assert "--state-dir" in commands(there("watch").stderr)[0]
    look, _, go_on = printed
    harness.allow("mended")
    paste(look)
    paste(go_on)
    assert there("wait", plan).returncode == 0
    refusal = there("add", plan, "--name", "j", "--json", "--", "true")
    [repeat] = commands(refusal.stderr)
    assert [repeat] == commands(json.loads(refusal.stdout)["error"])
    paste(repeat)
    assert there("wait", plan).returncode == 0
    assert harness.log() == ["tried", "MESSAGE", "tried"]


def test_the_advice_of_a_run_whose_records_are_corrupt(harness):
    harness.plan(job("j", held("a")))
    harness.crash_in("a")
    harness.sql("UPDATE jobs SET steps_done = 9")
    [anew] = commands(harness.status().jobs[0].action)
    harness.plan(job("j"))
    paste(anew)
    assert harness.log() == ["a", "j"]
