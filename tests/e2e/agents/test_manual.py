"""Every example on the page about agents, as it is printed, on real Claude Code and the mock."""

import re
import subprocess
from pathlib import Path

import pytest

import muxcore
from muxcore.testing import require, wait_until
from muxcore.testing.mock_model import Run, echo

PAGE = (Path(__file__).parents[3] / "docs/agents.md").read_text()


@pytest.mark.parametrize("stage", ["claude"], indirect=True)
def test_the_examples(stage):
    def reply(request):
        wants_tests = request.prompts[-1] == "Run the tests" and not request.after_tool
        return Run("make test") if wants_tests else echo(request)

    require("tmux")
    stage.configure()
    stage.sandbox.write(".claude/settings.json", '{"permissions": {"defaultMode": "default"}}')
    stage.sandbox.script("make", "touch tested")  # a stand-in for the project's tests
    stage.model.default = reply
    script = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL))
    printed = subprocess.check_output(["sh", "-ec", script], cwd=stage.work, text=True, timeout=300)
    assert "\nEcho: What did you change?\n" in printed
    wait_until(lambda: stage.made("tested"), "the approved command")
    assert {"Review the last commit", "!important: be brief"} <= {*stage.heard}
    assert muxcore.get("review").wait(60).state == "exited"
