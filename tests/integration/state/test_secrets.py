"""A secret rests in the state directory only while something needs it."""

import os
import subprocess

import pytest
from support.harness import PATIENCE
from support.plans import job, step

import muxcore

SECRET = "hunter2-5c1f"
SHOW = ["sh", "-c", 'log "${#TOKEN}$PLAIN"; test -e ~/mended']


def holders(harness, text=SECRET):
    """Through grep, as closing the journal in this process would drop SQLite's locks."""
    argv = ["grep", "-rlaF", "--devices=skip", text, harness.sandbox.state_dir]
    return subprocess.run(argv, capture_output=True, text=True).stdout.split()


@pytest.fixture(autouse=True)
def token(sandbox):
    os.environ["TOKEN"] = SECRET


def test_a_parked_job_keeps_no_secret_and_its_retry_brings_its_own(harness):
    harness.cli("add", "q", "--name", "j", "--env", "TOKEN", "--env", "PLAIN=p", "--", *SHOW)
    run = muxcore.get("q")
    assert (run.wait(PATIENCE).state, holders(harness)) == ("parked", [])
    del os.environ["TOKEN"]
    with pytest.raises(muxcore.Refused, match="Set TOKEN"):
        muxcore.retry("q:j")
    os.environ["TOKEN"] = "new"
    harness.allow("mended")
    assert muxcore.retry("q:j").wait(PATIENCE).state == "done"
    assert harness.log() == ["12p", "3p"]


def test_a_job_that_waits_keeps_its_adders_environment_until_its_run_is_aborted(harness):
    run = muxcore.add("q", ["hold", "a"], name="a").run
    muxcore.add("q", SHOW, name="b", needs=["a"], env={"TOKEN": SECRET})
    harness.await_step("a")
    muxcore.prune()
    assert len(holders(harness)) == 2
    run.job("a").abort()
    run.wait(PATIENCE)
    assert holders(harness) == []
    os.environ["TOKEN"] = "new"
    harness.release("a")
    run.job("a").retry()
    run.wait(PATIENCE)
    assert harness.log() == ["a", "a", "3"]


def test_a_job_behind_a_parked_one_still_starts_with_its_adders_environment(harness):
    run = muxcore.add("q", ["test", "-e", harness.home / "mended"], name="a").run
    muxcore.add("q", SHOW, name="b", needs=["a"], env={"TOKEN": SECRET})
    assert run.wait(PATIENCE).state == "parked"
    del os.environ["TOKEN"]
    harness.allow("mended")
    run.job("a").retry()
    assert (run.wait(PATIENCE).state, harness.log(), holders(harness)) == ("done", ["12"], [])


def test_a_job_that_is_edited_out_of_its_plan_keeps_no_environment(harness):
    run = muxcore.run(harness.plan(job("a", step("a", ["false"])), job("b", needs=["a"])))
    run.job("b").abort()
    run.job("b").retry()
    assert holders(harness)
    muxcore.up(harness.plan(job("a", step("a", ["false"]))))
    assert holders(harness) == []


def test_a_message_that_wakes_a_job_brings_its_senders_environment(harness):
    harness.sandbox.script("pi", f"{SHOW[-1]}; exit 1")  # a stand-in, which fails at once
    added = muxcore.add("q", name="j", agent="pi", prompt="go", env={"TOKEN": SECRET})
    assert (added.run.wait(PATIENCE).state, holders(harness)) == ("parked", [])
    os.environ["TOKEN"] = "new"
    added.send("try again")
    del os.environ["TOKEN"]
    muxcore.up("q").wait(PATIENCE)
    assert harness.log()[-2:] == ["12", "3"]


def test_prune_leaves_no_trace_of_what_it_deletes(harness):
    padding = {f"V{n}": f"{SECRET}{n}" * 40 for n in range(40)}  # many pages
    run = muxcore.run(harness.plan(job("j", step("a", env={"A": SECRET}), env=padding)))
    muxcore.add("q", ["true", SECRET], name="j", env={"B": SECRET}).run.wait(PATIENCE)
    (harness.sandbox.state_dir / "drivers/r0.0.env").write_text(SECRET)  # of a killed `add`
    assert run.id in muxcore.prune()  # this process keeps the journal and its log open
    assert holders(harness) == []
    muxcore.up(harness.path)
    assert holders(harness) == []
