"""Lines that are swallowed, or that queue up: the command starts once and is typed nothing."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.harness import HOLD

import muxcore
from muxcore.launches import gate
from muxcore.plugins import backends
from muxcore.system.deadline import Deadline, time_limit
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
def blind(request, harness, monkeypatch):
    """Options for a launch that has only the marker to go by."""
    if request.param == "no-gate":
        return {"gate": False}
    monkeypatch.setattr(backends, "create", lambda *_: request.param(harness.backend))
    return {}


def runner_waits(harness):
    return any(harness.sandbox.state_dir.glob("launches/*/claim-*"))


def test_swallowed_line_is_resent(harness, blind):
    harness.sandbox.use_shell("bash", "read -r swallowed")
    launch = harness.launch(ready_delay=0, **blind)
    harness.finish(launch)
    assert launch.status().sends >= 2
    assert len(harness.starts()) == 1
    harness.assert_quiet()


@pytest.mark.sample("no-gate-bash", "Basic-dash", "CannotTell-zsh")
@pytest.mark.parametrize("shell", ["bash", "dash", "zsh"])
def test_queued_resends_are_discarded(harness, blind, shell, monkeypatch):
    monkeypatch.setattr(gate, "BLIND_PAUSES", (0.05, 0.05))
    harness.sandbox.use_shell(shell, HOLD)
    reports = []
    with ThreadPoolExecutor() as pool:
        attempt = pool.submit(harness.launch, ready_delay=0, progress=reports.append, **blind)
        wait_until(lambda: "typed the line again (send 4)" in reports, "resends to queue up")
        harness.sandbox.write("go", "")
    harness.finish(attempt.result())
    assert len(harness.starts()) == 1
    harness.assert_quiet()


def test_resend_on_its_way_as_the_runner_starts_is_discarded(harness, monkeypatch):
    class Slow(Basic):
        """Holds the second line back, until a runner that did not wait for it would be through."""

        lines = 0

        def __init__(self, tmux):
            super().__init__(tmux)
            self.send_keys = self.send_slowly

        def send_slowly(self, pane, text, *, paste=False):
            Slow.lines += paste
            if paste and Slow.lines == 2:
                harness.sandbox.write("go", "")
                wait_until(lambda: harness.starts() or runner_waits(harness), "the runner")
            harness.backend.send_keys(pane, text, paste=paste)

    monkeypatch.setattr(gate, "BLIND_PAUSES", (0.05, 30))
    monkeypatch.setattr(backends, "create", lambda *_: Slow(harness.backend))
    harness.sandbox.use_shell("bash", HOLD)
    harness.finish(harness.launch(ready_delay=0))
    assert len(harness.starts()) == 1
    harness.assert_quiet()


def test_resend_that_arrives_after_its_call_has_returned_is_discarded(harness, monkeypatch):
    class Late(Basic):
        """Answers at once. The second line arrives only when the launcher takes a real pause."""

        def __init__(self, tmux):
            super().__init__(tmux)
            self.send_keys, self.lines, self.on_the_way = self.accept, 0, []

        def accept(self, pane, text, *, paste=False):
            self.lines += paste
            self.on_the_way.append((pane, text))
            if self.lines == 1:
                self.deliver()
            elif paste:
                harness.sandbox.write("go", "")
                wait_until(lambda: runner_waits(harness), "the first line's runner")

        def deliver(self):
            while self.on_the_way:
                harness.backend.send_keys(*self.on_the_way.pop(0))

    def deliver_and_pause(deadline, seconds, *descriptors):
        if seconds > 0.05:
            late.deliver()
        pause(deadline, seconds, *descriptors)

    late, pause = Late(harness.backend), Deadline.pause
    monkeypatch.setattr(Deadline, "pause", deliver_and_pause)
    monkeypatch.setattr(gate, "BLIND_PAUSES", (0.05, 30))
    monkeypatch.setattr(backends, "create", lambda *_: late)
    harness.sandbox.use_shell("bash", HOLD)
    launch = harness.launch(ready_delay=0)
    late.deliver()
    harness.finish(launch)
    assert (launch.status().sends, len(harness.starts())) == (2, 1)
    harness.assert_quiet()


def test_send_that_fails_is_tried_again(harness, monkeypatch):
    errors = [muxcore.BackendError("try again")]
    enter_line = type(harness.backend).enter_line

    def fail_once(*arguments, **options):
        if errors:
            raise errors.pop()
        enter_line(*arguments, **options)

    monkeypatch.setattr(type(harness.backend), "enter_line", fail_once)
    assert harness.launch().status().sends >= 2
    assert len(harness.starts()) == 1


def test_no_gate_gets_past_a_prompt_that_the_gate_misjudges(harness):
    harness.sandbox.use_shell("dash", "PS1='ready> '")
    refused = harness.cli("launch", "--timeout", "2", "--", "true")
    assert (refused.returncode, "--no-gate" in refused.stderr) == (1, True)
    assert harness.cli("launch", "--no-gate", "--wait", "--", "sh", "-c", "exit 7").returncode == 7


def test_call_cut_short_by_the_deadline_does_not_blame_the_server(harness, monkeypatch):
    def slow_near_the_deadline(self, pane):  # a stand-in for a busy machine
        if (limit := time_limit()) > 0.5:
            return muxcore.CurrentCommand("dash", idle_shell=False)
        time.sleep(limit)
        raise muxcore.BackendError("tmux did not answer")

    harness.enter_tmux()
    monkeypatch.setattr(type(harness.backend), "current_command", slow_near_the_deadline)
    with pytest.raises(muxcore.LaunchFailed, match="the shell was not ready"):
        harness.launch(timeout=3)


def test_many_launches_under_load_at_a_shell_slow_to_accept_a_line(harness):
    count = 200 if os.environ.get("MUXCORE_TEST_FULL") == "1" else 20
    # For 0.1 s to 0.3 s after Enter, this zsh still looks idle, so resends race the runner.
    harness.sandbox.use_shell(
        "zsh",
        "zmodload zsh/zselect; zle -N accept-line\n"
        "accept-line() { zselect -t $((10 + RANDOM % 20)); zle .accept-line }",
    )

    def launch_and_finish(number):
        launch = harness.launch(harness.witness, str(number), timeout="5m")
        harness.finish(launch)
        launch.close()
        return launch.status().sends

    harness.enter_tmux()
    for _ in range(2):
        subprocess.Popen([sys.executable, "-c", "while True: pass"])  # the sandbox ends it
    with ThreadPoolExecutor(20) as pool:
        sends = list(pool.map(launch_and_finish, range(count)))
    print(f"{count} launches, {sum(sends)} sends")
    assert sorted(int(start["argv"][0]) for start in harness.starts()) == list(range(count))
    harness.assert_quiet()
