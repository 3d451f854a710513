"""Where panes open, and what is left alone."""

import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from launch_stage import HOLD, await_end

import muxcore
from muxcore.testing import wait_until
from muxcore.testing.conditions import unavailable

WHERE = "#{pane_id} #{session_name}:#{window_index}"


def place_of(stage, launch):
    return dict(line.split() for line in stage.panes(WHERE))[launch.status().pane]


def test_forty_launches_in_a_small_session(stage):
    stage.enter_tmux(80, 24)
    with ThreadPoolExecutor(10) as pool:
        list(pool.map(lambda number: stage.launch(stage.witness, str(number)), range(40)))
    assert sorted(int(start["argv"][0]) for start in stage.starts()) == list(range(40))
    assert min(map(int, stage.panes("#{pane_height}"))) >= 7
    assert set(stage.panes("#{session_name}")) == {"work"}
    stage.assert_quiet()


def test_eight_launches_with_no_server(stage):
    launchers = [stage.start_cli("launch", "--", "witness", str(number)) for number in range(8)]
    errors = [launcher.communicate()[1] for launcher in launchers]
    assert [launcher.returncode for launcher in launchers] == [0] * 8, errors
    wait_until(lambda: len(stage.starts()) >= 8, "the commands")
    assert sorted(int(start["argv"][0]) for start in stage.starts()) == list(range(8))
    assert stage.panes("#{session_name}") == ["muxcore"] * 8


def test_person_who_has_moved_on_keeps_focus_and_keys(stage):
    stage.sandbox.use_shell("bash", HOLD)
    stage.enter_tmux()
    stage.tmux("new-window", "sh", "-c", "cat > ~/notes")
    typed = []
    with ThreadPoolExecutor() as pool:
        attempt = pool.submit(stage.launch)
        while not attempt.done():
            typed.append(f"line {len(typed)}\n")
            stage.tmux("send-keys", "-twork:", "-l", typed[-1])
            if len(stage.panes()) == 3:
                stage.sandbox.write("go", "")
    assert place_of(stage, attempt.result()) == "work:0"
    active = stage.panes("#{?pane_active,#{pane_id}#{?window_active,*,},-}")
    assert active == ["%0", "-", "%1*"]
    wait_until(lambda: stage.sandbox.read("notes") == "".join(typed), "all that the person typed")
    stage.finish(attempt.result())
    stage.assert_quiet()


def test_zoomed_pane_stays_zoomed(stage):
    stage.enter_tmux()
    stage.tmux("split-window", "-d", "cat", ";", "resize-pane", "-Z", "-t%0")
    assert place_of(stage, stage.launch()) == "work:1"
    assert stage.panes("#{window_zoomed_flag}#{window_active}") == ["11", "11", "00"]


def test_session_with_a_longer_name_is_left_alone(stage):
    stage.tmux("new-session", "-ds", "muxcore-old", "env", "bystander")
    assert place_of(stage, stage.launch()) == "muxcore:0"
    assert sorted(stage.panes("#{session_name}")) == ["muxcore", "muxcore-old"]
    stage.assert_quiet()


def test_background_session_survives_destroy_unattached(stage):
    stage.sandbox.write(".tmux.conf", "set -g destroy-unattached on\n")
    stage.finish(stage.launch())
    assert stage.panes("#{session_name}") == ["muxcore"]
    assert "on" in stage.tmux("show-options", "-gv", "destroy-unattached")


@pytest.mark.parametrize("gone", ["pane", "server", "server, and another has its socket"])
def test_stale_caller_gets_the_background_session(stage, gone):
    stage.enter_tmux()
    if gone == "pane":
        stage.tmux("new-window", "cat", ";", "kill-pane", "-t%0")
    else:
        server = stage.server()
        server.kill()
        await_end(server)
    if "another" in gone:
        stage.tmux("new-session", "-ds", "other", "cat")
    assert place_of(stage, stage.launch()) == "muxcore:0"


def choice_inside(stage, *nesting):
    """The default backend of a caller in the last of these multiplexers, each inside the former."""
    usable = {report.name for report in muxcore.backends() if report.usable}
    if missing := set(nesting) - usable:
        unavailable(f"backend not usable: {missing.pop()}")
    command = [sys.executable, "-m", "muxcore", "launch", "--name", "inmost", "--", "true"]
    for backend in reversed(nesting):
        command = ["muxcore", "launch", "--backend", backend, "--", *command]
    subprocess.run(command, check=True, cwd=stage.home)
    found = wait_until(
        lambda: [status for status in muxcore.index().launches if status.name == "inmost"],
        f"the end of {shlex.join(command)}",
    )
    return found[0].backend


@pytest.mark.parametrize("nesting", [("tmux", "zellij"), ("zellij", "tmux"), ("wezterm", "tmux")])
def test_innermost_multiplexer_is_chosen(stage, nesting):
    if "wezterm" in nesting and not shutil.which("wezterm"):
        pytest.skip("not on PATH: wezterm")  # even in strict mode, since CI cannot install it
    assert choice_inside(stage, *nesting) == nesting[-1]
