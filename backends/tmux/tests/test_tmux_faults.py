"""Servers that restart or hang, and panes whose shell has died."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from launch_stage import HOLD, await_end, command_of, ending

import muxcore
from muxcore.processes import ProcessId
from muxcore.testing import wait_until


def start_successor(stage):
    stage.enter_tmux()
    stage.await_file("harm")


def assert_successor_is_untouched(stage):
    stage.tmux("send-keys", "-t%0", "-l", "over")
    assert wait_until(lambda: stage.sandbox.read("harm"), "the keys") == "over"


def test_restarted_server_reuses_the_pane_id(stage):
    launch = stage.launch()
    assert launch.status().pane == "%0"
    doomed = stage.server(), command_of(launch)
    stage.tmux("kill-server")
    await_end(*doomed)
    start_successor(stage)
    assert ending(launch) == ("lost", None)
    with pytest.raises(muxcore.Refused):
        launch.send("hello")
    with pytest.raises(muxcore.PaneGone):
        launch.capture()
    launch.abort()
    launch.close()
    assert launch.state == "lost"
    assert_successor_is_untouched(stage)


def test_new_server_on_the_socket_of_a_live_one(stage):
    pane = stage.launch().pane_handle()
    os.unlink(pane.details["socket"])  # as a cleaner of /tmp may
    start_successor(stage)
    with pytest.raises(muxcore.PaneGone):
        stage.backend.send_keys(pane, "hello")
    stage.backend.close(pane)
    assert_successor_is_untouched(stage)


def test_server_that_hangs_before_the_split(stage):
    stage.enter_tmux()
    stage.server().suspend()
    with pytest.raises(muxcore.LaunchFailed, match="tmux did not answer"):
        stage.launch(timeout=1)


def test_server_that_hangs_before_the_line_is_typed(stage):
    stage.sandbox.use_shell("bash", HOLD)
    with ThreadPoolExecutor() as pool:
        attempt = pool.submit(stage.launch, timeout=4, name="job")
        wait_until(lambda: any(status.pane for status in muxcore.index().launches), "the pane")
        server = stage.server()
        server.suspend()
        stage.sandbox.write("go", "")
        with pytest.raises(muxcore.LaunchFailed, match="tmux did not answer"):
            attempt.result()
    server.resume()
    stage.retype(muxcore.get("job"))
    assert (muxcore.get("job").state, stage.starts()) == ("failed", [])


def test_pane_closed_under_a_start_up_that_ignores_the_hang_up(stage):
    stage.sandbox.use_shell("bash", f"trap '' HUP; : > ~/holding; {HOLD}")
    with ThreadPoolExecutor() as pool:
        attempt = pool.submit(stage.launch)
        wait_until(lambda: any(status.pane for status in muxcore.index().launches), "the pane")
        stage.await_file("holding")
        stage.tmux("kill-pane", "-t%0")
        with pytest.raises(muxcore.LaunchFailed, match="pane %0 is gone"):
            attempt.result()


def test_status_and_abort_need_no_server(stage):
    launch = stage.launch("sleep", "300")
    stage.server().suspend()
    assert launch.state == "running"
    assert launch.abort().state == "aborted"


def test_shell_that_dies_just_before_a_paste_takes_nothing_with_it(stage, monkeypatch):
    stage.enter_tmux()
    stage.sandbox.use_shell("bash", f"{HOLD}; exit")
    request = muxcore.SplitRequest(str(stage.home), {}, "brief", time.monotonic() + 60)
    pane = stage.backend.split(request)
    stage.sandbox.write("go", "")
    wait_until(lambda: "1" in stage.panes("#{pane_dead}"), "the pane to die")
    monkeypatch.setattr(ProcessId, "find", lambda self: True)  # as it was a moment ago
    with pytest.raises(muxcore.BackendError):
        stage.backend.send_keys(pane, "hello")
    assert stage.panes() == ["%0", pane.id]
    assert stage.tmux("list-buffers") == ""


def test_persons_buffers_and_options_are_as_they_were(stage):
    stage.enter_tmux()
    stage.tmux("set-buffer", "copied")
    launch = stage.launch("true")
    assert ending(launch) == ("exited", 0)
    assert stage.tmux("list-buffers", "-F#{buffer_sample}") == "copied"
    stage.await_prompt(launch)
    stage.type(launch, "exit\r")
    wait_until(lambda: stage.panes() == ["%0"], "the pane to close with its shell")


def test_pane_is_not_gone_with_its_servers_socket(stage):
    launch = stage.launch()
    stage.finish(launch)
    server, socket = stage.server(), launch.pane_handle().details["socket"]
    os.unlink(socket)
    assert muxcore.prune() == []
    with pytest.raises(muxcore.BackendError, match=f"kill -USR1 {server.pid}"):
        launch.close()
    server.send_signal(signal.SIGUSR1)
    wait_until(lambda: os.path.exists(socket), "the socket to come back")
    assert launch.id in launch.capture()


def test_wait_for_idle_times_out_on_a_server_that_hangs(stage):
    launch = stage.launch()
    stage.server().suspend()
    with pytest.raises(muxcore.TimedOut):
        launch.wait(timeout=0.5, idle=0.1)
