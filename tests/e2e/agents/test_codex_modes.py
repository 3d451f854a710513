"""Codex's other views and modes, and its sandbox."""

import sys

import pytest
from support.agent_stage import Stage
from support.harness import Harness
from support.plans import job, kinds, repository

import muxcore
from muxcore.testing import wait_until
from muxcore.testing.mock_model import Call, Run, Say, Write

SLOW = 120


@pytest.fixture
def stage(sandbox, model):
    return Stage(sandbox, model, "codex")


def test_answers_come_from_the_main_conversation_in_every_mode(stage):
    command = [*stage.program.COMMAND, "-c", "model_reasoning_effort=ultra"]
    launch, model = stage.start(command=command, size=(80, 24)), stage.model

    def shows(text):
        wait_until(lambda: text in launch.capture(), text)

    question = Call("request_user_input_async", {"questions": [{"title": "Which colour?"}]})
    model.script(question, held := Say("I went on", hold=True))
    launch.send("Ask me")
    shows("1 question")
    assert launch.status().activity == "working"
    held.release()
    conversation = stage.reach("idle").conversation

    launch.send("/side")
    assert "side chat" in stage.reach("blocked").dialog
    assert stage.cli("send", "Too early", "--timeout", "1").returncode != 0
    launch.keys("C-_")  # as a terminal sends Ctrl-/
    assert launch.ask("Back", timeout=SLOW).answer == "Echo: Back"

    launch.keys("Escape")
    shows("esc again")
    launch.keys("Escape")
    shows("rewind")
    launch.keys("Enter")
    shows("Conversation reverted")
    launch.keys(*stage.program.CLEAR)
    assert launch.ask("Edited", timeout=SLOW).answer == "Echo: Edited"

    launch.keys("BTab")
    shows("Plan mode")
    model.script(Say("<proposed_plan>\nFirst this\n</proposed_plan>"))
    assert launch.ask("Plan", timeout=SLOW).answer.strip() == "First this"
    assert launch.status().conversation == conversation
    assert stage.heard == ["Ask me", "Back", "Edited", "Plan"]


@pytest.mark.sample("one-shot")
@pytest.mark.parametrize("interactive", [False, True], ids=["one-shot", "interactive"])
def test_with_edit_it_runs_a_check_that_opens_a_port_also_when_resumed(stage, interactive):
    stage.configure()
    repo, tree = repository(stage.work), stage.sandbox.home / "work.worktrees/fix"
    port = "import socket; socket.create_server(('127.0.0.1', 0))"
    check = f'{sys.executable} -c "{port}" && rm "$(mktemp)" && test -e edited'
    escape = Run(f"touch {repo}/outside")
    stage.model.script(escape, Say("Not yet"), Write(str(tree / "edited"), "x"))
    stage.model.script(Run(f"{check} && touch checked"), Run(escape.command), Say("Done"))
    keys = {"verify": check, "retries": 1, "on_fail": "continue", "interactive": interactive}
    only = job("j", stage.step(permissions="edit", **keys), cwd=str(repo), worktree="fix")
    run = muxcore.up(Harness(stage.sandbox).plan(only, backend="tmux"))
    [done] = run.wait(SLOW).jobs
    assert (done.state, "continue" in kinds(run.job())) == ("done", True), done
    assert ((tree / "checked").exists(), stage.made("outside")) == (True, False)
