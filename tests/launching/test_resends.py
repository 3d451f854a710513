"""Lines that are swallowed, or that queue up: the command starts once and is typed nothing."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from launch_stage import HOLD

import muxcore
from muxcore import plugins
from muxcore.durations import time_limit
from muxcore.engine import typist
from muxcore.testing import wait_until


class Basic:
    """A stand-in for a backend with only the required methods. It drives real tmux."""

    def __init__(self, tmux):
        self.split, self.send_keys = tmux.split, tmux.send_keys
        self.exists, self.close = tmux.exists, tmux.close


class CannotTell(Basic):
    def current_command(self, pane):
        return None


@pytest.fixture(params=["no-gate", Basic, CannotTell])
def blind(request, stage, monkeypatch):
    """Options for a launch that has only the marker to go by."""
    if request.param == "no-gate":
        return {"gate": False}
    monkeypatch.setattr(plugins, "load_backend", lambda name: request.param(stage.backend))
    return {}


def test_swallowed_line_is_resent(stage, blind):
    stage.sandbox.use_shell("bash", "read -r swallowed")
    launch = stage.launch(ready_delay=0, **blind)
    stage.finish(launch)
    assert launch.status().sends >= 2
    assert len(stage.starts()) == 1
    stage.assert_quiet()


@pytest.mark.parametrize("shell", ["bash", "dash", "zsh"])
def test_queued_resends_are_discarded(stage, blind, shell, monkeypatch):
    monkeypatch.setattr(typist, "BLIND_PAUSES", (0.05, 0.05))
    stage.sandbox.use_shell(shell, HOLD)
    reports = []
    with ThreadPoolExecutor() as pool:
        attempt = pool.submit(stage.launch, ready_delay=0, progress=reports.append, **blind)
        wait_until(lambda: "typed the line again (send 4)" in reports, "resends to queue up")
        stage.sandbox.write("go", "")
    stage.finish(attempt.result())
    assert len(stage.starts()) == 1
    stage.assert_quiet()


def test_resend_on_its_way_as_the_runner_starts_is_discarded(stage, monkeypatch):
    class Slow(Basic):
        """Holds the second line back, until a runner that did not wait for it would be through."""

        lines = 0

        def submit_line(self, pane, line):
            Slow.lines += 1
            if Slow.lines == 2:
                stage.sandbox.write("go", "")
                wait_until(lambda: stage.starts() or runner_waits(), "the runner")
            stage.backend.submit_line(pane, line)

    def runner_waits():
        return any(stage.sandbox.state_dir.glob("launches/*/claim-*"))

    monkeypatch.setattr(typist, "BLIND_PAUSES", (0.05, 30))
    monkeypatch.setattr(plugins, "load_backend", lambda name: Slow(stage.backend))
    stage.sandbox.use_shell("bash", HOLD)
    stage.finish(stage.launch(ready_delay=0))
    assert len(stage.starts()) == 1
    stage.assert_quiet()


def test_send_that_fails_is_tried_again(stage, monkeypatch):
    errors = [muxcore.BackendError("try again")]
    submit_line = type(stage.backend).submit_line

    def fail_once(*arguments):
        if errors:
            raise errors.pop()
        submit_line(*arguments)

    monkeypatch.setattr(type(stage.backend), "submit_line", fail_once)
    assert stage.launch().status().sends >= 2
    assert len(stage.starts()) == 1


def test_no_gate_gets_past_a_prompt_that_the_gate_misjudges(stage):
    stage.sandbox.use_shell("dash", "PS1='ready> '")
    refused = stage.cli("launch", "--timeout", "2", "--", "true")
    assert (refused.returncode, "--no-gate" in refused.stderr) == (1, True)
    assert stage.cli("launch", "--no-gate", "--wait", "--", "sh", "-c", "exit 7").returncode == 7


def test_call_cut_short_by_the_deadline_does_not_blame_the_server(stage, monkeypatch):
    def slow_near_the_deadline(self, pane):  # a stand-in for a busy machine
        if (limit := time_limit()) > 0.5:
            return muxcore.CurrentCommand("dash", idle_shell=False)
        time.sleep(limit)
        raise muxcore.BackendError("tmux did not answer")

    stage.enter_tmux()
    monkeypatch.setattr(type(stage.backend), "current_command", slow_near_the_deadline)
    with pytest.raises(muxcore.LaunchFailed, match="the shell was not ready"):
        stage.launch(timeout=3)


def test_many_launches_under_load_at_a_shell_slow_to_accept_a_line(stage):
    count = 200 if os.environ.get("MUXCORE_TEST_FULL") == "1" else 20
    # For 0.1 s to 0.3 s after Enter, this zsh still looks idle, so resends race the runner.
    stage.sandbox.use_shell(
        "zsh",
        "zmodload zsh/zselect; zle -N accept-line\n"
        "accept-line() { zselect -t $((10 + RANDOM % 20)); zle .accept-line }",
    )

    def launch_and_finish(number):
        launch = stage.launch(stage.witness, str(number), timeout="5m")
        stage.finish(launch)
        launch.close()
        return launch.status().sends

    stage.enter_tmux()
    for _ in range(2):
        subprocess.Popen([sys.executable, "-c", "while True: pass"])  # the sandbox ends it
    with ThreadPoolExecutor(20) as pool:
        sends = list(pool.map(launch_and_finish, range(count)))
    print(f"{count} launches, {sum(sends)} sends")
    assert sorted(int(start["argv"][0]) for start in stage.starts()) == list(range(count))
    stage.assert_quiet()
