"""Launchers and aborters that die part-way, and reboots. The next `status` tells the truth."""

import pkgutil
import signal
import subprocess

import psutil
import pytest
from launch_stage import HOLD, await_end, await_stop, command_of, ending, is_alive

import muxcore
from muxcore import processes
from muxcore.journal import launches, open_journal
from muxcore.testing import wait_until

LAUNCH = ("launch", "--backend", "tmux", "--name", "job", "--", "witness")
SPLIT = "muxcore_tmux.backend:TmuxBackend.split"
SUBMIT = "muxcore_tmux.backend:TmuxBackend.submit_line"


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


def die(stage, when, function, words=LAUNCH):
    done = stage.cli(*words, preamble=signal_at(when, function))
    assert done.returncode == -signal.SIGKILL, done.stderr


def states(stage):
    return [launch["state"] for launch in stage.status()]


@pytest.mark.parametrize(
    "function", ["muxcore.engine.folder:LaunchFolder.create", "muxcore.journal.launches.add"]
)
def test_killed_before_its_record_is_committed(stage, function):
    die(stage, "after", function)
    assert (stage.status(), stage.panes()) == ([], [])


@pytest.mark.parametrize(
    ("when", "function"),
    [
        ("before", SPLIT),
        ("after", SPLIT),
        ("before", "muxcore_tmux.backend:TmuxBackend.current_command"),
        ("before", SUBMIT),  # holding the input lock
    ],
)
def test_killed_before_typing(stage, when, function):
    die(stage, when, function)
    [found] = stage.status()
    assert (found["state"], found["pid"]) == ("failed", None)
    assert "launcher died" in found["error"]
    subprocess.run([found["script"]], stdin=subprocess.DEVNULL, check=True, timeout=60)
    assert stage.starts() == []
    assert stage.launch(name="job").state == "running"


def test_killed_with_its_line_unread(stage):
    stage.sandbox.use_shell("bash", HOLD)
    die(stage, "after", SUBMIT, ("launch", "--no-gate", *LAUNCH[1:]))
    assert states(stage) == ["failed"]
    stage.sandbox.write("go", "")
    stage.retype(muxcore.get("job"))
    assert (states(stage), stage.starts()) == (["failed"], [])


@pytest.mark.parametrize(
    ("when", "function"),
    [
        ("after", SUBMIT),
        ("after", "muxcore.engine.typist:Typist.type_until_claimed"),
        ("before", "muxcore.engine.launcher.settle"),
        ("after", "muxcore.engine.launcher:Launcher.start"),
    ],
)
def test_killed_once_the_shell_has_the_line(stage, when, function):
    die(stage, when, function)
    wait_until(stage.starts, "the command")
    wait_until(lambda: states(stage) != ["pending"], "the runner's report")
    assert states(stage) == ["running"]
    stage.finish(muxcore.get("job"))
    assert len(stage.starts()) == 1


def test_killed_as_it_gives_up(stage):
    stage.sandbox.use_shell("bash", HOLD)
    words = ("launch", "--timeout", "1", *LAUNCH[1:])
    die(stage, "after", "muxcore.engine.folder:LaunchFolder.revoke", words)
    assert states(stage) == ["failed"]


def test_error_in_the_launcher_is_recorded_as_the_cause(stage):
    stage.sandbox.use_shell("bash", HOLD)
    with pytest.raises(ZeroDivisionError):
        stage.launch(name="job", progress=lambda text: 1 / 0)
    status = muxcore.get("job").status()
    assert (status.state, "ZeroDivisionError" in status.error) == ("failed", True)


def test_live_launcher_is_left_to_its_work(stage):
    stage.sandbox.use_shell("bash", HOLD)
    launcher = stage.start_cli(*LAUNCH)
    wait_until(stage.panes, "the pane")
    assert states(stage) == ["pending"]
    stage.sandbox.write("go", "")
    launcher.communicate()
    assert (launcher.returncode, states(stage)) == (0, ["running"])


@pytest.mark.parametrize("way", ["SIGINT", "SIGTERM", "SIGHUP", "abort"])
def test_cancelled_launch_never_starts(stage, way):
    stage.sandbox.use_shell("bash", HOLD)
    heed = "import signal\nfor number in 1, 2: signal.signal(number, signal.SIG_DFL)"
    launcher = stage.start_cli(*LAUNCH, preamble=heed)
    wait_until(stage.panes, "the pane")
    launch = muxcore.get("job")
    if way == "abort":
        launch.abort()
    else:
        launcher.send_signal(signal.Signals[way])
    launcher.communicate()
    assert launcher.returncode == 1
    stage.sandbox.write("go", "")
    stage.retype(launch)
    assert (launch.state, stage.starts()) == ("aborted" if way == "abort" else "failed", [])


def test_suspended_launcher_is_overruled_at_its_deadline(stage):
    words = ("launch", "--timeout", "2", *LAUNCH[1:])
    launcher = stage.start_cli(*words, preamble=signal_at("before", SUBMIT, signal.SIGSTOP))
    suspended = psutil.Process(launcher.pid)
    wait_until(lambda: states(stage) == ["failed"], "an observer to revoke it")
    wait_until(lambda: suspended.status() in ("stopped", "zombie"), "the launcher to stop")
    suspended.resume()
    launcher.communicate()
    assert launcher.returncode == 1
    stage.retype(muxcore.get("job"))
    assert stage.starts() == []


@pytest.mark.parametrize(
    ("when", "function"),
    [
        ("before", "muxcore.engine.settling.settle"),
        ("after", "muxcore.processes:ProcessId.signal"),
        ("after", "muxcore.engine.stopping.end_family"),
    ],
)
def test_killed_aborter_is_finished_for(stage, when, function):
    launch = stage.launch("sh", "-c", "sleep 300 & sleep 300 & wait")
    command = command_of(launch)
    wait_until(lambda: len(command.children()) == 2, "its children")
    family = [command, *command.children()]
    die(stage, when, function, ("abort", launch.id))
    assert states(stage) == ["aborted"]
    assert not any(map(is_alive, family))


def test_runner_and_command_killed_together(stage):
    launch = stage.launch("sleep", "300")
    command = command_of(launch)
    runner = command.parent()
    runner.suspend()
    await_stop(runner)
    for process in (command, runner):
        process.kill()
    await_end(command, runner)
    assert states(stage) == ["lost"]


def test_after_a_reboot_a_missing_marker_proves_nothing(stage):
    die(stage, "before", SUBMIT)
    stage.sandbox.end_processes()
    journal = open_journal()
    launches.change(journal, launches.live(journal)[0].id, boot="an-earlier-boot")
    [found] = stage.status()
    assert (found["state"], found["error"]) == ("lost", "the machine rebooted")


def test_after_a_reboot_an_exit_status_stands(stage):
    launch = stage.launch()
    runner = command_of(launch).parent()
    stage.type(launch, "!")
    await_end(runner)
    launches.change(open_journal(), launch.id, boot="an-earlier-boot")
    assert ending(launch) == ("exited", 0)


@pytest.mark.parametrize("since", ["this boot", "a reboot"])
def test_process_that_has_the_commands_pid_is_not_the_command(stage, since):
    launch = stage.launch("sleep", "300")
    journal, earlier = open_journal(), processes.now()
    stage.sandbox.end_processes()
    wait_until(lambda: processes.now() > earlier + 0.02, "the kernel's clock to tick")
    stranger = subprocess.Popen(["sleep", "300"])
    # Rewrite history, as if the command had had the stranger's pid.
    seen, boot = (earlier, processes.boot_id()) if since == "this boot" else (1e12, "earlier")
    launches.change(journal, launch.id, process=f"{stranger.pid}/{seen}/{boot}", boot=boot)
    stage.sandbox.write(f"state/launches/{launch.id}/events", f"process {stranger.pid}/{seen}\n")
    assert launch.abort().state in ("aborted", "lost")
    assert stranger.poll() is None
