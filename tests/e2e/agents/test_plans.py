"""Steps that name an agent, with each real one on the mock model."""

import re

import pytest
from support.agent_stage import Stage, half_said
from support.harness import Harness, stored
from support.plans import job, kinds

import muxcore
from muxcore.testing import wait_until
from muxcore.testing.mock_model import Fail, Run

SLOW = 240
PASSES_SECOND = "test -e checked || { touch checked; echo 'expected 3, got 4'; false; }"


def start(stage, **keys):
    """A plan of one step, which asks the agent to "Do the task"."""
    harness = Harness(stage.sandbox)
    stage.configure()
    step = {"name": "s", "agent": stage.name, "prompt": "Do the task", "args": stage.program.ARGS}
    plan = harness.plan(job("j", {**step, **keys}, cwd=str(stage.work)), backend="tmux")
    return harness, muxcore.up(plan).job()


def conversation(stage):
    return [prompt.replace("\u2060", "").strip() for prompt in stage.model.requests[-1].prompts]


@pytest.mark.sample(
    "claude-interactive",
    "codex-one-shot",
    "gemini-one-shot",
    "opencode-one-shot",
    "pi-interactive",
    "qwen-one-shot",
)
@pytest.mark.parametrize("interactive", [False, True], ids=["one-shot", "interactive"])
def test_a_crash_in_mid_turn_and_a_failed_verify_continue_one_conversation(stage, interactive):
    reply = stage.model.script(half_said())
    keys = {"verify": PASSES_SECOND, "retries": 1, "on_fail": "continue"}
    harness, target = start(stage, interactive=interactive, **keys)
    wait_until(reply.reached.is_set, "the model to be asked", SLOW)
    harness.kill_driver(target)
    harness.server().kill()
    wait_until(lambda: target.launch().state != "running", "the agent to end")
    muxcore.up(harness.path)
    assert target.wait(SLOW).state == "done", target.status()
    # On a hang-up, one-shot Gemini takes the prompt out of its record, so it must start again.
    forgot = (stage.name, interactive, kinds(target)[1]) == ("gemini", False, "command")
    second, nudge = ("command", "") if forgot else ("continue", r"continue\s.*")
    assert kinds(target) == ["command", second, "verify", "continue", "verify"]
    said = "\n".join(conversation(stage))
    assert re.fullmatch(rf"(?s)Do the task\s.*{nudge}expected 3, got 4", said), said
    target.run.wait(SLOW)  # a job is done a moment before its panes are closed
    assert harness.panes() == []


def test_steering_a_job_never_answers_a_dialog_and_is_withdrawn_when_time_runs_out(sandbox, model):
    stage = Stage(sandbox, model, "codex")
    model.script(Run("touch approved"))
    _, target = start(stage, interactive=True)
    wait_until(lambda: target.status().activity == "blocked", "the question", SLOW)
    assert stage.program.DIALOGS["permission"].shows in target.status().dialog
    with pytest.raises(muxcore.TimedOut, match="nothing was sent"):
        target.send("No! Do not run that command.", timeout="3s")
    stage.launch = target.launch()
    stage.answer(stage.program.DIALOGS["permission"].dismiss)
    assert target.send("Do it another way", timeout=SLOW).state == "delivered"
    assert target.wait(SLOW).state == "done"
    assert (stage.heard, stored(target)) == (["Do the task", "Do it another way"], ["delivered"])
    assert not stage.made("approved")


def test_a_turn_that_ends_in_an_error_parks_and_a_message_continues_it(sandbox, model):
    stage = Stage(sandbox, model, "pi")
    model.script(Fail())
    _, target = start(stage, interactive=True)
    assert "turn ended in an error" in target.wait(SLOW).reason
    target.send("Try again")
    assert target.wait(SLOW).state == "done"
    assert conversation(stage) == ["Do the task", "Try again"]


@pytest.mark.parametrize("given", [{"agent": "pi"}, {"argv": ["pi"]}], ids=["built", "given"])
def test_an_added_agent_job_is_done_when_its_turn_is(sandbox, model, given):
    stage = Stage(sandbox, model, "pi")
    stage.configure()
    added = muxcore.add("night", name="a", prompt="/tmp is full", cwd=stage.work, **given)
    assert (added.wait(SLOW).state, stage.heard) == ("done", ["/tmp is full"])
