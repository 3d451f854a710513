"""What only OpenCode 2 does: its shared service, its background work, and its retries."""

import time

import pytest
from support.harness import Harness, cli
from support.plans import job

import muxcore
from muxcore.testing import wait_until
from muxcore.testing.mock_model import Call, Refuse, Say

SLOW = 240
pytestmark = pytest.mark.parametrize("stage", ["opencode2"], indirect=True)


def in_background(prompt):
    task = {"description": "A task", "prompt": prompt, "agent": "general", "background": True}
    return Call("subagent", task)


def test_a_plain_command_is_warned_of_and_followed_through_the_shared_service(stage):
    stage.configure()
    started = cli("launch", "--name", "a", "--backend", "tmux", "--", "opencode", cwd=stage.work)
    assert "--standalone" in started.stderr
    launch, model = muxcore.get("a"), stage.model
    model.route("task-1", Say("Findings", seconds=1.5))
    model.route("turn-1", in_background("task-1"), Say("I will wait"), Say("All of it"))
    assert launch.ask("Do turn-1", timeout=SLOW).answer == "All of it"
    first = launch.status().conversation
    launch.send("/new")
    assert launch.ask("Two", timeout=SLOW).answer == "Echo: Two"
    assert launch.status().conversation not in (None, first)

    model.refusal = Refuse("Slow down", until=time.time() + 7200)  # it tries this again by itself
    launch.send("Three")
    stage.launch = launch
    assert stage.reach("limited").limited_until == pytest.approx(model.refusal.until, abs=30)


def test_a_one_shot_that_leaves_a_subagent_behind_is_not_done(stage):
    stage.configure()
    stage.model.route("task-1", Say("Findings", hold=True))
    stage.model.route("Do the task", in_background("task-1"), Say("I will wait"))
    plan = Harness(stage.sandbox).plan(job("j", stage.step(), cwd=str(stage.work)), backend="tmux")
    target = muxcore.up(plan).job()
    assert "without waiting for its background work" in target.wait(SLOW).reason
    target.send("Do it yourself")
    wait_until(lambda: "Do it yourself" in stage.heard, "it to go on", SLOW)
    assert target.wait(SLOW).state == "done"
