"""What a real agent's shell tool adds to its environment stays with that agent."""

import os

import pytest

from muxcore.testing import wait_until
from muxcore.testing.mock_model import Run

OWN = {
    "GIT_EDITOR": "my-editor",
    "PAGER": "my-pager",
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "user.name",
    "GIT_CONFIG_VALUE_0": "Me",
}
# These differ from pane to pane, or from shell to shell.
OF_ANY_PANE = ("_", "SHLVL", "OLDPWD", "PATH", "MUXCORE_", "TMUX", "TERM", "COLORTERM")


@pytest.mark.sample("claude", "codex", "pi")
def test_a_launch_from_its_shell_tool_gets_the_users_environment(stage):
    def environment(name):
        entries = (stage.work / name).read_text().split("\0")[:-1]
        return dict(entry.split("=", 1) for entry in entries if not entry.startswith(OF_ANY_PANE))

    os.environ.update(OWN)
    launch = stage.start()
    stage.sandbox.script("note-env", 'env -0 > "$1.new" && mv "$1.new" "$1"')
    command = "muxcore launch --backend tmux -- note-env"
    assert os.system(f"cd {stage.work} && {command} outside") == 0
    stage.model.script(Run(f"{command} inside; touch approved"))
    launch.send("Go")
    stage.reach("blocked")
    stage.answer(stage.program.DIALOGS["permission"].approve)
    wait_until(lambda: stage.made("inside") and stage.made("outside"), "both launches")
    inside, outside = environment("inside"), environment("outside")
    assert inside.items() >= OWN.items()
    for name in getattr(stage.program, "SERVER_ADDS", ()):
        assert inside.pop(name) == "127.0.0.1,localhost,::1"
    assert inside == outside
