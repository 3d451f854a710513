"""The README's agent examples, as they are printed, on real Claude Code and the mock model."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from support import real_agents
from support.mock_model import Run, echo

from muxcore.testing import require, wait_until

README = (Path(__file__).parents[3] / "README.md").read_text()
_, FIRST, START_TWO, ANSWER = re.findall(r"```sh\n(.*?)```", README, re.DOTALL)


@pytest.fixture
def paste(sandbox, model):
    require("claude", "tmux", "git")
    real_agents.load("claude").configure(sandbox, model)
    state = json.loads(sandbox.read(".claude.json"))
    for name in ("parser", "docs"):
        state["projects"][str(sandbox.home / name)] = {"hasTrustDialogAccepted": True}
    sandbox.write(".claude.json", json.dumps(state))
    sandbox.write(".claude/settings.json", '{"permissions": {"defaultMode": "default"}}')

    def run(lines):
        with (sandbox.home / "printed").open("w") as printed:  # a follower would hold a pipe open
            cwd = real_agents.workdir(sandbox)
            argv = ["sh", "-ec", lines]
            done = subprocess.run(argv, cwd=cwd, stdout=printed, stderr=printed, timeout=300)
        assert done.returncode == 0, sandbox.read("printed")
        return sandbox.read("printed")

    return run


def test_an_agent_is_started_awaited_and_asked(paste, model):
    assert paste(FIRST).endswith(", idle\nEcho: What did you change?\n")
    assert model.heard == ["Make the tests pass", "What did you change?"]


def test_two_agents_in_worktrees_call_back_and_answer(sandbox, paste, model):
    def reply(request):
        wants_tests = request.prompts[-1] == "Fix the parser" and not request.after_tool
        return Run("make test") if wants_tests else echo(request)

    model.default = reply
    sandbox.script("notify-send", 'echo "$1" >> ~/called')  # a stand-in for the desktop
    paste(
        "printf 'test:\\n\\ttouch tested\\n' > Makefile; git init -q; git add .\n"
        "git -c user.name=test -c user.email=test@example.invalid commit -qm Start"
    )
    paste(START_TWO)
    assert wait_until(lambda: sandbox.read("called"), "the call") == "An agent needs you\n"
    printed = paste(ANSWER)
    assert "(parser) running, blocked" in printed
    assert printed.count("Echo: Sum up what you did\n") == 2
    assert (sandbox.home / "parser/tested").exists()
