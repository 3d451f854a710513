"""What only OpenCode 2 does: its shared service, its background work, and its retries."""

import time

import pytest
from muxcore_opencode.database import query
from support.harness import Harness, cli
from support.plans import job

import muxcore
from muxcore.testing import wait_until
from muxcore.testing.mock_model import Background, Call, Delegate, Refuse, Run, Say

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

    # This launch did not start the service, so the service outlives it.
    model.refusal, before = None, open_turns(stage)
    held = model.route("turn-2", Say("Slowly", hold=True))
    second = muxcore.launch(["opencode", "run", "Do turn-2"], backend="tmux", cwd=stage.work)
    wait_until(held.reached.is_set, "its turn", SLOW)
    assert (second.abort().state, open_turns(stage)) == ("aborted", before)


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


def open_turns(stage):
    """What the shared service would take up, if it started now."""
    path = stage.sandbox.home / ".local/share/opencode/opencode.db"
    sql = "SELECT id FROM session_v2 WHERE time_suspended"
    return query(str(path), f"{sql} UNION SELECT id FROM job WHERE kind = 'subagent'")


@pytest.mark.parametrize("interactive", [False, True], ids=["one-shot", "interactive"])
@pytest.mark.sample("one-shot-opencode2")
def test_an_abort_leaves_no_turn_for_the_shared_service_to_take_up(stage, interactive):
    stage.configure()
    held = [Say("Findings", hold=True), Say("Meanwhile", hold=True)]
    stage.model.route("task-1", held[0])
    stage.model.route("Do the task", Background("sleep 600"), in_background("task-1"), held[1])
    only = job("j", stage.step(interactive=interactive), cwd=str(stage.work))
    target = muxcore.up(Harness(stage.sandbox).plan(only, backend="tmux")).job()
    wait_until(lambda: all(each.reached.is_set() for each in held), "both turns", SLOW)
    assert len(open_turns(stage)) >= 2
    assert (target.abort().state, open_turns(stage)) == ("aborted", [])


def test_one_no_rejects_a_subagents_request_beside_the_sidebar(stage):
    launch = stage.start(size=(200, 50))
    stage.model.route("task-1", Run("touch approved"))
    stage.model.route("turn-1", Delegate("task-1"))
    launch.send("Do turn-1")
    wait_until(lambda: "Reject" in (stage.reach("blocked").options or ()), "the request")
    assert launch.answer("no").activity != "blocked"
    stage.reach("idle")
    assert not stage.made("approved")
