"""Facts about processes, from the system that MUXCORE_TEST_SYSTEM selects."""

import os
import shutil
import signal
import subprocess
import time

import pytest
from support.harness import HOLD
from support.system import IS_LINUX

import muxcore
from muxcore.launches import family
from muxcore.launches.folder import LaunchFolder
from muxcore.system import processes, tty
from muxcore.system.deadline import Clock
from muxcore.system.processes import LAUNCH_VARIABLE, ProcessId, kernel
from muxcore.testing import wait_until

pytestmark = pytest.mark.usefixtures("sandbox")


def sleeper(*prefix, **options):
    return subprocess.Popen([*prefix, "sleep", "300"], stdin=subprocess.DEVNULL, **options)


def test_a_process_from_birth_to_death():
    child = sleeper(start_new_session=True)
    identity = ProcessId.parse(str(ProcessId.of(child.pid)))
    wait_until(lambda: identity.find().state == "S", "it to sleep")
    assert identity.find()[:6] == (child.pid, "sleep", "S", os.getpid(), child.pid, 0)
    assert child.pid in [process.pid for process in kernel.children(os.getpid())]
    assert [process.pid for process in processes.ancestors(child.pid)][:2] == [
        child.pid,
        os.getpid(),
    ]
    assert not kernel.input_is_terminal(child.pid)
    identity.signal(signal.SIGSTOP)
    wait_until(lambda: identity.find().state == "T", "it to stop")
    identity.signal(signal.SIGKILL)
    wait_until(lambda: identity.find() is None, "the zombie to count as dead")
    child.wait()
    assert (identity.find(), kernel.foreground_group(child.pid)) == (None, -1)


def test_arguments_environment_and_directory(sandbox):
    cat = sandbox.home / "cat"  # a copy, as macOS hides the environments of its own programs
    shutil.copy(shutil.which("cat"), cat)
    env = {"COLOUR": "a=b", "EMPTY": ""}
    child = subprocess.Popen([cat, "-", "", "a b"], stdin=subprocess.PIPE, cwd="/usr", env=env)
    wait_until(lambda: kernel.arguments(child.pid) == (str(cat), "-", "", "a b"), "its exec")
    assert kernel.environment(child.pid) == env
    assert (kernel.variable(child.pid, "OLOUR"), kernel.directory(child.pid)) == (None, "/usr")
    child.communicate()
    asked = (kernel.arguments, kernel.environment, kernel.directory)
    assert [ask(child.pid) for ask in asked] == [(), {}, ""]


def test_name_may_hold_anything(sandbox):
    program = sandbox.script("a) Z (b", "read line")
    child = subprocess.Popen([program], stdin=subprocess.PIPE)
    assert kernel.describe(child.pid).parent == os.getpid()
    child.communicate()


@pytest.mark.parametrize("change", [{"seen": 0.0, "start": 1}, {"boot": "an-earlier-boot"}])
def test_later_owner_of_a_pid_is_never_signalled(change):
    stranger = sleeper()
    dead_owner = ProcessId.of(stranger.pid)._replace(**change)
    assert dead_owner.find() is None
    dead_owner.signal(signal.SIGKILL)
    stranger.terminate()
    assert stranger.wait() == -signal.SIGTERM


def test_family_is_found_by_parent_and_by_variable(sandbox):
    name = os.urandom(5).hex()
    command, stranger = sleeper(), sleeper()
    program = shutil.copy(shutil.which("sleep"), sandbox.home)  # macOS would hide the original's
    orphan = subprocess.Popen([program, "300"], env={**os.environ, LAUNCH_VARIABLE: name})
    wait_until(lambda: kernel.variable(orphan.pid, LAUNCH_VARIABLE), "its exec to finish")
    family.end_family(
        LaunchFolder(sandbox.state_dir, name), str(ProcessId.of(command.pid)), Clock()
    )
    assert [command.wait(60), orphan.wait(60)] == [-signal.SIGTERM] * 2
    assert stranger.poll() is None


@pytest.mark.parametrize("is_ours", [True, False])
def test_group_of_an_ended_command_is_ended_only_in_its_session(sandbox, is_ours):
    leader = sleeper(process_group=0)
    command, orphan = ProcessId.of(leader.pid), sleeper(process_group=leader.pid)
    leader.kill()
    leader.wait()
    sandbox.write("state/launches/a/events", f"session {os.getsid(0) if is_ours else 1}\n")
    family.end_family(LaunchFolder(sandbox.state_dir, "a"), str(command), Clock())
    orphan.kill()
    assert orphan.wait() == (-signal.SIGTERM if is_ours else -signal.SIGKILL)


def test_terminal_is_not_taken_for_a_containers_of_the_same_number(sandbox, request):
    if not IS_LINUX:
        pytest.skip("only Linux has containers")
    master, ours = os.openpty()
    request.addfinalizer(lambda: (os.close(master), os.close(ours)))
    device = os.ttyname(ours)
    sandbox.python_script(
        "twin",
        "import os, signal, sys\n"
        "while os.ttyname(terminal := os.openpty()[1]) != sys.argv[1]: pass\n"
        "os.login_tty(terminal)\nopen('ready', 'w')\nsignal.pause()",
    )
    script = f"mount -t devpts -o newinstance none /dev/pts && exec twin {device}"
    twin = subprocess.Popen(["unshare", "-rm", "sh", "-c", script], cwd=sandbox.home)
    request.addfinalizer(lambda: (twin.kill(), twin.wait()))  # before the number is free again
    wait_until(lambda: (sandbox.home / "ready").exists() or twin.poll(), "the container")
    if twin.poll():
        pytest.skip("cannot mount a private /dev/pts")
    assert kernel.describe(twin.pid).terminal == os.stat(device).st_rdev
    assert tty.first_process_on(device) is None


def open_pane(harness):
    deadline = time.monotonic() + 60
    return harness.backend.split(muxcore.SplitRequest(str(harness.home), {}, "test", deadline))


@pytest.mark.parametrize("shell", ["bash", "dash", "zsh"])
def test_gate_follows_the_terminal_of_each_new_pane(harness, shell):
    harness.sandbox.use_shell(shell, f": > ~/began; {HOLD}")
    first = open_pane(harness)
    harness.await_file("began")
    assert not harness.backend.current_command(first).idle_shell
    harness.sandbox.write("go", "")
    for pane in (first, None):
        pane = pane or open_pane(harness)
        wait_until(lambda pane=pane: harness.backend.current_command(pane).idle_shell, "the prompt")
    harness.backend.send_keys(pane, "cat\r")
    wait_until(
        lambda: harness.backend.current_command(pane) == muxcore.CurrentCommand("cat", False), "cat"
    )
    device, pid = harness.panes("#{pane_tty} #{pane_pid}")[-1].split()
    assert tty.first_process_on(device).pid == int(pid)


def test_gate_stays_shut_if_a_secret_is_asked_for_while_it_looks(harness):
    harness.sandbox.use_shell("bash", ": > ~/began; read line; read -sp 'Unlock #' secret")
    pane = open_pane(harness)
    harness.await_file("began")
    asked = []

    def question_appears():
        harness.backend.send_keys(pane, "\r")
        wait_until(lambda: "Unlock #" in harness.backend.capture(pane), "the question")
        wait_until(lambda: not tty.read_modes(shell.find().terminal).echo, "echo to go off")
        asked.append(True)
        return "Unlock #"

    def looked_at_the_screen():
        assert not tty.inspect_terminal(shell, question_appears).idle_shell
        return asked

    shell = ProcessId.parse(pane.details["shell"])
    wait_until(looked_at_the_screen, "the gate to read the screen")


def test_gate_stays_shut_for_a_program_in_the_shells_group(harness):
    harness.sandbox.use_shell("bash", "bystander")
    pane = open_pane(harness)
    harness.await_file("harm")
    assert not harness.backend.current_command(pane).idle_shell
