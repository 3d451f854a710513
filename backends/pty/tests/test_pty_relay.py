"""What the conformance kit does not ask of a relay."""

import contextlib
import os
import signal
import subprocess
import sys
import termios
import time
from pathlib import Path

import pexpect
import psutil
import pytest

from muxcore import BackendError, PaneGone, SplitRequest
from muxcore.relay import RelayStarter, starter
from muxcore.system.deadline import Deadline
from muxcore.testing import wait_until
from muxcore.testing.rig import Rig
from muxcore.toolkit import ProcessId, runtime_dir


@pytest.fixture
def rig(sandbox):
    return Rig(sandbox, "pty", [])


@contextlib.contextmanager
def times_out(after=0):
    deadline = time.monotonic() + after
    with Deadline(deadline).for_plugins(), pytest.raises(BackendError, match="not answer"):
        yield


def relay_of(pane):
    return psutil.Process(ProcessId.parse(pane.server).pid)


def wait_for_text(rig, pane, text):
    wait_until(lambda: text in rig.backend.capture(pane), f"{text!r} on the screen")


def test_shell_gets_the_callers_environment_and_default_signals(rig):
    report = "env; kill -PIPE $$; echo survived"
    shell = rig.sandbox.script("it's a shell", f"sh -c '{report}'; echo finished; exec cat")
    os.environ.update(SHELL=str(shell), LANG="C", TERM="tmux-256color", MUXCORE_LAUNCH_ID="x")
    os.environ.update(TMUX="x", ZELLIJ="0", STY="x", WEZTERM_PANE="1", KEPT="caf\udce9")
    rig.sandbox.write("socket.py", "raise SystemExit")  # the relay must not import it
    screen = rig.elsewhere(
        "import os, signal, sys\n"
        "sys.path.remove('')\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGPIPE})\n"
        "request = muxcore.SplitRequest(os.environ['HOME'], {}, '', time.monotonic() + 60)\n"
        "os.chdir(os.environ['HOME']); os.environ['PYTHONPATH'] = '.'\n"
        "pane = backend.split(request)\n"
        "while 'finished' not in backend.capture(pane): time.sleep(0.01)\n"
        "print(backend.capture(pane))"
    )
    env = dict(line.split("=", 1) for line in screen.splitlines() if "=" in line)
    assert not {"LC_CTYPE", "TMUX", "ZELLIJ", "STY", "WEZTERM_PANE", "MUXCORE_LAUNCH_ID"} & {*env}
    assert (env["TERM"], env["KEPT"]) == ("xterm-256color", "caf\ufffd")
    assert "survived" not in screen.splitlines()


def test_relay_is_detached_and_sleeps(rig):
    earlier = set(psutil.Process().children())  # another test's may be reaped at any moment
    recorder = rig.recorder()
    relay = relay_of(recorder.pane)
    assert set(psutil.Process().children()) <= earlier
    assert relay.cwd() == "/"
    assert os.getsid(relay.pid) != os.getsid(0)
    wait_until(lambda: relay.status() == psutil.STATUS_SLEEPING, "the relay to sleep")
    rig.backend.close(recorder.pane)
    assert list(runtime_dir().iterdir()) == []


def test_missing_shell_is_named(rig):
    os.environ["SHELL"] = "/no/such/shell"
    with pytest.raises(BackendError, match="cannot start /no/such/shell"):
        rig.shell()


def test_split_obeys_its_deadline(rig):
    with pytest.raises(BackendError):
        rig.backend.split(SplitRequest("/", {}, "", time.monotonic()))
    wait_until(lambda: not rig.sandbox.processes(), "nothing to be left")


def test_one_starter_gives_one_shell(rig):
    os.environ["SHELL"] = str(rig.sandbox.script("shell", "echo x >> ~/shells; exec cat"))
    with RelayStarter(SplitRequest("/", {}, "", time.monotonic() + 60), mirrored=False) as offer:
        for _ in range(3):
            subprocess.run(offer.command, check=True)
        offer.start_shell()
    wait_until(lambda: rig.sandbox.read("shells"), "the shell")
    wait_until(lambda: len(rig.sandbox.processes()) == 2, "one relay and one shell to be left")
    assert rig.sandbox.read("shells") == "x\n"


def test_last_screen_of_a_shell_that_dies_at_start_up(rig):
    rig.use_startup("echo broken profile; exit 3")
    pane = rig.shell()
    wait_until(lambda: not rig.backend.exists(pane), "the shell to exit")
    assert rig.methods_that_accept(pane) == ["capture"]
    assert "broken profile" in rig.backend.capture(pane)
    wait_until(lambda: not rig.sandbox.processes(), "the relay to leave by itself")


def test_pane_ends_although_a_background_job_holds_its_terminal(rig):
    pane = rig.shell()
    wait_until(lambda: rig.backend.current_command(pane).idle_shell, "a prompt")
    rig.backend.enter_line(pane, "sleep 600 & disown; exit")
    wait_until(lambda: not ProcessId.parse(pane.server).find(), "the relay to end")


def test_large_send_to_a_program_that_echoes(rig):
    rig.use_startup("stty raw -echo; echo ready; exec tee ~/got")
    pane, text = rig.shell(), "0123456789é" * 30_000
    wait_for_text(rig, pane, "ready")
    rig.backend.send_keys(pane, text)
    wait_until(lambda: rig.sandbox.read("got") == text, "all of the text")


def test_send_that_is_not_read_fails_and_its_paste_is_closed(rig):
    recorder = rig.recorder("\x1b[?2004h")
    program = psutil.Process(recorder.facts()["pid"])
    program.suspend()
    with times_out(after=4):  # time for a busy relay to begin typing
        rig.backend.send_keys(recorder.pane, "x" * 500_000, paste=True)
    rig.backend.capture(recorder.pane)  # the relay is not stuck, and has seen the sender leave
    program.resume()
    received = recorder.take()
    assert received.replace("x", "") == "\x1b[200~\x1b[201~"
    assert len(received) < 500_000


def test_stopped_relay_is_an_error_and_types_nothing_later(rig):
    recorder = rig.recorder()
    relay = relay_of(recorder.pane)
    relay.suspend()
    wait_until(lambda: relay.status() == psutil.STATUS_STOPPED, "the relay to stop")
    with times_out():
        rig.backend.send_keys(recorder.pane, "late")
    with times_out():
        rig.backend.capture(recorder.pane)
    relay.resume()
    assert recorder.take() == ""
    relay.suspend()
    rig.backend.close(recorder.pane)
    assert not rig.backend.exists(recorder.pane)


def test_pane_outlives_a_fault_in_its_screen(rig, monkeypatch):
    """A stand-in for pyte fails on import, as a deleted installation would."""
    broken = rig.sandbox.write("broken/pyte.py", "raise ImportError('no pyte')").parent
    libraries = [str(broken), *starter._libraries()]
    monkeypatch.setattr(starter, "_libraries", lambda: libraries)
    recorder = rig.recorder("\x1b[6n" + "x" * 200_000)
    with pytest.raises(BackendError, match="no pyte"):
        rig.backend.capture(recorder.pane)
    assert recorder.echo("alive") == "alive"


def test_shell_gets_no_mark_of_an_enclosing_agent(rig):
    os.environ.update(CLAUDECODE="1", CLAUDE_CONFIG_DIR="kept")
    env = rig.recorder().facts()["env"]
    assert "CLAUDECODE" not in env and env["CLAUDE_CONFIG_DIR"] == "kept"


@pytest.mark.parametrize("where", [{"place": "split"}, {"session": "work"}])
def test_there_are_no_splits_or_sessions(rig, where):
    with pytest.raises(BackendError, match="neither splits nor sessions"):
        rig.backend.split(SplitRequest("/", {}, "", time.monotonic() + 60, **where))


def test_lost_socket_is_not_a_lost_pane(rig):
    pane = rig.recorder().pane
    Path(pane.details["socket"]).unlink()
    with pytest.raises(BackendError, match="cannot reach") as raised:
        rig.backend.capture(pane)
    assert not isinstance(raised.value, PaneGone)
    assert rig.backend.exists(pane)


def test_queries_are_answered_with_nobody_attached(rig):
    recorder = rig.recorder()
    with terminal_of(recorder) as terminal:
        terminal.write(b"\x1b[3;4H\x1b[6n\x1b[c")
    wait_until(lambda: recorder.received().endswith("c"), "the answers")
    assert recorder.take() == "\x1b[3;4R\x1b[?62;22c"


def terminal_of(recorder):
    argv = ["ps", "-o", "tty=", "-p", str(recorder.facts()["pid"])]
    path = "/dev/" + subprocess.check_output(argv, text=True).strip()
    return open(os.open(path, os.O_WRONLY | os.O_NOCTTY), "wb", buffering=0)


@contextlib.contextmanager
def attached(rig, pane):
    code = "backend.attach(pane); print('back'); input()"
    program, *arguments = rig.python(code, pane)
    with contextlib.closing(pexpect.spawn(program, arguments, timeout=60)) as terminal:
        terminal.expect_exact("LANDMARK")
        yield terminal


def test_attach_redraws_passes_keys_resizes_and_detaches(rig):
    recorder = rig.recorder("LANDMARK")
    with attached(rig, recorder.pane) as terminal, terminal_of(recorder) as inner:
        assert termios.tcgetwinsize(inner) == (24, 80)
        terminal.expect_exact("Ctrl-] detaches")
        terminal.setwinsize(30, 90)
        wait_until(lambda: termios.tcgetwinsize(inner) == (30, 90), "the new size")
        terminal.send(b"\x03\x1a\xff\r\x1dnot this")
        terminal.expect_exact("back")
        assert terminal.getecho()
    assert recorder.take() == "\x03\x1a\udcff\r"


def test_newest_attach_wins_and_ends_with_the_pane(rig):
    pane = rig.recorder("LANDMARK").pane
    with attached(rig, pane) as first, attached(rig, pane) as second:
        first.expect_exact("back")
        rig.backend.close(pane)
        second.expect_exact("back")


def test_stalled_onlooker_does_not_stall_the_command(rig):
    rig.use_startup("echo LANDMARK; read; seq -f %0190g 6000; echo FINALE; : > ~/done")
    pane = rig.shell()
    with attached(rig, pane) as terminal:
        terminal.kill(signal.SIGSTOP)
        rig.backend.send_keys(pane, "\r")
        rig.wait_for_file("done", "the output to be taken")
        terminal.kill(signal.SIGCONT)
        terminal.expect_exact("FINALE", searchwindowsize=4096)


def test_attach_refuses_a_pipe_and_its_own_pane(rig):
    pane = rig.shell()
    argv = rig.python("backend.attach(pane)", pane)
    assert "needs a terminal" in subprocess.run(argv, capture_output=True, text=True).stderr
    script = rig.sandbox.write("attach.py", argv[-1])
    wait_until(lambda: rig.backend.current_command(pane).idle_shell, "a prompt")
    rig.backend.enter_line(pane, f"{sys.executable} {script}")
    wait_for_text(rig, pane, "Attach from another terminal")


def test_the_screen_outlives_the_installation(rig, monkeypatch):
    """A stand-in for pyte loads the real one, and is then broken, as by a reinstall."""
    real = (
        f"import sys; del sys.modules['pyte']; sys.path.remove({str(rig.sandbox.home / 'lib')!r})"
    )
    loaded = rig.sandbox.home / "loaded"
    stand_in = rig.sandbox.write("lib/pyte.py", f"{real}; import pyte; open({str(loaded)!r}, 'w')")
    libraries = [str(stand_in.parent), *starter._libraries()]
    monkeypatch.setattr(starter, "_libraries", lambda: libraries)
    recorder = rig.recorder("LANDMARK")
    wait_until(loaded.exists, "the relay to load its screen unasked")
    stand_in.write_text("raise ImportError('no pyte')")
    assert "LANDMARK" in rig.backend.capture(recorder.pane)
