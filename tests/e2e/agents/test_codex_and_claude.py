"""What is particular to Codex or to Claude Code."""

import pytest
from support.harness import cli

import muxcore
from muxcore.testing import wait_until
from muxcore.testing.mock_model import Run, Say

codex = pytest.mark.parametrize("stage", ["codex"], indirect=True)
claude = pytest.mark.parametrize("stage", ["claude"], indirect=True)


@pytest.mark.sample("0-codex")
@codex
@pytest.mark.parametrize("aborted", [0, 1])
def test_aborting_one_codex_ends_its_turn_and_no_other(stage, aborted):
    stage.configure()
    launches, replies = [], []
    for name in ("a", "b"):
        replies.append(stage.model.script(Say(f"The answer for {name}", hold=True)))
        launches.append(muxcore.launch(agent="codex", prompt=name, cwd=stage.work))
        wait_until(replies[-1].reached.is_set, "the model to be asked")
    launches.pop(aborted).abort()
    stage.launch = launches[0]
    assert stage.launch.status().activity == "working"
    replies[1 - aborted].release()
    assert stage.launch.ask("Still there?").answer == "Echo: Still there?"
    stage.launch.abort()
    assert not [p for p in stage.sandbox.processes() if p.name().startswith("codex")]


@codex
def test_with_the_shared_daemon_launch_warns_and_answers_stay_apart(stage):
    stage.configure()
    for name in ("one", "two"):
        assert "--no-daemon" in cli("launch", "--name", name, "--", "codex", cwd=stage.work).stderr
    replies = iter(["Ant", "Bee", "Cat", "Dog"])
    stage.model.default = lambda request: Say(next(replies))
    answers = [muxcore.get(name).ask("Go", timeout=90).answer for name in ("one", "two") * 2]
    assert answers == ["Ant", "Bee", "Cat", "Dog"]


@codex
def test_a_command_that_codex_refuses_is_not_delivered_or_left_behind(stage):
    stage.start()
    assert stage.cli("send", "/nosuchcommand at all").returncode != 0
    assert stage.launch.ask("Next").answer == "Echo: Next"


@codex
def test_codex_is_steered_in_mid_turn_if_it_never_asks(stage):
    stage.start(command=[*stage.program.COMMAND, "-a", "never"])
    stage.begin_turn()
    assert stage.launch.send("Turn left", timeout=60).state == "delivered"
    stage.await_heard("Turn left")


@claude
def test_a_key_pressed_the_moment_that_a_dialog_opens_is_not_lost(stage):
    launch = stage.start()
    for name in ("one", "two", "three", "four"):
        reply = stage.model.script(Run(f"touch {name}", hold=True))
        launch.send(f"Make {name}")
        reply.release()
        assert f"touch {name}" in stage.reach("blocked").dialog
        launch.keys("Enter")
        wait_until(lambda name=name: stage.made(name), "the command to run")
        stage.reach("idle")


@claude
def test_claude_takes_a_message_in_mid_turn_and_a_denial_does_not_lose_it(stage):
    stage.start()
    reply = stage.model.script(Run("touch approved", hold=True))
    stage.launch.send("Go")
    assert stage.launch.send("1 yes", timeout=60).state == "delivered"
    reply.release()
    stage.reach("blocked")
    stage.answer(stage.program.DIALOGS["permission"].dismiss)
    stage.await_heard("1 yes")
    assert not stage.made("approved")
