"""Launchers and aborters that die part-way, and reboots. The next `status` tells the truth."""

import pkgutil
import signal
import subprocess

import psutil
import pytest
from support.harness import HOLD, await_end, await_stop, command_of, ending, is_alive, open_journal

import muxcore
from muxcore.journal import launches, writer
from muxcore.system.processes import kernel
from muxcore.testing import wait_until

LAUNCH = ("launch", "--backend", "tmux", "--name", "job", "--", "witness")
SPLIT = "muxcore_tmux.backend:TmuxBackend.split"
SUBMIT = "muxcore.launches.gate:ShellPrompt.submit"


def signal_at(when, function, number=signal.SIGKILL):
    """Python that makes its process signal itself "before" or "after" a call to `function`."""
    owner, _, name = function.rpartition(".")
    assert callable(pkgutil.resolve_name(function if ":" in function else f"{owner}:{name}"))
    return f"""
import os, pkgutil
owner = pkgutil.resolve_name({owner!r})
real = getattr(owner, {name!r})
def wrapper(*args, **kwargs):
    if {when!r} == "before":
        os.kill(os.getpid(), {int(number)})
    result = real(*args, **kwargs)
    if {when!r} == "after":
        os.kill(os.getpid(), {int(number)})
    return result
setattr(owner, {name!r}, wrapper)
"""


def die(harness, when, function, words=LAUNCH):
    done = harness.cli(*words, preamble=signal_at(when, function))
    assert done.returncode == -signal.SIGKILL, done.stderr


def states(harness):
    return [launch["state"] for launch in harness.launches()]


@pytest.mark.parametrize(
    "function", ["muxcore.launches.folder:LaunchFolder.create", "muxcore.journal.writer.add"]
)
def test_killed_before_its_record_is_committed(harness, function):
    die(harness, "after", function)
    assert (harness.launches(), harness.panes()) == ([], [])


@pytest.mark.parametrize(
    ("when", "function"),
    [
        ("before", SPLIT),
        ("after", SPLIT),
        ("before", "muxcore_tmux.backend:TmuxBackend.current_command"),
        ("before", SUBMIT),  # holding the input lock
    ],
)
def test_killed_before_typing(harness, when, function):
    die(harness, when, function)
    [found] = harness.launches()
    assert (found["state"], found["pid"]) == ("failed", None)
    assert "launcher died" in found["error"]
    subprocess.run([found["script"]], stdin=subprocess.DEVNULL, check=True, timeout=60)
    assert harness.starts() == []
    assert harness.launch(name="job").state == "running"


def test_killed_with_its_line_unread(harness):
    harness.sandbox.use_shell("bash", HOLD)
    die(harness, "after", SUBMIT, ("launch", "--no-gate", *LAUNCH[1:]))
    assert (states(harness), harness.panes()) == (["failed"], [])
    script = muxcore.get("job").status().script
    subprocess.run([script], stdin=subprocess.DEVNULL, check=True, timeout=60)
    assert (states(harness), harness.starts()) == (["failed"], [])


@pytest.mark.parametrize(
    ("when", "function"),
    [
        ("after", SUBMIT),
        ("after", "muxcore.launches.gate:Typist.type_until_claimed"),
        ("before", "muxcore.launches.launcher.reconcile"),
        ("after", "muxcore.launches.launcher:Launcher.start"),
    ],
)
def test_killed_once_the_shell_has_the_line(harness, when, function):
    die(harness, when, function)
    wait_until(harness.starts, "the command")
    wait_until(lambda: states(harness) != ["pending"], "the runner's report")
    assert states(harness) == ["running"]
    harness.finish(muxcore.get("job"))
    assert len(harness.starts()) == 1


def test_killed_as_it_gives_up(harness):
    harness.sandbox.use_shell("bash", HOLD)
    words = ("launch", "--timeout", "1", *LAUNCH[1:])
    die(harness, "after", "muxcore.launches.folder:LaunchFolder.revoke", words)
    assert states(harness) == ["failed"]


def test_error_in_the_launcher_is_recorded_as_the_cause(harness):
    harness.sandbox.use_shell("bash", HOLD)
    with pytest.raises(ZeroDivisionError):
        harness.launch(name="job", progress=lambda text: 1 / 0)
    status = muxcore.get("job").status()
    assert (status.state, "ZeroDivisionError" in status.error) == ("failed", True)


def test_live_launcher_is_left_to_its_work(harness):
    harness.sandbox.use_shell("bash", HOLD)
    launcher = harness.start_cli(*LAUNCH)
    wait_until(harness.panes, "the pane")
    assert states(harness) == ["pending"]
    harness.sandbox.write("go", "")
    launcher.communicate()
    assert (launcher.returncode, states(harness)) == (0, ["running"])


@pytest.mark.parametrize("way", ["SIGINT", "SIGTERM", "SIGHUP", "abort"])
def test_cancelled_launch_never_starts(harness, way):
    harness.sandbox.use_shell("bash", HOLD)
    heed = "import signal\nfor number in 1, 2: signal.signal(number, signal.SIG_DFL)"
    launcher = harness.start_cli(*LAUNCH, preamble=heed)
    wait_until(harness.panes, "the pane")
    launch = muxcore.get("job")
    if way == "abort":
        launch.abort()
    else:
        launcher.send_signal(signal.Signals[way])
    launcher.communicate()
    assert launcher.returncode == 1
    harness.sandbox.write("go", "")
    harness.retype(launch)
    assert (launch.state, harness.starts()) == ("aborted" if way == "abort" else "failed", [])


def test_suspended_launcher_is_overruled_at_its_deadline(harness):
    words = ("launch", "--timeout", "2", *LAUNCH[1:])
    launcher = harness.start_cli(*words, preamble=signal_at("before", SUBMIT, signal.SIGSTOP))
    suspended = psutil.Process(launcher.pid)
    wait_until(lambda: states(harness) == ["failed"], "an observer to revoke it")
    wait_until(lambda: suspended.status() in ("stopped", "zombie"), "the launcher to stop")
    suspended.resume()
    launcher.communicate()
    assert launcher.returncode == 1
    harness.retype(muxcore.get("job"))
    assert harness.starts() == []


@pytest.mark.parametrize(
    ("when", "function"),
    [
        ("before", "muxcore.launches.evidence.reconcile"),
        ("after", "muxcore.system.processes:ProcessId.signal"),
        ("after", "muxcore.launches.family.end_family"),
    ],
)
def test_killed_aborter_is_finished_for(harness, when, function):
    launch = harness.launch("sh", "-c", "sleep 300 & sleep 300 & wait")
    command = command_of(launch)
    wait_until(lambda: len(command.children()) == 2, "its children")
    family = [command, *command.children()]
    die(harness, when, function, ("abort", launch.id))
    assert states(harness) == ["aborted"]
    assert not any(map(is_alive, family))


def test_runner_and_command_killed_together(harness):
    launch = harness.launch("sleep", "300")
    command = command_of(launch)
    runner = command.parent()
    runner.suspend()
    await_stop(runner)
    for process in (command, runner):
        process.kill()
    await_end(command, runner)
    assert states(harness) == ["lost"]


def test_after_a_reboot_a_missing_marker_proves_nothing(harness):
    die(harness, "before", SUBMIT)
    harness.sandbox.end_processes()
    journal = open_journal()
    writer.change(journal, launches.live(journal)[0], boot="an-earlier-boot")
    [found] = harness.launches()
    assert (found["state"], found["error"]) == ("lost", "the machine rebooted")


def test_after_a_reboot_an_exit_status_stands(harness):
    launch = harness.launch()
    runner = command_of(launch).parent()
    harness.type(launch, "!")
    await_end(runner)
    harness.sql("UPDATE launches SET boot = 'an-earlier-boot'")
    assert ending(launch) == ("exited", 0)


@pytest.mark.parametrize("since", ["this boot", "a reboot"])
def test_process_that_has_the_commands_pid_is_not_the_command(harness, since):
    launch = harness.launch("sleep", "300")
    journal, earlier = open_journal(), kernel.now()
    harness.sandbox.end_processes()
    wait_until(lambda: kernel.now() > earlier + 0.02, "the kernel's clock to tick")
    stranger = subprocess.Popen(["sleep", "300"])
    # Rewrite history, as if the command had had the stranger's pid.
    seen, boot = (earlier, kernel.boot_id()) if since == "this boot" else (1e12, "earlier")
    record = launches.find(journal, launch.id)
    writer.change(journal, record, process=f"{stranger.pid}/{seen}/{boot}", boot=boot)
    harness.sandbox.write(f"state/launches/{launch.id}/events", f"process {stranger.pid}/{seen}\n")
    assert launch.abort().state in ("aborted", "lost")
    assert stranger.poll() is None
