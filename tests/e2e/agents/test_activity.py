"""A1 on real agents."""

import json
import subprocess

import psutil
import pytest

from muxcore.testing import wait_until
from muxcore.testing.mock_model import Run


@pytest.mark.sample("claude-tmux", "codex-pty", "pi-tmux", "qwen-tmux")
@pytest.mark.parametrize("backend", ["tmux", "pty"])
def test_the_activity_follows_the_agent(stage, backend):
    follow(stage, backend)


@pytest.mark.parametrize("stage", ["claude"], indirect=True)
def test_the_activity_follows_the_agent_on_zellij(stage):
    follow(stage, "zellij")


@pytest.mark.parametrize("stage", ["claude", "codex"], indirect=True)
def test_a_follower_alone_reports_a_permission_dialog_and_an_exit(stage):
    launch = stage.start()
    reply = stage.model.script(Run("touch approved", hold=True))
    launch.send("Go")
    words = ["muxcore", "events", "--follow", "--json", "--only", "agent.blocked,launch.exited"]
    with open(stage.sandbox.home / "followed", "w") as followed:
        subprocess.Popen(words, stdout=followed)

    pid = launch.status().pid
    reply.release()  # from here on, nothing but the follower looks at the launch
    wait_until(lambda: "\n" in stage.sandbox.read("followed"), "the dialog's event")
    blocked = json.loads(stage.sandbox.read("followed").partition("\n")[0])
    assert (blocked["type"], blocked["ref"]) == ("agent.blocked", launch.id)
    assert "touch approved" in blocked["dialog"]
    psutil.Process(pid).kill()
    wait_until(lambda: "launch.exited" in stage.sandbox.read("followed"), "the exit's event")


def follow(stage, backend):
    dialogs = dict(stage.program.DIALOGS)
    trust = dialogs.pop("trust", None)
    launch = stage.start(backend, trusted=not trust)
    if trust:
        seen = set()
        wait_until(lambda: seen.add(launch.status().activity) or "blocked" in seen, "the dialog")
        assert not seen & {"idle", "working"}
        stage.answer(stage.open_dialog("trust").approve)
    assert stage.reach("idle").agent == stage.name

    reply = stage.begin_turn()
    assert launch.status().activity == "working"
    assert stage.cli("wait", "--until", "idle,blocked", "--timeout", "1s").returncode == 124
    reply.release()
    assert stage.cli("wait", "--until", "idle").returncode == 0

    stage.begin_turn("Begin again")
    wait_until(lambda: launch.capture().count("and then") == 2, "the answer to begin")
    launch.keys(*stage.program.INTERRUPT)
    stage.reach("idle")

    for kind in dialogs:
        stage.answer(stage.open_dialog(kind).dismiss)
        assert stage.reach("idle").dialog is None

    stage.begin_turn("Begin for the last time")
    command = psutil.Process(launch.status().pid)
    for process in [command, *command.children(recursive=True)]:
        process.kill()
    ended = launch.wait(timeout=60)
    assert (ended.state, ended.activity) == ("exited", None)
