"""A launch whose command runs, or may yet, never looks like one that it is safe to repeat."""

import os

import pytest
from support.harness import cli
from support.mcp_client import connect, document
from support.stand_in_ssh import use_stand_in_ssh

import muxcore

# The shell takes the claim in the runner's name, and so looks like a runner that has stalled.
STALL = """
for folder in "$MUXCORE_STATE_DIR"/launches/*; do
    exec 9<> "$folder/alive"
    printf %s "$$/1e8" > ~/claim && mv ~/claim "$folder/.started"
done
"""


@pytest.fixture
def stalled(harness):
    harness.sandbox.use_shell("bash", STALL)
    use_stand_in_ssh(harness.sandbox)
    return harness


@pytest.mark.parametrize("host", [None, "far"])
def test_it_is_not_a_time_out(stalled, host):
    with pytest.raises(muxcore.MuxcoreError, match="may yet run") as raised:
        muxcore.Client(host=host).launch(["true"], timeout=5, cwd=os.fspath(stalled.home))
    assert not isinstance(raised.value, TimeoutError)
    assert type(raised.value) is muxcore.NoOutcome
    assert raised.value.exit_status == 125


def test_the_exit_status_does_not_invite_a_repeat(stalled):
    done = cli("launch", "--timeout", "5", "--", "true")
    assert (done.returncode, "Do not launch it again" in done.stderr) == (125, True)


def test_over_mcp(stalled):
    with connect(stalled.sandbox) as server:
        result = document(server.begin("launch", command=["true"], timeout=5), is_error=True)
    assert (result["exit_status"], "Do not launch it again" in result["error"]) == (125, True)


def test_a_prompt_that_runs_out_of_time_after_the_start(harness, monkeypatch):
    def give_up(*_):
        raise muxcore.TimedOut("nothing was typed.")

    monkeypatch.setattr("muxcore.messages.first_prompt.send", give_up)
    with pytest.raises(muxcore.MuxcoreError, match="has started") as raised:
        harness.launch("cat", prompt="Hello")
    assert type(raised.value) is muxcore.NoOutcome
    assert muxcore.get(raised.value.launch_id).state == "running"
