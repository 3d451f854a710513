"""What a log lacks is declared, and no fault of the log's reaches the command."""

import contextlib
import json
import signal
import subprocess

import psutil
import pytest
from support.harness import await_end, await_stop, command_of, ending, until_released

import muxcore
from muxcore.testing import wait_until


def logged(harness, launch):
    document = json.loads(harness.cli("logs", launch.id, "--json").stdout)
    return document["output"], document["complete"]


def launch_in_two_parts(harness, then):
    *shell, waiting = until_released(harness.sandbox)
    launch = harness.launch(*shell, f"echo before; ({waiting}); {then}")
    wait_until(lambda: logged(harness, launch) == ("before\n", True), "the first part")
    return launch


def recorders(harness):
    found = []
    for process in harness.sandbox.processes():
        with contextlib.suppress(psutil.Error):
            found += [process] if "recorder.main" in "".join(process.cmdline()) else []
    return found


def test_a_dead_recorder(harness):
    launch = launch_in_two_parts(harness, "seq 200000")
    [recorder] = recorders(harness)
    recorder.kill()
    await_end(recorder)
    assert logged(harness, launch) == ("before\n", False)
    harness.allow("go")
    assert ending(launch) == ("exited", 0)
    assert logged(harness, launch) == ("before\n", False)


def test_a_stopped_recorder_holds_nothing_up_and_then_catches_up(harness):
    launch = launch_in_two_parts(harness, "seq 200000")
    [recorder] = recorders(harness)
    recorder.suspend()
    harness.allow("go")
    assert ending(launch) == ("exited", 0)
    harness.await_prompt(launch)
    recorder.resume()
    text, complete = logged(harness, launch)
    assert complete and text.endswith("\n200000\n") and text.count("\n") == 200_001
    await_end(recorder)


def test_a_pane_that_is_closed_under_the_command(each_harness):
    launch = launch_in_two_parts(each_harness, "true")
    each_harness.backend.close(launch.pane_handle())
    assert ending(launch)[0] == "lost"
    assert logged(each_harness, launch) == ("before\n", False)


def test_a_killed_runner_leaves_the_shell_out_of_the_log(each_harness):
    launch = launch_in_two_parts(each_harness, "true")
    command = command_of(launch)
    runner = command.parent()
    runner.kill()
    command.kill()
    await_end(runner)  # or the terminal's echo of the probe would count as the command's output
    each_harness.assert_shell_ran_nothing(launch)
    assert logged(each_harness, launch) == ("before\n", False)


def test_an_aborted_command_has_a_whole_log(each_harness):
    launch = launch_in_two_parts(each_harness, "true")
    launch.abort()
    text, complete = logged(each_harness, launch)
    assert complete and text.startswith("before\n") and "muxcore" not in text


@pytest.mark.parametrize(("how", "after"), [("fg", "after\n"), ("bg", "")])
def test_the_shells_turn_is_left_out(each_harness, how, after):
    launch = launch_in_two_parts(each_harness, "echo after")
    runner = command_of(launch).parent()
    command_of(launch).send_signal(signal.SIGSTOP)
    await_stop(runner)
    each_harness.await_prompt(launch)
    each_harness.type(launch, f"echo of the shell; {how}\r")
    each_harness.allow("go")
    assert ending(launch) == ("exited", 0)
    assert logged(each_harness, launch) == (f"before\n{after}", how == "fg")


def test_a_command_that_could_not_start(each_harness):
    with pytest.raises(muxcore.LaunchFailed):
        each_harness.launch("no-such-program", name="job")
    assert "cannot run 'no-such-program'" in logged(each_harness, muxcore.get("job"))[0]


def test_a_full_disk(each_harness):
    """A real one: 2 MB of memory, mounted on the state directory where only this test sees it."""
    launch = f"muxcore launch --backend {each_harness.backend_name} --wait"
    script = (
        "mkdir -p state && mount -t tmpfs -o size=2m,mode=700 none state && : > mounted"
        f" && {launch} --name flood -- seq 500000 > /dev/null"
        f" && {launch} -- true && muxcore logs flood --json"  # the log has left some room
    )
    argv = ["env", "unshare", "--map-root-user", "--mount", "sh", "-c", script]
    done = subprocess.run(argv, cwd=each_harness.home, capture_output=True, text=True, timeout=120)
    if not (each_harness.home / "mounted").exists():
        pytest.skip(f"cannot mount a private file system: {done.stderr}")
    assert done.returncode == 0 and "is incomplete" in done.stderr, done.stderr
    document = json.loads(done.stdout)
    assert document["output"].startswith("1\n2\n") and not document["complete"]


def test_a_pane_that_is_closed_just_after_an_abort_leaves_a_whole_log(each_harness):
    """As at the end of an interactive step, when the runner is yet to mark the log's end."""
    launch = each_harness.launch("sh", "-c", "echo before; exec sleep 600")
    wait_until(lambda: launch.logs().output, "the output")
    launch.abort()
    launch.close()
    assert launch.logs() == ("before\n", True)
