"""The log of a real agent that muxcore stops at the end of its turn."""

from support.agent_stage import Stage
from support.harness import Harness
from support.plans import job

import muxcore
from muxcore.testing.mock_model import Say


def test_an_interactive_step_leaves_a_complete_log(sandbox, model):
    stage = Stage(sandbox, model, "claude")
    stage.configure()
    model.script(Say("All finished"))
    step = {"name": "s", "agent": "claude", "prompt": "Do the task", "interactive": True}
    step["args"] = stage.program.ARGS
    run = muxcore.up(Harness(sandbox).plan(job("j", step, cwd=str(stage.work)), backend="tmux"))
    assert run.wait(120).state == "done"
    text, complete = run.job().launch().logs()
    assert complete and "Do the task" in text
