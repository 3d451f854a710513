"""Where panes open, and what is left alone."""

import shlex
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.harness import HOLD, await_end

import muxcore
from muxcore.testing import wait_until
from muxcore.testing.isolation import unavailable

WHERE = "#{pane_id} #{session_name}:#{window_index}"


def place_of(harness, launch):
    return dict(line.split() for line in harness.panes(WHERE))[launch.status().pane]


def test_forty_launches_in_a_small_session(harness):
    harness.enter_tmux(80, 24)
    with ThreadPoolExecutor(10) as pool:
        list(pool.map(lambda number: harness.launch(harness.witness, str(number)), range(40)))
    assert sorted(int(start["argv"][0]) for start in harness.starts()) == list(range(40))
    assert min(map(int, harness.panes("#{pane_height}"))) == 24
    assert set(harness.panes("#{session_name}")) == {"work"}
    harness.assert_quiet()


def open_pane(harness, title="title", **where):
    request = muxcore.SplitRequest(str(harness.home), {}, title, time.monotonic() + 60, **where)
    pane = harness.backend.split(request)
    return dict(line.split(" ", 1) for line in harness.panes(WHERE))[pane.id]


@pytest.mark.parametrize("at_once", [1, 8])
def test_eight_panes_leave_none_under_80x20(harness, at_once):
    harness.enter_tmux(200, 50)
    with ThreadPoolExecutor(at_once) as pool:
        places = list(pool.map(lambda number: open_pane(harness, f"job-{number}"), range(8)))
    assert places.count("work:0") == 2
    sizes = [
        tuple(map(int, size.split())) for size in harness.panes("#{pane_width} #{pane_height}")
    ]
    assert all(columns >= 80 and rows >= 20 for columns, rows in sizes)
    assert harness.tmux("display-message", "-p", "-twork:", "#{pane_id}") == "%0"
    names = harness.panes("#{?window_index,#{window_name},#{pane_title}}")
    assert sorted(names[1:]) == [f"job-{number}" for number in range(8)]


def test_a_title_that_the_shell_sets_first_is_kept(harness):
    harness.enter_tmux(200, 50)
    harness.sandbox.use_shell("bash", r"printf '\e]2;its own\a'")
    until_titled = "run-shell 'until [ -e ~/titled ]; do sleep 0.05; done'"
    harness.tmux("set-hook", "-g", "after-new-window", until_titled)
    with ThreadPoolExecutor() as pool:
        opening = pool.submit(open_pane, harness, place="window")
        try:
            wait_until(lambda: "its own" in harness.panes("#{pane_title}"), "the shell's title")
        finally:
            harness.sandbox.write("titled", "")
        opening.result()
    assert "its own" in harness.panes("#{pane_title}")


def test_each_place_and_session(harness):
    harness.enter_tmux(200, 30)
    wishes = [
        ({"place": "window"}, "work:1"),
        ({}, "work:0"),
        ({}, "work:2"),
        ({"place": "split"}, "work:0"),
        ({"place": "background"}, "muxcore:0"),
        ({"session": "work"}, "work:3"),
        ({"session": "wor"}, "wor:0"),
        ({"session": "wor", "place": "split"}, "wor:0"),
        ({"session": "-v1.2:#S;", "place": "split"}, "-v1_2_#S;:0"),
        ({"session": "-v1.2:#S;"}, "-v1_2_#S;:1"),
    ]
    assert [open_pane(harness, **wish) for wish, _ in wishes] == [place for _, place in wishes]
    assert harness.tmux("display-message", "-p", "-twork:", "#{pane_id}") == "%0"


def test_what_cannot_be_honoured_opens_nothing(harness):
    with pytest.raises(muxcore.BackendError, match="none to split"):
        open_pane(harness, place="split")
    with pytest.raises(muxcore.BackendError, match="cannot name a session"):
        open_pane(harness, session="$1")
    harness.enter_tmux(2, 2)
    with pytest.raises(muxcore.BackendError, match=r"no space.*--place window"):
        open_pane(harness, place="split")
    assert harness.panes() == ["%0"]


def test_eight_launches_with_no_server(harness):
    launchers = [harness.start_cli("launch", "--", "witness", str(number)) for number in range(8)]
    errors = [launcher.communicate()[1] for launcher in launchers]
    assert [launcher.returncode for launcher in launchers] == [0] * 8, errors
    wait_until(lambda: len(harness.starts()) >= 8, "the commands")
    assert sorted(int(start["argv"][0]) for start in harness.starts()) == list(range(8))
    assert harness.panes("#{session_name}") == ["muxcore"] * 8


def test_person_who_has_moved_on_keeps_focus_and_keys(harness):
    harness.sandbox.use_shell("bash", HOLD)
    harness.enter_tmux()
    harness.tmux("new-window", "sh", "-c", "cat > ~/notes")
    typed = []
    with ThreadPoolExecutor() as pool:
        attempt = pool.submit(harness.launch)
        while not attempt.done():
            typed.append(f"line {len(typed)}\n")
            harness.tmux("send-keys", "-twork:", "-l", typed[-1])
            if len(harness.panes()) == 3:
                harness.sandbox.write("go", "")
    assert place_of(harness, attempt.result()) == "work:0"
    active = harness.panes("#{?pane_active,#{pane_id}#{?window_active,*,},-}")
    assert active == ["%0", "-", "%1*"]
    wait_until(lambda: harness.sandbox.read("notes") == "".join(typed), "all that the person typed")
    harness.finish(attempt.result())
    harness.assert_quiet()


def test_zoomed_pane_stays_zoomed(harness):
    harness.enter_tmux()
    harness.tmux("split-window", "-d", "cat", ";", "resize-pane", "-Z", "-t%0")
    assert place_of(harness, harness.launch()) == "work:1"
    assert harness.panes("#{window_zoomed_flag}#{window_active}") == ["11", "11", "00"]


def test_session_with_a_longer_name_is_left_alone(harness):
    harness.tmux("new-session", "-ds", "muxcore-old", "env", "bystander")
    assert place_of(harness, harness.launch()) == "muxcore:0"
    assert sorted(harness.panes("#{session_name}")) == ["muxcore", "muxcore-old"]
    harness.assert_quiet()


def test_background_session_survives_destroy_unattached(harness):
    harness.sandbox.write(".tmux.conf", "set -g destroy-unattached on\n")
    harness.finish(harness.launch())
    assert harness.panes("#{session_name}") == ["muxcore"]
    assert "on" in harness.tmux("show-options", "-gv", "destroy-unattached")


@pytest.mark.parametrize("gone", ["pane", "server", "server, and another has its socket"])
def test_stale_caller_gets_the_background_session(harness, gone):
    harness.enter_tmux()
    if gone == "pane":
        harness.tmux("new-window", "cat", ";", "kill-pane", "-t%0")
    else:
        server = harness.server()
        server.kill()
        await_end(server)
    if "another" in gone:
        harness.tmux("new-session", "-ds", "other", "cat")
    assert place_of(harness, harness.launch()) == "muxcore:0"


def choice_inside(harness, *nesting):
    """The default backend of a caller in the last of these multiplexers, each inside the former."""
    usable = {report.name for report in muxcore.backends() if report.usable}
    if missing := set(nesting) - usable:
        unavailable(f"backend not usable: {missing.pop()}")
    command = [sys.executable, "-m", "muxcore", "launch", "--name", "inmost", "--", "true"]
    for backend in reversed(nesting):
        command = ["muxcore", "launch", "--backend", backend, "--", *command]
    subprocess.run(command, check=True, cwd=harness.home)
    found = wait_until(
        lambda: [status for status in muxcore.index().launches if status.name == "inmost"],
        f"the end of {shlex.join(command)}",
    )
    return found[0].backend


@pytest.mark.parametrize("nesting", [("tmux", "zellij"), ("zellij", "tmux"), ("wezterm", "tmux")])
def test_innermost_multiplexer_is_chosen(harness, nesting):
    if "wezterm" in nesting and not shutil.which("wezterm"):
        pytest.skip("not on PATH: wezterm")  # even in strict mode, since CI cannot install it
    assert choice_inside(harness, *nesting) == nesting[-1]


def test_each_background_pane_is_large(harness):
    """tmux 3.2a ignores the size that is asked for a new session's first window."""
    for session in (None, None, "another"):
        harness.launch(session=session)
    assert harness.panes("#{pane_width}x#{pane_height}") == ["200x50"] * 3
