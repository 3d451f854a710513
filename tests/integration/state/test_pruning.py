"""`prune` deletes what it was asked to, repeats no work, and trips up no other verb."""

import asyncio
import json
import os

import pytest
from support.harness import PATIENCE, ending
from support.plans import held, job, states, step

import muxcore
from muxcore import aio
from muxcore.testing import wait_until


def pruned_plan(harness, *jobs):
    run = muxcore.run(harness.plan(*jobs))
    assert run.id in muxcore.prune()
    return run


def test_a_pruned_plan_stays_done_until_it_is_run_fresh(harness):
    run = pruned_plan(harness, job("j", step("a"), step("b", verify="true")))
    for verb in ("up", "run", "resume", "wait", "status"):
        done = harness.cli(verb, "--json", harness.path)
        [found] = (document := json.loads(done.stdout)).get("runs", [document])
        assert (done.returncode, found["id"], found["state"]) == (0, run.id, "done")
    assert (muxcore.index(all=True), muxcore.prune()) == (muxcore.Index((), ()), [])
    assert "pruned" in harness.cli("status", harness.path).stdout
    for ref in ("j", "j:a"):
        told = harness.cli("logs", f"{harness.path}:{ref}")
        assert (told.returncode, "pruned" in told.stderr) == (2, True)
    assert harness.log() == ["a", "b"]
    fresh = muxcore.run(harness.path, fresh=True)
    assert harness.log() == ["a", "b", "a", "b"]
    assert fresh.id in muxcore.prune()
    assert harness.sql("SELECT id FROM runs") == [(fresh.id,)]


def test_run_does_the_work_that_a_done_plan_has_gained(harness):
    muxcore.run(harness.plan(job("a")))
    run = muxcore.run(harness.plan(job("a"), job("b")))
    assert run.id in muxcore.prune()
    assert muxcore.run(harness.plan(job("a"), job("b"), job("c"))).state == "done"
    assert harness.log() == ["a", "b", "c"]


def test_only_new_work_runs_in_a_pruned_plan(harness):
    run = pruned_plan(harness, job("a"), job("b"))
    harness.plan(job("a"), job("b", step("b"), step("more")), job("c", needs=["a", "b"]))
    assert muxcore.up(harness.path).wait(PATIENCE).state == "done"
    assert harness.log() == ["a", "b", "more", "c"]
    for _ in range(2):  # the name of an added job is free again, as in a queue
        assert [each.id for each in muxcore.index().runs] == [run.id]
        assert run.id in muxcore.prune()
        muxcore.add(harness.path, ["log", "d"], name="d", needs=["c"]).run.wait(PATIENCE)
    assert run.id in muxcore.prune()
    assert muxcore.retry(f"{harness.path}:b", from_step="more").run.wait(PATIENCE).state == "done"
    assert harness.log()[4:] == ["d", "d", "more"]
    with pytest.raises(muxcore.BadInput, match="already done"):
        muxcore.up(harness.plan(job("a", step("a", ["log", "edited"]))))


@pytest.mark.parametrize("verb", ["retry", "resume"])
def test_a_pruned_plan_stays_aborted_and_goes_on_where_it_stopped(harness, verb):
    run = muxcore.up(harness.plan(job("j", step("a"), held("b")), job("c", needs=["j"])))
    harness.await_step("b")
    run.abort(close=True)
    assert run.id in muxcore.prune()
    assert (muxcore.up(harness.path).state, muxcore.run(harness.path).state) == ("aborted",) * 2
    harness.release("b")
    run.job("j").retry() if verb == "retry" else run.resume(retry=["j"])
    assert states(run.wait(PATIENCE)) == {"j": "done", "c": "done"}
    assert harness.log() == ["a", "b", "b", "c"]


def test_a_pruned_plan_whose_file_is_gone_cannot_be_retried_and_can_be_forgotten(harness):
    run = pruned_plan(harness, job("a"))
    os.unlink(harness.path)
    with pytest.raises(muxcore.BadInput, match="pruned"):
        run.job("a").retry()
    assert (run.state, muxcore.prune(), muxcore.prune(refs=[run.id])) == ("done", [], [run.id])
    assert harness.sql("SELECT * FROM runs") == []


@pytest.mark.parametrize("verb", ["add", "up", "retry", "run"])
def test_a_prune_that_is_committing_as_a_driver_starts_is_not_taken_for_damage(harness, verb):
    queue = muxcore.add("q", ["true"], name="a").run if verb == "add" else None
    plan = harness.plan(job("a"))
    (queue or muxcore.run(plan)).wait(PATIENCE)
    slow = """
import contextlib, os, muxcore.journal.writer as writer
from muxcore.testing import wait_until
real = writer.events.forget
def forget(journal, column, value):
    real(journal, column, value)
    if column == "run":
        open("committing", "w")
        wait_until(lambda: os.path.exists("go"), "the other verb")
writer.events.forget = forget
"""
    # The other verb lets the prune commit once it has read the run, or waits for the journal.
    late = """
import sqlite3, muxcore.runs.admission as admission
from muxcore.journal import Journal
real_check, real_query = admission.check_records, Journal.query
def query(self, sql, *values):
    if sql == "BEGIN IMMEDIATE":
        open("go", "w")
    return real_query(self, sql, *values)
def check_records(journal, run):
    with journal.transaction():
        pass
    real_check(journal, run)
admission.check_records, Journal.query = check_records, query
"""
    pruner = harness.start_cli("prune", preamble=slow)
    harness.await_file("committing")
    words = {"add": ["q", "--name", "b", "--", "log", "b"], "retry": [f"{plan}:a"]}
    done = harness.cli(verb, *words.get(verb, [plan]), preamble=late)
    harness.allow("go")
    assert (done.returncode, pruner.wait(PATIENCE)) == (0, 0), done.stderr
    assert muxcore.get("q" if queue else plan).wait(PATIENCE).state == "done"
    assert harness.log() == {"add": ["b"], "retry": ["a", "a"]}.get(verb, ["a"])


def test_naming_an_ended_launch_prunes_it_and_a_live_one_is_refused(each_harness):
    harness = each_harness
    ended, other, live = harness.launch("true"), harness.launch("true"), harness.launch()
    muxcore.wait([ended, other])
    pane = ended.pane_handle()
    refused = harness.cli("prune", ended.id, live.id)
    assert (refused.returncode, f"muxcore abort {live.id}" in refused.stderr) == (3, True)
    assert (ended.state, muxcore.prune(refs=[])) == ("exited", [])
    assert asyncio.run(aio.prune(refs=[ended.id])) == [ended.id]
    assert {each.id for each in muxcore.index().launches} == {other.id, live.id}
    wait_until(lambda: not harness.backend.exists(pane), "its pane to close")


def test_a_plain_prune_says_what_it_kept_and_close_spares_a_pane_in_use(harness):
    idle, used = harness.launch("true"), harness.launch("true")
    muxcore.wait([idle, used])
    harness.await_prompt(used)
    harness.type(used, "hold mine\r")
    harness.await_step("mine")
    said = harness.cli("prune").stdout
    assert "kept 2" in said and "`muxcore prune --close`" in said
    document = json.loads(harness.cli("prune", "--close", "--json").stdout)
    assert document == {"pruned": [idle.id], "kept": [{"ref": used.id, "reason": "pane_in_use"}]}
    assert muxcore.prune(refs=[used.id]) == [used.id]
    assert len(harness.panes()) == 1


def test_a_finished_job_is_pruned_out_of_a_run_that_goes_on(harness):
    run = muxcore.up(harness.plan(job("a"), job("b", held("b"), needs=["a"])))
    harness.await_step("b")
    for ref in (run.id, f"{run.id}:b", f"{run.id}:b:b"):
        with pytest.raises(muxcore.Refused, match="muxcore abort"):
            muxcore.prune(refs=[ref])
    launch = run.job("a").launch()
    assert muxcore.prune(refs=[f"{run.id}:a"]) == [launch.id]
    harness.release("b")
    assert (run.wait(PATIENCE).state, harness.log()) == ("done", ["a", "b"])


def test_status_says_when_much_has_piled_up(harness):
    launch = harness.launch("true")
    assert ending(launch) == ("exited", 0)
    assert "prune" not in harness.cli("status").stdout
    os.truncate(harness.sandbox.state_dir / "launches" / launch.id / "log", 2 << 30)  # a hole
    assert "`muxcore prune --close`" in harness.cli("status").stdout
    assert "prune --close" in json.loads(harness.cli("status", "--json").stdout)["action"]
    assert launch.state == "exited"
