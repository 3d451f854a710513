"""What only GitHub Copilot CLI does."""

import subprocess

import pytest
from support import faulty_sender
from support.agent_stage import Stage
from support.harness import FULL, Harness
from support.plans import job, kinds

import muxcore
from muxcore.testing import wait_until
from muxcore.testing.mock_model import Run, Say


@pytest.fixture
def stage(sandbox, model):
    return Stage(sandbox, model, "copilot")


def test_long_texts_stay_text_and_a_new_session_is_followed_and_woken(stage):
    launch = stage.start()
    stage.model.default = lambda request: Say("OK")
    long = "\n".join(f"Line {number}\tof a long text, with 漢字" for number in range(1000))
    subprocess.run([*faulty_sender.program("before Enter"), "send", launch.id, long])
    for text in ("& do it elsewhere", long):
        assert launch.ask(text, timeout=90).answer == "OK"
        assert stage.heard[-1] == text.replace("\t", "    ")

    (stage.work / "notes").write_text("Not for the model")
    assert launch.ask("It says @notes", timeout=90).answer == "OK"
    sent = str(stage.model.requests[-1].body)
    assert "Not for the model" not in sent and str(stage.work / "notes") not in sent

    first = launch.status().conversation
    assert launch.send("/new").state == "delivered"
    assert launch.ask("Start again", timeout=90).answer == "OK"
    assert stage.model.requests[-1].prompts == ["Start again"]
    assert launch.status().conversation not in (None, first)

    assert stage.cli("sleep").returncode == 0
    assert stage.cli("ask", "Wake up").stdout == "OK\n"
    assert stage.model.requests[-1].prompts == ["Start again", "Wake up"]


@pytest.mark.skipif(not FULL, reason="set MUXCORE_TEST_FULL=1")
def test_a_step_that_was_cut_off_in_a_tool_call_continues(stage):
    harness = Harness(stage.sandbox)
    stage.configure()
    stage.model.script(Run("touch began; sleep 600"))
    plan = harness.plan(job("j", stage.step(), cwd=str(stage.work)), backend="tmux")
    target = muxcore.up(plan).job()
    wait_until(lambda: stage.made("began"), "the command", 120)
    harness.kill_driver(target)
    harness.server().kill()
    wait_until(lambda: target.launch().state != "running", "the agent to end")
    muxcore.up(plan)
    assert (target.wait(120).state, kinds(target)) == ("done", ["command", "continue"])
    assert "tool" in [message["role"] for message in stage.model.requests[-1].body["messages"]]
