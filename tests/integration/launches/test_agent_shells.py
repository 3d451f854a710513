"""A caller in an agent's shell tool, which is a stand-in here. tests/e2e has the real ones."""

import os
import subprocess
import sys

import psutil
import pytest
from support.harness import PATIENCE

from muxcore.system.processes import without_agent
from muxcore.testing import wait_until

ADDED = {
    "CLAUDECODE": "1",
    "CLAUDE_CODE_MESSAGING_TOKEN": "of-the-agent",
    "GIT_EDITOR": "of-the-agent",
    "GEMINI_CLI": "1",
    "GIT_CONFIG_KEY_0": "of-the-agent",
    "PAGER": "of-the-agent",
}
OWN = {"NO_COLOR": "1", "PAGER": "mine", "GIT_EDITOR": "mine"}


def in_shell_tool(*words):
    """The Python stands for the agent, which was started with the user's own settings."""
    added = [f"{name}={value}" for name, value in ADDED.items()]
    agent = "import subprocess, sys; subprocess.check_call(sys.argv[1:])"
    argv = [sys.executable, "-c", agent, "env", *added, "muxcore", *words]
    subprocess.run(argv, env=os.environ | OWN, check=True, timeout=PATIENCE)


@pytest.mark.parametrize("verb", [["launch"], ["add", "queue", "--name", "job"]], ids=" ".join)
def test_nothing_of_the_agents_is_passed_on_or_stored(each_harness, verb):
    harness = each_harness
    in_shell_tool(*verb, "--backend", harness.backend_name, "--", "witness")
    [start] = wait_until(harness.starts, "the command")
    assert start["env"].items() >= OWN.items()
    for process in harness.sandbox.processes():  # with the server and the driver
        try:
            assert not process.environ().items() & ADDED.items(), process.cmdline()
        except psutil.NoSuchProcess:
            continue
    for path in harness.sandbox.state_dir.glob("drivers/*"):
        assert b"of-the-agent" not in path.read_bytes()


def test_a_users_own_settings_arrive_outside_an_agent(each_harness):
    os.environ.update(OWN)
    each_harness.launch()
    assert each_harness.starts()[0]["env"].items() >= OWN.items()


def test_where_the_agent_is_out_of_sight_only_what_it_overrides_is_lost():
    env = {"CODEX_THREAD_ID": "1", "NO_COLOR": "1", "DISPLAY": ":0", "CODEX_HOME": "/mine"}
    assert without_agent(env, [{}, env]) == {"DISPLAY": ":0", "CODEX_HOME": "/mine"}
