"""What only Claude Code has: subscriptions, suggested prompts, and views of its subagents."""

import json
import os
import time

import pytest
from support.agent_stage import Stage, counts
from support.harness import Harness
from support.plans import job, kinds

import muxcore
from muxcore.testing import wait_until
from muxcore.testing.mock_model import Background, Delegate, Refuse, Run, Say, Write

SLOW = 240
MODES = pytest.mark.parametrize("interactive", [False, True], ids=["one-shot", "interactive"])


@pytest.fixture
def stage(sandbox, model):
    stage = Stage(sandbox, model, "claude")
    stage.configure()
    return stage


def started(stage, **keys):
    only = job("j", stage.step(**keys), cwd=str(stage.work))
    return muxcore.up(Harness(stage.sandbox).plan(only, backend="tmux")).job()


@pytest.mark.sample("one-shot")
@MODES
def test_a_subscriptions_limit_is_waited_out_with_one_request(stage, interactive):
    stage.program.subscribe()
    call = stage.model.script(Run("true", hold=True))
    target = started(stage, interactive=interactive)
    wait_until(call.reached.is_set, "its turn", SLOW)
    stage.model.refusal = Refuse(until=time.time() + 10)
    call.release()
    until = wait_until(lambda: target.status().limited_until, "the limit", SLOW)
    assert until == pytest.approx(stage.model.refusal.until, abs=3)
    assert (target.wait(SLOW).state, len(stage.model.refused)) == ("done", 1)
    assert kinds(target) == (["command"] if interactive else ["command", "continue"])
    assert len(stage.heard) == 2  # on screen it goes on by itself, and is not prompted as well
    assert counts(target.status().usage) == stage.reported()


@pytest.mark.sample("interactive")
@MODES
def test_an_outage_that_outlasts_its_own_retries_spends_none_of_the_steps(stage, interactive):
    os.environ["CLAUDE_CODE_MAX_RETRIES"] = "3"
    stage.model.refusal = Refuse(status=529)
    target = started(stage, interactive=interactive)
    wait_until(lambda: target.status().limited_until, "muxcore to take over the wait", SLOW)
    stage.model.refusal = None
    assert (target.wait(SLOW).state, kinds(target)) == ("done", ["command", "continue"])


def test_a_retry_goes_on_in_the_users_own_session_and_is_billed_once(stage):
    session = "11111111-1111-4111-8111-111111111111"
    check = "python3 -c 'print(1), 2' && test -e checked || { touch checked; false; }"
    stage.model.script(Say("Not yet"), Run(check), Say("Done"))
    keys = {"args": ["--session-id", session], "verify": check, "permissions": "edit"}
    target = started(stage, retries=1, on_fail="continue", **keys)
    done = target.wait(SLOW)
    assert (done.state, counts(done.usage)) == ("done", stage.reported())
    assert not done.cost_is_estimate
    assert ("result", "1") in [(entry.kind, entry.text) for entry in target.transcript()]


def test_read_outranks_the_edits_that_the_users_settings_allow(stage):
    stage.sandbox.write(".claude/settings.json", '{"permissions": {"allow": ["Edit", "Write"]}}')
    stage.model.script(Write(str(stage.work / "edited"), "x"))
    assert started(stage, permissions="read").wait(SLOW).state == "parked"
    assert not stage.made("edited")


def test_a_one_shot_that_leaves_a_server_is_ended_with_its_turn(stage):
    stage.model.script(Background("sleep 999"), Say("It is serving", late=0))
    assert started(stage, background="stop").wait(SLOW).state == "done"


def test_a_suggestion_is_no_draft_and_a_message_never_goes_to_a_subagent(stage):
    env = {"NO_COLOR": "1", "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "1"}
    launch = muxcore.launch(agent="claude", permissions="edit", cwd=stage.work, env=env)
    assert launch.ask("One", timeout=SLOW).answer == "Echo: One"
    wait_until(lambda: "← for agents" not in launch.capture(), "the footer's hint to go", SLOW)
    wait_until(lambda: "run the tests" in launch.capture(), "a suggestion")
    assert launch.ask("Two", timeout=30).answer == "Echo: Two"

    found = stage.model.route("the task", Say("Found", hold=True))
    stage.model.route("Three", Delegate("Do the task"), Say("It is looking"))
    launch.send("Three")
    wait_until(lambda: "Waiting for 1 background agent" in launch.capture(), "the subagent")
    for key, sign in (("Down", "to select"), ("Down", "to view"), ("Enter", "Message @")):
        launch.keys(key)
        wait_until(lambda: sign in launch.capture(), sign)  # noqa: B023
    launch.keys("Escape")
    wait_until(lambda: "to select" not in launch.capture(), "its box to have the keys")
    with pytest.raises(muxcore.MuxcoreError):
        launch.send("Four", timeout=2)
    found.release()
    assert "Four" not in launch.capture()


def test_ask_tells_of_a_hook_that_blocks_its_prompt(stage):
    hook = {"type": "command", "command": "! grep -q SECRET || { echo no secrets >&2; exit 2; }"}
    settings = {"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}}
    stage.sandbox.write(".claude/settings.json", json.dumps(settings))
    stage.launch = muxcore.launch(agent="claude", backend="tmux", cwd=stage.work)
    for _ in range(2):  # as the first prompt, and as a later one
        blocked = stage.launch.ask("My SECRET\non two lines", timeout=SLOW)
        assert (blocked.turn, "no secrets" in blocked.error) == ("failed", True)
        assert stage.launch.ask("Hello", timeout=SLOW).answer == "Echo: Hello"
    assert stage.launch.send("Another SECRET").state == "unknown"
