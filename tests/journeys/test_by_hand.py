"""A person starts a real agent by hand, and muxcore knows it all the same."""

from support import real_agents
from support.journey import Terminal

from muxcore.testing.mock_model import Run

ALIAS = "alias claude='muxcore launch --place here -- claude'"


def test_an_agent_that_is_started_by_hand_is_asked_and_found_in_the_status_line(model, user):
    user.set_up_agent("claude", model)
    terminal, other = Terminal(user.folder), Terminal(user.folder)

    def line_is(text):
        terminal.until(lambda: user.run("muxcore status --line") == text, f"the line {text!r}")

    terminal.enter(ALIAS)
    terminal.enter('clear; claude --version; echo piped | claude -p; echo "left with $?"')
    terminal.sees("(Claude Code) Echo: piped left with 0")
    line_is("")

    terminal.enter('claude; echo "ended with $?"')
    line_is("1 idle\n")
    ref = user.status("")["launches"][-1]["id"]
    other.enter(f"muxcore ask {ref} 'Who are you?'")
    other.sees("Echo: Who are you?")
    terminal.sees("Echo: Who are you?")
    assert not user.status(ref)["unseen"]

    terminal.type("By hand")
    terminal.sees("By hand")
    terminal.press("Enter")
    terminal.sees("Echo: By hand")
    line_is("1 finished (claude)\n")
    assert "Who are you?" in user.run("muxcore status")
    user.run(f"muxcore transcript {ref}")
    line_is("1 idle\n")

    user.run("muxcore sleep")  # which leaves a person's own terminal alone
    terminal.press("C-z")
    terminal.sees("Stopped")
    terminal.enter("fg")
    model.script(Run("touch approved"))
    user.run(f"muxcore send {ref} 'Make a file'")
    line_is("1 needs you (claude)\n")
    other.enter("muxcore attach --next")
    other.sees(real_agents.load("claude").DIALOGS["permission"].shows)
    other.press("C-]")
    user.run(f"muxcore answer {ref} yes; muxcore wait {ref} --until idle; muxcore send {ref} /exit")
    terminal.until(lambda: terminal.screen.rstrip().endswith("ready>"), "the shell's prompt")
    line_is("")
    assert (user.status(ref)["exit_code"], (user.folder / "approved").exists()) == (0, True)

    user.run(f"muxcore restore {ref}")
    assert "Echo: Still there?" in user.run(f"muxcore ask {ref} 'Still there?'")
