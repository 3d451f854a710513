"""What becomes of a started command, and what is then said of it."""

import os
import signal
import subprocess
import termios
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from launch_stage import await_end, await_stop, command_of, ending, is_alive

import muxcore
from muxcore.testing import wait_until


def launch_script(stage, script, **options):
    """Returns once the script has reached its `: > ready`."""
    launch = stage.launch("sh", "-c", script, **options)
    stage.await_file("ready")
    return launch


def test_command_outlives_its_runner(stage):
    launch = launch_script(stage, ": > ready; exec sleep 300")
    command = command_of(launch)
    runner = command.parent()
    runner.kill()
    await_end(runner)
    assert launch.state == "running"
    command.kill()
    assert ending(launch) == ("lost", None)


def test_ctrl_c(stage):
    launch = stage.launch("sleep", "300")
    stage.type(launch, "\x03")
    assert ending(launch) == ("exited", 130)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_signal_to_the_command_alone_is_an_exit(stage, number):
    launch = stage.launch("sleep", "300")
    command_of(launch).send_signal(number)
    assert ending(launch) == ("exited", 128 + number)


def test_suspended_command_that_is_killed_gives_its_status(stage):
    launch = stage.launch("sleep", "300")
    command = command_of(launch)
    stage.type(launch, "\x1a")
    await_stop(command.parent())
    command.kill()
    await_end(command)
    assert ending(launch) == ("exited", 137)


def test_shutdown_is_lost(stage):
    launch = stage.launch("sleep", "300")
    command = command_of(launch)
    for process in (command.parent(), command):
        process.terminate()
    assert ending(launch) == ("lost", None)


@pytest.mark.parametrize("shell", ["bash", "dash", "fish", "zsh"])
def test_pane_killed_during_wait(stage, shell):
    stage.sandbox.use_shell(shell)
    launch = stage.launch("sleep", "300")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(ending, launch)
        stage.tmux("kill-pane", "-t", launch.status().pane)
    assert waiting.result() == ("lost", None)


def test_command_that_ignores_the_hang_up_keeps_its_name(stage):
    script = "trap '' HUP; : > ready; until [ -e go ]; do sleep 0.05; done"
    launch = launch_script(stage, script, name="server")
    shell = command_of(launch).parent().parent()
    stage.tmux("kill-pane", "-t", launch.status().pane)
    await_end(shell)
    assert launch.state == "running"
    with pytest.raises(muxcore.Refused, match=launch.id):
        stage.launch(name="server")
    stage.sandbox.write("go", "")
    assert ending(launch) == ("exited", 0)


def test_abort_ends_a_stubborn_family_and_no_one_else(stage):
    stage.sandbox.python_script(
        "detach",
        "import os, sys, time\nos.setsid()\nopen(sys.argv[1], 'w').write(f'{os.getpid()}\\n')\n"
        "time.sleep(300)",
    )
    other = stage.launch("sleep", "300")
    script = 'trap "" TERM; (detach orphan &); env -i "$HOME/bin/detach" bare & : > ready; wait'
    launch = launch_script(stage, script)
    family = [command_of(launch)]
    for name in ("orphan", "bare"):
        pid = wait_until(lambda name=name: stage.sandbox.read(name), f"the {name} child")
        family.append(psutil.Process(int(pid)))
    assert launch.abort().state == "aborted"
    assert not any(map(is_alive, family))
    assert other.state == "running"
    stage.await_prompt(launch)


def test_abort_lets_a_suspended_command_clean_up(stage):
    launch = launch_script(stage, "trap ': > tidied; exit' TERM; : > ready; read line")
    stage.type(launch, "\x1a")
    await_stop(command_of(launch).parent())
    assert launch.abort().state == "aborted"
    assert (stage.home / "tidied").exists()


def test_abort_spares_the_server_that_the_command_started(stage):
    script = "TMUX= TMUX_TMPDIR=~/tmp muxcore launch --name inner -- sleep 300; : > ready; read a"
    launch_script(stage, script).abort()
    assert muxcore.get("inner").state == "running"


def test_killed_full_screen_command_leaves_a_usable_terminal(stage):
    stage.sandbox.use_shell("dash")
    launch = stage.launch()
    terminal = os.open(stage.panes("#{pane_tty}")[0], os.O_RDONLY | os.O_NOCTTY)
    try:
        assert not termios.tcgetattr(terminal)[3] & termios.ECHO
        launch.abort()
        wait_until(lambda: termios.tcgetattr(terminal)[3] & termios.ECHO, "echo to come back")
    finally:
        os.close(terminal)


def test_close_needs_no_waiting_caller(stage):
    # The pane's PATH leads to neither tmux nor muxcore.
    stage.sandbox.use_shell("bash", "PATH=/nowhere")
    stage.enter_tmux()
    for name, status in (("bad", 1), ("good", 0)):
        script = f"echo last words; exit {status}"
        done = stage.cli("launch", "--close", "--name", name, "--", "/bin/sh", "-c", script)
        assert done.returncode == 0
    good, bad = muxcore.get("good"), muxcore.get("bad")
    wait_until(lambda: good.status().pane not in stage.panes(), "the pane to close")
    assert "last words" in good.capture()
    assert (ending(good), ending(bad)) == (("exited", 0), ("exited", 1))
    assert bad.status().pane in stage.panes()


def test_one_of_many_racers_gets_the_name(stage):
    words = ("launch", "--name", "only", "--", "sleep", "300")
    at_the_signal = "import muxcore.engine.launcher, os, time\n"
    at_the_signal += (
        "open(f'set{os.getpid()}', 'w')\nwhile not os.path.exists('go'): time.sleep(.002)"
    )
    racers = [stage.start_cli(*words, preamble=at_the_signal) for _ in range(8)]
    wait_until(lambda: len(list(stage.home.glob("set*"))) == 8, "the racers")
    stage.sandbox.write("go", "")
    errors = [racer.communicate()[1] for racer in racers]
    assert sorted(racer.returncode for racer in racers) == [0] + [3] * 7
    [winner] = stage.status()
    assert all(winner["id"] in error for error in errors)
    assert len(stage.panes()) == len(list(stage.sandbox.state_dir.glob("launches/*"))) == 1


def test_line_typed_again_does_nothing(stage):
    launch = stage.launch()
    subprocess.run([launch.status().script], stdin=subprocess.DEVNULL, check=True, timeout=60)
    stage.finish(launch)
    stage.retype(launch)
    assert (len(stage.starts()), ending(launch)) == (1, ("exited", 0))
