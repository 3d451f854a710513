"""A person looks after a real agent without leaving the dashboard."""

import shlex

import pytest
from support import real_agents

from muxcore.testing.mock_model import Run, Say


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_dialog_is_answered_a_message_sent_and_the_answer_read(model, user, name):
    agent = real_agents.load(name)
    user.set_up_agent(name, model)
    model.script(Run("touch approved"), Say("I made the file."), Say("The answer is forty-two."))
    user.run(f"muxcore launch --name fix -- {shlex.join(agent.COMMAND)} 'Make a file'")
    terminal = user.watch()
    terminal.sees("1 needs you", agent.DIALOGS["permission"].shows, "touch approved")

    terminal.press("d")
    terminal.sees("Answer fix", "touch approved")
    terminal.press("y")
    terminal.sees("I made the file.")
    assert (user.folder / "approved").exists()

    terminal.press("s")
    terminal.sees("Send to fix")
    terminal.enter("What is the answer?")
    terminal.sees("delivered", "The answer is forty-two.")
    assert model.heard == ["Make a file", "What is the answer?"]

    terminal.press("q")
    terminal.sees("watch left with 0")
    assert user.status("fix")["state"] == "running"


def test_a_jobs_conversation_and_cost_are_shown_after_its_end(model, user):
    user.set_up_agent("claude", model)
    user.run("muxcore add night --name fix --agent claude --prompt Hello --verify true --wait")
    terminal = user.watch()
    terminal.sees("fix done")
    terminal.press("t", "Down")
    terminal.sees("job r", "prompt: Hello", "answer: Echo: Hello", "tokens, ")
