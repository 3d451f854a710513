"""Servers that restart, lag or hang, and panes whose shell has died."""

import os
import signal
import subprocess
import termios
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.harness import HOLD, await_end, command_of, ending

import muxcore
from muxcore.system.processes import ProcessId, kernel
from muxcore.system.tty import read_modes
from muxcore.testing import require, wait_until


def start_successor(harness):
    harness.enter_tmux()
    harness.await_file("harm")


def assert_successor_is_untouched(harness):
    harness.tmux("send-keys", "-t%0", "-l", "over")
    assert wait_until(lambda: harness.sandbox.read("harm"), "the keys") == "over"


def test_restarted_server_reuses_the_pane_id(harness):
    launch = harness.launch()
    assert launch.status().pane == "%0"
    doomed = harness.server(), command_of(launch)
    harness.tmux("kill-server")
    await_end(*doomed)
    start_successor(harness)
    assert ending(launch) == ("lost", None)
    with pytest.raises(muxcore.Refused):
        launch.send("hello")
    with pytest.raises(muxcore.PaneGone):
        launch.capture()
    launch.abort()
    launch.close()
    assert launch.state == "lost"
    assert_successor_is_untouched(harness)


def test_new_server_on_the_socket_of_a_live_one(harness):
    pane = harness.launch().pane_handle()
    os.unlink(pane.details["socket"])  # as a cleaner of /tmp may
    start_successor(harness)
    with pytest.raises(muxcore.PaneGone):
        harness.backend.send_keys(pane, "hello")
    harness.backend.close(pane)
    assert_successor_is_untouched(harness)


def test_server_that_hangs_before_the_split(harness):
    harness.enter_tmux()
    harness.server().suspend()
    with pytest.raises(muxcore.LaunchFailed, match="tmux did not answer"):
        harness.launch(timeout=1)


def test_server_that_hangs_before_the_line_is_typed(harness):
    harness.sandbox.use_shell("bash", HOLD)
    with ThreadPoolExecutor() as pool:
        attempt = pool.submit(harness.launch, timeout=4, name="job")
        wait_until(lambda: any(status.pane for status in muxcore.index().launches), "the pane")
        server = harness.server()
        server.suspend()
        harness.sandbox.write("go", "")
        with pytest.raises(muxcore.LaunchFailed, match="tmux did not answer"):
            attempt.result()
    server.resume()
    harness.retype(muxcore.get("job"))
    assert (muxcore.get("job").state, harness.starts()) == ("failed", [])


def test_server_that_hangs_as_the_recording_starts(harness, monkeypatch):
    record = type(harness.backend).record

    def hang_first(*arguments):
        harness.server().suspend()
        record(*arguments)

    monkeypatch.setattr(type(harness.backend), "record", hang_first)
    with pytest.raises(muxcore.LaunchFailed, match="tmux did not answer"):
        harness.launch(timeout=4)


def test_pane_closed_under_a_start_up_that_ignores_the_hang_up(harness):
    harness.sandbox.use_shell("bash", f"trap '' HUP; : > ~/holding; {HOLD}")
    with ThreadPoolExecutor() as pool:
        attempt = pool.submit(harness.launch)
        wait_until(lambda: any(status.pane for status in muxcore.index().launches), "the pane")
        harness.await_file("holding")
        harness.tmux("kill-pane", "-t%0")
        with pytest.raises(muxcore.LaunchFailed, match="pane %0 is gone"):
            attempt.result()


def test_status_and_abort_need_no_server(harness):
    launch = harness.launch("sleep", "300")
    harness.server().suspend()
    assert launch.state == "running"
    assert launch.abort().state == "aborted"


def test_shell_that_dies_just_before_a_paste_takes_nothing_with_it(harness, monkeypatch):
    harness.enter_tmux()
    harness.sandbox.use_shell("bash", f"{HOLD}; exit")
    request = muxcore.SplitRequest(str(harness.home), {}, "brief", time.monotonic() + 60)
    pane = harness.backend.split(request)
    harness.sandbox.write("go", "")
    wait_until(lambda: "1" in harness.panes("#{pane_dead}"), "the pane to die")
    monkeypatch.setattr(ProcessId, "find", lambda self: True)  # as it was a moment ago
    with pytest.raises(muxcore.BackendError):
        harness.backend.send_keys(pane, "hello")
    assert harness.panes() == ["%0", pane.id]
    assert harness.tmux("list-buffers") == ""


def test_persons_buffers_and_options_are_as_they_were(harness):
    harness.enter_tmux()
    harness.tmux("set-buffer", "copied")
    launch = harness.launch("true")
    assert ending(launch) == ("exited", 0)
    assert harness.tmux("list-buffers", "-F#{buffer_sample}") == "copied"
    harness.await_prompt(launch)
    harness.type(launch, "exit\r")
    wait_until(lambda: harness.panes() == ["%0"], "the pane to close with its shell")


def test_pane_is_not_gone_with_its_servers_socket(harness):
    launch = harness.launch()
    harness.finish(launch)
    server, socket = harness.server(), launch.pane_handle().details["socket"]
    os.unlink(socket)
    assert muxcore.prune() == []
    with pytest.raises(muxcore.BackendError, match=f"kill -USR1 {server.pid}"):
        launch.close()
    server.send_signal(signal.SIGUSR1)
    wait_until(lambda: os.path.exists(socket), "the socket to come back")
    assert launch.id in launch.capture()


def test_wait_for_idle_times_out_on_a_server_that_hangs(harness):
    launch = harness.launch()
    harness.server().suspend()
    with pytest.raises(muxcore.TimedOut):
        launch.wait(timeout=0.5, idle=0.1)


def test_keys_are_in_the_terminal_when_the_call_returns(harness):
    # strace holds back each write to a pane, as a busy machine may. Answers are not held back.
    lagging = ["strace", "-o/dev/null", "-einject=writev:delay_enter=50000"]
    require("strace")
    if subprocess.call([*lagging, "true"]):
        pytest.skip("this machine forbids tracing")
    subprocess.Popen([*lagging, "tmux", "-D"], stdin=subprocess.DEVNULL)  # the sandbox ends it
    wait_until(lambda: harness.tmux("-N", "show", "-g", "status", check=False), "the server")
    launch = harness.launch("sleep", "1000", log=False)
    pane, device = launch.pane_handle(), kernel.describe(launch.status().pid).terminal
    with open(os.open(kernel.terminal_path(device), os.O_RDONLY | os.O_NOCTTY)) as tty:
        for _ in range(30):  # tmux chooses by chance whether to write or to answer first
            harness.backend.enter_line(pane, "x")
            assert read_modes(device).unread == len("x\n")
            termios.tcflush(tty, termios.TCIFLUSH)  # Linux may count late if there is older input
