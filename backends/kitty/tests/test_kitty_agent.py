"""A real agent in a real kitty, talking to the mock model."""

from support.agent_stage import Stage
from support.offline import model

import muxcore

__all__ = ["model"]


def test_an_agent_is_asked_a_question_and_its_dialog_is_seen(sandbox, model, kitty):
    stage = Stage(sandbox, model, "pi")
    stage.configure()
    kitty.enter()
    stage.launch = launch = muxcore.launch(stage.program.COMMAND, cwd=stage.work)
    assert (launch.status().backend, launch.status().agent) == ("kitty", "pi")
    assert launch.ask("Are you there?", timeout=120).answer == "Echo: Are you there?"
    stage.answer(stage.open_dialog("permission").dismiss)
    assert not (stage.work / "approved").exists()
    assert sandbox.read("harm") == ""
