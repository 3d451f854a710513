"""How the attempt of an interactive step reads, with real Claude Code on the mock model."""

from support.agent_stage import Stage
from support.harness import Harness
from support.plans import history, job

import muxcore
from muxcore.testing.mock_model import Say


def test_an_agent_that_is_ended_after_its_turn_has_succeeded(sandbox, model):
    stage, harness = Stage(sandbox, model, "claude"), Harness(sandbox)
    stage.configure()
    model.default = lambda request: Say("Done")
    step = {"name": "s", "agent": "claude", "prompt": "Do the task", "interactive": True}
    plan = harness.plan(job("j", {**step, "args": stage.program.ARGS}, cwd=str(stage.work)))
    run = muxcore.up(plan).wait(240)
    assert (run.state, history(run)) == ("done", [("s", "succeeded")])
    for words in (["--all"], [plan], [f"{plan}:j"]):
        shown = harness.cli("status", *words).stdout
        assert "succeeded" in shown and "aborted" not in shown
