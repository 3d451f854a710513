"""What only Gemini CLI does."""

import json
import uuid

import pytest
from support.agent_stage import Stage
from support.harness import Harness
from support.plans import job, kinds, repository

import muxcore
from muxcore.testing.mock_model import Background, Call, Run, Say, Write

SLOW = 240


@pytest.fixture
def stage(sandbox, model):
    stage = Stage(sandbox, model, "gemini")
    stage.configure()
    return stage


def run(stage, step, **keys):
    only = job("j", step, cwd=str(stage.work), **keys)
    target = muxcore.up(Harness(stage.sandbox).plan(only, backend="tmux")).job()
    return target, target.wait(SLOW)


def test_plan_mode_is_no_way_to_more_permissions(stage):
    identity = str(uuid.uuid4())
    plan = stage.sandbox.home / f".gemini/tmp/work/{identity}/plans/plan.md"
    stage.model.script(
        Call("enter_plan_mode", {"reason": "To plan"}),
        Write(str(plan), "Make a file"),
        Call("exit_plan_mode", {"plan_filename": plan.name}),
        Write(str(stage.work / "edited"), "x"),
    )
    _, status = run(stage, stage.step(permissions="read", args=["--session-id", identity]))
    assert (status.state, stage.made("edited")) == ("parked", False)


@pytest.mark.sample("one-shot")
@pytest.mark.parametrize("interactive", [False, True], ids=["one-shot", "interactive"])
def test_it_goes_on_in_a_worktree_under_the_users_own_session_id(stage, interactive):
    repository(stage.work)
    tree = stage.sandbox.home / "work.worktrees/fix"
    stage.model.script(Say("Done"), Write(str(tree / "edited"), "x"), Run("ls && test -e edited"))
    keys = {"verify": "ls && test -e edited", "retries": 1, "on_fail": "continue"}
    keys |= {"permissions": "edit", "args": ["--session-id", str(uuid.uuid4())]}
    target, status = run(stage, stage.step(interactive=interactive, **keys), worktree="fix")
    assert (status.state, kinds(target)) == ("done", ["command", "verify", "continue", "verify"])
    assert stage.model.requests[-1].prompts[0] == "Do the task"
    assert "denied" not in [entry.kind for entry in target.transcript()]


@pytest.mark.sample("left")
@pytest.mark.parametrize(("seconds", "state"), [(600, "parked"), (1, "done")], ids=["left", "over"])
def test_a_one_shot_that_leaves_its_build_behind_is_not_done(stage, seconds, state):
    stage.model.script(Background(f"sleep {seconds}"), Say("It builds", seconds=4))
    assert run(stage, stage.step())[1].state == state


def test_ask_follows_a_hook_and_a_new_conversation(stage):
    reason = json.dumps({"decision": "deny", "reason": "Run the tests"})
    hook = {"type": "command", "command": f"test -e hooked || {{ touch hooked; echo '{reason}'; }}"}
    settings = json.loads(stage.sandbox.read(".gemini/settings.json"))
    settings["hooks"] = {"AfterAgent": [{"hooks": [hook]}]}
    stage.sandbox.write(".gemini/settings.json", json.dumps(settings))
    stage.launch = muxcore.launch(agent="gemini", backend="tmux", cwd=stage.work)
    stage.model.script(Say("Too early"), Say("Tested"))
    assert stage.launch.ask("Fix it", timeout=SLOW).answer == "Tested"
    before = stage.launch.status().conversation
    stage.launch.send("/clear")
    assert stage.launch.ask("Fix it", timeout=SLOW).answer == "Echo: Fix it"
    assert stage.launch.status().conversation != before


@pytest.mark.sample("Half")
@pytest.mark.parametrize(("text", "cause"), [("Half", "output limit"), ("", "token limit")])
def test_a_one_shot_that_the_users_own_limit_cuts_has_failed(stage, text, cause):
    config = {"generateContentConfig": {"maxOutputTokens": 500}}
    override = {"match": {"model": "gemini-2.5-pro"}, "modelConfig": config}
    settings = json.loads(stage.sandbox.read(".gemini/settings.json"))
    settings["modelConfigs"] = {"customOverrides": [override]}
    stage.sandbox.write(".gemini/settings.json", json.dumps(settings))
    stage.model.default = lambda request: Say(text, is_cut=True)
    _, status = run(stage, stage.step())
    assert status.state == "parked" and cause in status.reason
