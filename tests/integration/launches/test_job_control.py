"""The command is a job of its terminal, as if it had been typed there."""

import os
import signal

import psutil
import pytest
from support.harness import HOLD, await_end, await_stop, command_of, ending

from muxcore.system.processes import kernel
from muxcore.testing import require, wait_until

SHELLS = ["bash", "dash", "fish", "ksh", "tcsh", "zsh"]
ASK = ("sh", "-c", ": > ready; read answer; exit $answer")


def suspend(harness, launch):
    command = command_of(launch)
    harness.type(launch, "\x1a")
    await_stop(command.parent())
    for child in command.children():  # one that is still reading would take the shell's keys
        await_stop(child)
    harness.await_prompt(launch)


def send_to_background(harness, launch):
    command = command_of(launch)
    suspend(harness, launch)
    harness.type(launch, "bg\r")
    wait_until(lambda: command.status() != psutil.STATUS_STOPPED, "bg to resume the command")
    harness.await_prompt(launch)


def await_terminal(command):
    def has_it():
        awake = command.status() != psutil.STATUS_STOPPED
        return awake and kernel.foreground_group(command.pid) == command.pid

    wait_until(has_it, "the command to have the terminal")


@pytest.mark.sample("bash", "zsh", "fish")
@pytest.mark.parametrize("shell", [*SHELLS, "nu"])
def test_command_that_makes_its_own_group_keeps_the_terminal(harness, shell):
    require("timeout")
    harness.sandbox.use_shell(shell)
    launch = harness.launch("timeout", "300", *ASK)
    harness.await_file("ready")
    harness.type(launch, "9\r")
    assert ending(launch) == ("exited", 9)
    harness.await_prompt(launch)


def test_ctrl_c_reaches_a_command_that_makes_its_own_group(harness):
    require("timeout")
    launch = harness.launch("timeout", "300", "sh", "-c", ": > ready; exec sleep 300")
    harness.await_file("ready")
    harness.type(launch, "\x03")
    assert ending(launch) == ("exited", 130)


@pytest.mark.parametrize("group", ["0", "-$$"])
def test_command_that_signals_its_group_keeps_its_status(harness, group):
    launch = harness.launch("sh", "-c", f"trap '' TERM; kill -s TERM -- {group} && exit 3")
    assert ending(launch) == ("exited", 3)


@pytest.mark.smoke
@pytest.mark.parametrize("shell", SHELLS)
def test_ctrl_z_then_fg(harness, shell):
    harness.sandbox.use_shell(shell)
    launch = harness.launch(*ASK)
    harness.await_file("ready")
    for _ in range(2):
        suspend(harness, launch)
        assert launch.state == "running"
        harness.type(launch, "fg\r")
        await_terminal(command_of(launch))
    harness.type(launch, "9\r")
    assert ending(launch) == ("exited", 9)


@pytest.mark.sample("bash", "zsh", "fish")
@pytest.mark.parametrize("shell", SHELLS)
def test_bg_then_fg(harness, shell):
    harness.sandbox.use_shell(shell)
    launch = harness.launch("sleep", "300")
    command = command_of(launch)
    send_to_background(harness, launch)
    harness.type(launch, "fg %1\r")
    await_terminal(command)
    harness.type(launch, "\x03")
    assert ending(launch) == ("exited", 130)


@pytest.mark.sample("bash", "zsh", "fish")
@pytest.mark.parametrize("shell", SHELLS)
def test_fg_wakes_a_child_that_asked_for_the_terminal(harness, shell):
    require("timeout")  # which does not stop when its child does
    harness.sandbox.use_shell(shell)
    launch = harness.launch("timeout", "300", *ASK)
    harness.await_file("ready")
    command = command_of(launch)
    send_to_background(harness, launch)
    await_stop(command.children()[0])
    harness.type(launch, "fg %1\r")
    await_terminal(command)
    harness.type(launch, "9\r")
    assert ending(launch) == ("exited", 9)


def test_command_that_loses_the_terminal_to_its_child_is_suspended(harness):
    launch = harness.launch("sh", "-c", "bash -ic 'kill -9 $$'; read answer; exit $answer")
    await_stop(command_of(launch).parent())
    harness.await_prompt(launch)
    harness.type(launch, "fg\r")
    await_terminal(command_of(launch))
    harness.type(launch, "9\r")
    assert ending(launch) == ("exited", 9)


def test_command_that_ends_in_the_background_leaves_the_next_job_its_input(harness):
    launch = harness.launch("sleep", "300")
    command = command_of(launch)
    runner = command.parent()
    send_to_background(harness, launch)
    harness.type(launch, f"sh -c ': > ready; {HOLD}; head -n1 > got'\r")
    harness.await_file("ready")
    harness.type(launch, "typed ahead\r")
    wait_until(lambda: "typed ahead" in launch.capture(), "the echo")
    command.kill()
    await_end(runner)
    harness.sandbox.write("go", "")
    assert wait_until(lambda: harness.sandbox.read("got"), "the line") == "typed ahead\n"


@pytest.mark.parametrize("name", ["USR1", "USR2"])
def test_user_signal_to_the_job_reaches_the_command(harness, name):
    launch = harness.launch("sh", "-c", f"trap 'exit 5' {name}; : > ready; sleep 300 & wait")
    harness.await_file("ready")
    send_to_background(harness, launch)
    harness.type(launch, f"kill -{name} %1\r")
    assert ending(launch) == ("exited", 5)


@pytest.mark.parametrize("shell", ["bash", "tcsh", "zsh"])  # these wake a job that they kill
def test_kill_at_the_prompt_ends_a_suspended_reader(harness, shell):
    harness.sandbox.use_shell(shell)
    launch = harness.launch(*ASK)
    harness.await_file("ready")
    suspend(harness, launch)
    harness.type(launch, "kill %1\r")
    assert ending(launch) == ("lost", None)


def test_shell_without_job_control_keeps_its_terminal(harness):
    harness.sandbox.use_shell("bash", "PROMPT_COMMAND='set +m'")
    launch = harness.launch(*ASK)
    harness.await_file("ready")
    assert os.getpgid(launch.status().pid) == command_of(launch).parent().ppid()
    harness.type(launch, "9\r")
    assert ending(launch) == ("exited", 9)
    harness.retype(launch)


def test_sigterm_to_the_runner_is_not_doubled(harness):
    script = "trap 'echo >> terms' TERM; trap 'exit 4' QUIT; : > ready; while :; do read a; done"
    launch = harness.launch("bash", "-c", script)
    harness.await_file("ready")
    runner = command_of(launch).parent()
    runner.terminate()
    wait_until(lambda: runner.status() == psutil.STATUS_SLEEPING, "the runner to deal with it")
    runner.send_signal(signal.SIGQUIT)
    assert ending(launch) == ("lost", None)
    assert not (harness.home / "terms").exists()
