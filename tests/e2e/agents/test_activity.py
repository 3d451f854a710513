"""A1 on real agents."""

import psutil
import pytest

from muxcore.testing import wait_until


@pytest.mark.parametrize("backend", ["tmux", "pty"])
def test_the_activity_follows_the_agent(stage, backend):
    follow(stage, backend)


@pytest.mark.parametrize("stage", ["claude"], indirect=True)
def test_the_activity_follows_the_agent_on_zellij(stage):
    follow(stage, "zellij")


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
