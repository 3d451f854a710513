"""What becomes of a started command, and what is then said of it."""

import os
import signal
import subprocess
import termios
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from support.harness import await_end, await_stop, command_of, ending, is_alive

import muxcore
from muxcore.testing import wait_until


def launch_script(harness, script, **options):
    """Returns once the script has reached its `: > ready`."""
    launch = harness.launch("sh", "-c", script, **options)
    harness.await_file("ready")
    return launch


def test_command_outlives_its_runner(harness):
    launch = launch_script(harness, ": > ready; exec sleep 300")
    command = command_of(launch)
    runner = command.parent()
    runner.kill()
    await_end(runner)
    assert launch.state == "running"
    command.kill()
    assert ending(launch) == ("lost", None)


def test_ctrl_c(harness):
    launch = harness.launch("sleep", "300")
    harness.type(launch, "\x03")
    assert ending(launch) == ("exited", 130)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_signal_to_the_command_alone_is_an_exit(harness, number):
    launch = harness.launch("sleep", "300")
    command_of(launch).send_signal(number)
    assert ending(launch) == ("exited", 128 + number)


def test_suspended_command_that_is_killed_gives_its_status(harness):
    launch = harness.launch("sleep", "300")
    command = command_of(launch)
    harness.type(launch, "\x1a")
    await_stop(command.parent())
    command.kill()
    await_end(command)
    assert ending(launch) == ("exited", 137)


def test_shutdown_is_lost(harness):
    launch = harness.launch("sleep", "300")
    command = command_of(launch)
    for process in (command.parent(), command):
        process.terminate()
    assert ending(launch) == ("lost", None)


@pytest.mark.parametrize("shell", ["bash", "dash", "fish", "zsh"])
def test_pane_killed_during_wait(harness, shell):
    harness.sandbox.use_shell(shell)
    launch = harness.launch("sleep", "300")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(ending, launch)
        harness.tmux("kill-pane", "-t", launch.status().pane)
    assert waiting.result() == ("lost", None)


def test_command_that_ignores_the_hang_up_keeps_its_name(harness):
    script = "trap '' HUP; : > ready; until [ -e go ]; do sleep 0.05; done"
    launch = launch_script(harness, script, name="server")
    shell = command_of(launch).parent().parent()
    harness.tmux("kill-pane", "-t", launch.status().pane)
    await_end(shell)
    assert launch.state == "running"
    with pytest.raises(muxcore.Refused, match=launch.id):
        harness.launch(name="server")
    harness.sandbox.write("go", "")
    assert ending(launch) == ("exited", 0)


def test_abort_ends_a_stubborn_family_and_no_one_else(harness):
    harness.sandbox.python_script(
        "detach",
        "import os, sys, time\nos.setsid()\nopen(sys.argv[1], 'w').write(f'{os.getpid()}\\n')\n"
        "time.sleep(300)",
    )
    other = harness.launch("sleep", "300")
    script = 'trap "" TERM; (detach orphan &); env -i "$HOME/bin/detach" bare & : > ready; wait'
    launch = launch_script(harness, script)
    family = [command_of(launch)]
    for name in ("orphan", "bare"):
        pid = wait_until(lambda name=name: harness.sandbox.read(name), f"the {name} child")
        family.append(psutil.Process(int(pid)))
    assert launch.abort().state == "aborted"
    assert not any(map(is_alive, family))
    assert other.state == "running"
    harness.await_prompt(launch)


def test_abort_lets_a_suspended_command_clean_up(harness):
    launch = launch_script(harness, "trap ': > tidied; exit' TERM; : > ready; read line")
    harness.type(launch, "\x1a")
    await_stop(command_of(launch).parent())
    assert launch.abort().state == "aborted"
    assert (harness.home / "tidied").exists()


def test_abort_spares_the_server_that_the_command_started(harness):
    script = "TMUX= TMUX_TMPDIR=~/tmp muxcore launch --name inner -- sleep 300; : > ready; read a"
    launch_script(harness, script).abort()
    assert muxcore.get("inner").state == "running"


def test_killed_full_screen_command_leaves_a_usable_terminal(harness):
    harness.sandbox.use_shell("dash")
    launch = harness.launch()
    terminal = os.open(harness.panes("#{pane_tty}")[0], os.O_RDONLY | os.O_NOCTTY)
    try:
        assert not termios.tcgetattr(terminal)[3] & termios.ECHO
        launch.abort()
        wait_until(lambda: termios.tcgetattr(terminal)[3] & termios.ECHO, "echo to come back")
    finally:
        os.close(terminal)


@pytest.mark.smoke
def test_close_needs_no_waiting_caller(harness):
    # The pane's PATH leads to neither tmux nor muxcore.
    harness.sandbox.use_shell("bash", "PATH=/nowhere")
    harness.enter_tmux()
    for name, status in (("bad", 1), ("good", 0)):
        script = f"echo last words; exit {status}"
        done = harness.cli("launch", "--close", "--name", name, "--", "/bin/sh", "-c", script)
        assert done.returncode == 0
    good, bad = muxcore.get("good"), muxcore.get("bad")
    wait_until(lambda: good.status().pane not in harness.panes(), "the pane to close")
    assert "last words" in good.capture()
    assert (ending(good), ending(bad)) == (("exited", 0), ("exited", 1))
    assert bad.status().pane in harness.panes()


def test_one_of_many_racers_gets_the_name(harness):
    words = ("launch", "--name", "only", "--", "sleep", "300")
    at_the_signal = "import muxcore.launches.launcher, os, time\n"
    at_the_signal += (
        "open(f'set{os.getpid()}', 'w')\nwhile not os.path.exists('go'): time.sleep(.002)"
    )
    racers = [harness.start_cli(*words, preamble=at_the_signal) for _ in range(8)]
    wait_until(lambda: len(list(harness.home.glob("set*"))) == 8, "the racers")
    harness.sandbox.write("go", "")
    errors = [racer.communicate()[1] for racer in racers]
    assert sorted(racer.returncode for racer in racers) == [0] + [3] * 7
    [winner] = harness.launches()
    assert all(winner["id"] in error for error in errors)
    assert len(harness.panes()) == len(list(harness.sandbox.state_dir.glob("launches/*"))) == 1


def test_line_typed_again_does_nothing(harness):
    launch = harness.launch()
    subprocess.run([launch.status().script], stdin=subprocess.DEVNULL, check=True, timeout=60)
    harness.finish(launch)
    harness.retype(launch)
    assert (len(harness.starts()), ending(launch)) == (1, ("exited", 0))
