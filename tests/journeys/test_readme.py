"""The README and the guide, by their own code blocks, with Claude Code on the mock model."""

import json
import re

import pytest
from support.examples import run_examples
from support.installs import ROOT, Installation, outside
from support.journey import User
from support.no_agents import hide_real_agents

from muxcore.testing import require, wait_until
from muxcore.testing.mock_model import Run, echo

README = ROOT / "README.md"
PAGES = README.read_text() + (ROOT / "docs/guide.md").read_text()
# A new block of shell needs a journey. `run_examples` takes console and Python blocks, and
# `test_night.py` takes the plan, its report and the guide's last block.
INSTALL, FIRST, START_TWO, ANSWER, MERGE, _ = re.findall(r"```sh\n(.*?)```", PAGES, re.DOTALL)


@pytest.mark.parametrize("installer", ["uv", "pipx"])
def test_it_installs_and_passes_the_doctor(subject, sandbox, tmp_path, installer):
    if not subject.is_dir():
        pytest.skip("the README installs from a checkout")
    choices, check = INSTALL.splitlines()
    lines = {line.split()[0]: line for line in choices.split("# or: ")}
    assert list(lines) == ["uv", "pipx"]
    installation = Installation(installer, tmp_path / "tools")
    outside("sh", "-ec", lines[installer], cwd=subject, env=installation.env)
    hide_real_agents(sandbox)
    User(sandbox, installation.path / "bin").run(check)
    assert installation.backend("pty")["usable"]


def test_an_agent_is_started_awaited_asked_and_watched(model, user):
    user.set_up_agent("claude", model)
    assert user.run(FIRST).endswith(", idle\nEcho: What did you change?\n")
    assert model.heard == ["Make the tests pass", "What did you change?"]
    user.watch().sees("fix", "idle", "Echo: What did you change?")


def test_two_agents_in_worktrees_call_back_and_one_is_merged(sandbox, model, user):
    def reply(request):
        wants_tests = request.prompts[-1] == "Fix the parser" and not request.after_tool
        return Run("make test") if wants_tests else echo(request)

    require("git")
    model.default = reply
    user.set_up_agent("claude", model)
    state = json.loads(sandbox.read(".claude.json"))
    for name in ("parser", "docs"):
        state["projects"][str(sandbox.home / "work.worktrees" / name)] = {
            "hasTrustDialogAccepted": True
        }
    sandbox.write(".claude.json", json.dumps(state))
    sandbox.script("notify-send", 'echo "$1" >> ~/called')  # a stand-in for the desktop
    user.run(
        "printf 'test:\\n\\ttouch tested\\n' > Makefile; git init -q; git add .\n"
        "git config user.name Ann; git config user.email ann@example.invalid; git commit -qm Start"
    )
    user.run(START_TWO)
    assert wait_until(lambda: sandbox.read("called"), "the call") == "An agent needs you\n"
    printed = user.run(ANSWER)
    assert "(parser) running, blocked" in printed
    assert "removed parser\n" in user.run(MERGE)
    assert user.run("git ls-files") == "Makefile\ntested\n"


def test_any_command_from_the_shell_and_from_python(user):
    run_examples(user.sandbox, README)
