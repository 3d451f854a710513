"""What a step's keys do: its place, its retries, its panes and who is told."""

import json

import pytest
from support.harness import PATIENCE
from support.plans import held, job, kinds, step

import muxcore
from muxcore.testing import wait_until

PASSES_THIRD = 'log check; [ "$(grep -c check ~/log)" = 3 ]'


def test_each_item_reaches_its_step_as_text(harness):
    items = ["$(touch x)", "../x", "--force"]
    show = 'note ~/log "$MUXCORE_ITEM|$MUXCORE_JOB|$MUXCORE_STEP|$MUXCORE_RUN|$A$B|${PWD##*/}"'
    steps = step("s", ["note", "log", "{item}"]), step("t", show, cwd="bin", env={"B": "2"})
    run = muxcore.run(harness.plan(job("j {item}", *steps, each=items, env={"A": "1", "B": "1"})))
    expected = [(item, f"{item}|j {item}|t|{run.id}|12|bin") for item in items]
    assert harness.logged() == [line for pair in expected for line in pair]
    assert not (harness.home / "x").exists()


@pytest.mark.sample("tmux-verify", "pty-command")
@pytest.mark.parametrize("verify", [True, False], ids=["verify", "command"])
def test_a_retry_is_told_why_the_last_try_failed(each_harness, verify):
    noisy = 'seq 5000; echo "expected 3, got \\$(4)"; [ -s log ] || exit 7'
    failing = {"command": "true", "verify": noisy} if verify else {"command": noisy}
    keys = {"continue_with": ["note", "log"], "on_fail": "continue", "retries": 1}
    target = muxcore.run(each_harness.write_job({**failing, **keys})).job()
    [told] = each_harness.logged()
    assert "exited with status 7" in told
    assert told.endswith("\n4999\n5000\nexpected 3, got $(4)") and "\n1000\n" not in told
    assert target.state == "done"
    assert [kind for kind in kinds(target) if kind != "verify"] == ["command", "continue"]


def test_a_retry_waits_for_its_delay_through_a_change_of_driver(harness):
    plan = harness.plan(job("j", step("a", "log a; false", retries=1, retry_delay="1h")))
    target = muxcore.up(plan).job()
    wait_until(lambda: target.status().reason == "waiting to retry", "the first failure")
    assert target.run.drain()
    assert target.run.wait(PATIENCE).state == "interrupted"
    muxcore.up(plan)
    assert harness.cli("wait", plan, "--timeout", "1s").returncode == 124
    assert harness.log() == ["a"]
    muxcore.up(harness.plan(job("j", step("a", "log a; false", retries=1, retry_delay="2s"))))
    first, second = target.wait(PATIENCE).attempts
    assert second.started_at - first.ended_at >= 2


def test_a_shell_that_is_never_idle_needs_no_gate_and_the_advice_names_the_keys(harness):
    harness.sandbox.use_shell("bash", "await never")
    [parked] = muxcore.run(harness.plan(job("j", step("a", start_timeout="3s")))).status().jobs
    assert "within 3s" in parked.reason and "--timeout" not in parked.reason
    harness.sandbox.use_shell("bash", "read -r line; $line")
    muxcore.run(harness.plan(job("j", step("a", gate=False))), fresh=True)
    assert harness.log() == ["a"]


def test_panes_are_named_and_those_of_failed_tries_close_with_their_job(harness):
    tries = step("fix", verify=PASSES_THIRD, retries=2)
    run = muxcore.up(harness.plan(job("j", tries, held("last")), session="night"))
    harness.await_step("last")
    names = ["night j/fix (verify)"] * 2 + ["night j/last"]
    wait_until(lambda: sorted(harness.panes("#S #W")) == names, "the successes' panes to close")
    harness.release("last")
    assert run.wait(PATIENCE).state == "done"
    assert harness.panes() == []
    assert "output of check" in harness.cli("logs", run.job().status().attempts[1].launch).stdout


def test_notify_is_run_for_a_parked_job_and_the_end_and_follows_an_edit(harness):
    jobs = job("bad", step("s", ["false"])), job("j", held("a"))
    run = muxcore.up(harness.plan(*jobs, notify="cat >> first"))
    wait_until(lambda: harness.sandbox.read("first").endswith("}\n"), "the first call")
    muxcore.up(harness.plan(*jobs, job("new"), parallel=2, notify=["sh", "-c", "cat >> second"]))
    run.job("new").wait(PATIENCE)
    harness.release("a")
    run.wait(PATIENCE)
    calls = [json.loads(harness.sandbox.read(name)) for name in ("first", "second")]
    assert [(call["type"], call["job"]) for call in calls] == [
        ("job.parked", "bad"),
        ("run.parked", None),
    ]
