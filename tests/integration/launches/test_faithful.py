"""The command gets what it would have got at the prompt, or is said not to have started."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.harness import ending

import muxcore
from muxcore.testing import wait_until

SHELLS = ["bash", "dash", "fish", "ksh", "nu", "tcsh", "zsh"]
ARGUMENTS = [b"x" * 100_000, rb"a\\b", b"it's", b"$(x)", b"!", b"a;", b"-x", b"", b"a\nb", b"\xff"]


@pytest.mark.parametrize("shell", SHELLS)
def test_awkward_arguments_and_directories(harness, shell):
    harness.sandbox.use_shell(shell)
    cwd = harness.home / 'it\'s "my" #{x} café;'
    cwd.mkdir()
    os.environ["MUXCORE_STATE_DIR"] = str(cwd / "state")
    harness.finish(harness.launch(harness.witness, *ARGUMENTS, cwd=cwd))
    [start] = harness.starts()
    assert start["argv"] == ARGUMENTS
    assert (start["cwd"], start["env"]["PWD"]) == (str(cwd), str(cwd))


def test_directory_that_is_not_utf8(harness):
    cwd = harness.home / os.fsdecode(b"caf\xe9\n")
    try:
        cwd.mkdir()
    except OSError:
        pytest.skip("this file system refuses such names")
    launch = harness.launch(cwd=cwd)
    assert harness.starts()[0]["cwd"] == launch.status().cwd == str(cwd)


@pytest.mark.smoke
def test_python_at_an_awkward_path(harness):
    python = harness.home / "my python"
    python.write_bytes(Path(sys.executable).read_bytes())
    python.chmod(0o755)
    if subprocess.run([python, "-SIc", "import fcntl"], capture_output=True).returncode:
        pytest.skip("this Python does not work from a copy")
    moved = f"import sys; sys.executable = {str(python)!r}"
    assert (
        harness.cli("launch", "--wait", "--", "sh", "-c", "exit 7", preamble=moved).returncode == 7
    )


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("no-such-program", "not found on the pane's PATH"),
        ("./absent", "no such file"),
        ("./plain", "not executable"),
        ("./bin", "not executable"),
        ("orphan", "interpreter"),
    ],
)
def test_program_that_cannot_run_fails_without_waiting(harness, program, cause):
    harness.sandbox.write("plain", "true\n")
    harness.sandbox.script("orphan", "", interpreter="/no/such/interpreter")
    with pytest.raises(muxcore.LaunchFailed) as failure:
        harness.launch(program, timeout="1h")
    status = failure.value.status
    assert (status.state, status.pid, status.started_at) == ("failed", None, None)
    assert program in status.error
    assert cause in status.error
    assert status.pane in harness.panes()


def test_program_is_found_on_the_panes_path(harness):
    harness.sandbox.use_shell("bash", "PATH=~/private:$PATH")
    harness.sandbox.write("private/tool", "exit 5\n").chmod(0o755)  # and it has no #! line
    assert ending(harness.launch("tool")) == ("exited", 5)


def test_missing_directory_opens_no_pane(harness):
    assert harness.cli("launch", "--cwd", "absent", "--", "true").returncode == 2
    assert (harness.panes(), harness.launches()) == ([], [])


def test_directory_that_goes_meanwhile_fails_the_launch(harness):
    harness.sandbox.use_shell("bash", "cd; rmdir brief")
    (harness.home / "brief").mkdir()
    with pytest.raises(muxcore.LaunchFailed, match="cannot enter"):
        harness.launch(cwd=harness.home / "brief")


@pytest.mark.smoke
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("file", ["environ", "status", "limits"])
def test_process_is_set_up_as_if_typed(harness, file):
    os.environ.update({"LANG": "C", "a.b": "dotted"})
    harness.sandbox.use_shell(
        "bash", "greet() { echo hi; }; export -f greet; umask 027; trap '' USR1"
    )
    launch = harness.launch("cp", f"/proc/self/{file}", "launched")
    assert ending(launch) == ("exited", 0)
    harness.await_prompt(launch)
    harness.type(launch, f"cp /proc/self/{file} typed; : > done\r")
    harness.await_file("done")

    def facts(name):
        lines = harness.sandbox.read(name).split("\0" if file == "environ" else "\n")
        kept = ("SigBlk", "SigIgn", "Umask") if file == "status" else ""
        return {line for line in lines if line.startswith(kept)}

    added = {f"MUXCORE_LAUNCH_ID={launch.id}"} if file == "environ" else set()
    differences = facts("launched") ^ facts("typed")  # a failure shows no other variables
    assert differences == added
    missing = {"a.b=dotted", "LANG=C"} - facts("launched")
    assert file != "environ" or not missing


def test_env_reaches_the_command_and_nothing_else(harness):
    launch = harness.launch(env={"TOKEN": "hunter2 'é'\n"})
    assert harness.starts()[0]["env"]["TOKEN"] == "hunter2 'é'\n"
    assert "hunter2" not in launch.capture() + repr(launch.status())
    assert "hunter2" not in repr([process.cmdline() for process in harness.sandbox.processes()])
    # grep, because closing the journal in this process would drop SQLite's locks.
    search = ["grep", "-rqD", "skip", "hunter2", harness.sandbox.state_dir]
    wait_until(lambda: subprocess.call(search) == 1, "the value to leave the state directory")


@pytest.mark.parametrize("spoil", ["mount -o remount,ro state", "! cat /dev/zero > state/filler"])
@pytest.mark.parametrize("earlier", ["true", "muxcore status > /dev/null"])
def test_unwritable_state_directory_opens_no_pane(harness, earlier, spoil):
    """On a file system of the test's own, since permissions do not stop root."""
    if sys.platform != "linux":
        pytest.skip("needs Linux's mount namespaces")
    harness.sandbox.state_dir.mkdir()
    script = f"mount -t tmpfs -o size=512k none state && {earlier} && {spoil} && : > ready"
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", f"{script} && muxcore launch -- witness"],
        cwd=harness.home,
        capture_output=True,
        text=True,
    )
    if not (harness.home / "ready").exists():
        pytest.skip(f"cannot mount a private file system: {done.stderr}")
    assert done.returncode == 1
    assert "muxcore: cannot write" in done.stderr
    assert "MUXCORE_STATE_DIR" in done.stderr
    assert harness.panes() == []


@pytest.mark.sample("bash", "fish", "zsh")
@pytest.mark.parametrize("shell", SHELLS)
def test_wait_prints_the_output_and_no_prompt(harness, shell):
    harness.sandbox.use_shell(shell)
    done = harness.cli("launch", "--wait", "--", "printf", "one\\nC# 5%% 5$")
    assert (done.stdout, "start of the output" in done.stderr) == ("one\nC# 5% 5$\n", False)


def test_wait_keeps_output_that_names_the_runner(harness):
    done = harness.cli("launch", "--wait", "--", "sh", "-c", "echo one; ps -ww -o args= -p $PPID")
    assert done.stdout.startswith("one\n")
    assert "/runner.00" in done.stdout


def test_wait_says_when_the_end_of_the_output_may_be_missing(harness):
    recorded = "until grep -qs one $MUXCORE_STATE_DIR/launches/*/log; do sleep 0.02; done"
    done = harness.cli("launch", "--wait", "--", "sh", "-c", f"echo one; {recorded}; kill -9 $PPID")
    assert done.stdout == "one\n"
    assert "is incomplete" in done.stderr


def test_wait_says_when_the_output_is_only_the_screens(harness):
    done = harness.cli("launch", "--wait", "--no-log", "--", "seq", "30000")
    assert done.stdout.endswith("\n30000\n")
    assert "has no recording, so this is from its screen" in done.stderr


def test_parent_of_a_linked_directory(harness):
    (harness.home / "far/away").mkdir(parents=True)
    (harness.home / "link").symlink_to("far/away")
    harness.launch(cwd=harness.home / "link/..")
    assert harness.starts()[0]["cwd"] == str(harness.home / "far")
