"""The macOS layer, through the command line. On Linux, its kernel is a stand-in."""

import fcntl
import json
import sys
import time

import psutil
import pytest
from support.harness import await_end, finish, is_alive, until_released
from support.system import use_darwin

from muxcore.testing import wait_until

ON_LINUX = pytest.mark.skipif(sys.platform != "linux", reason="needs the stand-in's faults")
# As on macOS, a FIFO's closing wakes nobody. Nor does a time-out, so only the right event can.
DEAF_POLL = """
import os, select, stat
class Poll:
    def __init__(self, real=select.poll):
        self.real = real()
    def register(self, descriptor, *events):
        if not stat.S_ISFIFO(os.fstat(descriptor).st_mode):
            self.real.register(descriptor, *events)
    def poll(self, milliseconds):
        if milliseconds < 150:
            return self.real.poll(milliseconds)
        open("asleep", "w").close()
        return self.real.poll()
select.poll = Poll
"""
NO_PROGRAMS = """
import os, sys
starts = ("subprocess.Popen", "os.exec", "os.fork", "os.posix_spawn", "os.system")
sys.addaudithook(lambda event, _: event in starts and os._exit(99))
"""


@pytest.fixture(autouse=True)
def darwin(sandbox):
    use_darwin()


def launch(harness, *argv):
    done = harness.cli("launch", "--json", "--backend", harness.backend_name, "--", *argv)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def state(harness, launched, preamble=""):
    done = harness.cli("status", "--json", launched["id"], preamble=preamble)
    return json.loads(done.stdout)["state"]


def stepped(seconds):
    return f"import time; time.time = lambda real=time.time: real() + {seconds}"


def folder(harness, launched):
    return harness.sandbox.state_dir / "launches" / launched["id"]


def test_runner_uses_the_macos_layer_too(each_harness):
    launched = launch(each_harness, "sleep", "300")
    start = int((folder(each_harness, launched) / ".started").read_text().partition("@")[2])
    assert start / 1e6 == pytest.approx(time.time(), abs=300)


@pytest.mark.parametrize("ending", ["exit", "runner is killed", "runner is held up"])
def test_wait_is_woken_by_the_ending(harness, ending):
    launched = launch(harness, *until_released(harness.sandbox, status=7))
    command = psutil.Process(launched["pid"])
    waiter = harness.start_cli("wait", launched["id"], preamble=DEAF_POLL)
    harness.await_file("asleep")
    with open(folder(harness, launched) / "input.lock") as lock:
        if ending == "runner is held up":  # by a sender, after it has noted the status
            fcntl.flock(lock, fcntl.LOCK_EX)
        if ending == "runner is killed":
            waiting = psutil.Process(waiter.pid)
            waiting.suspend()
            runner = command.parent()
            runner.kill()
            command.kill()
            await_end(runner, command)
            waiting.resume()
        harness.sandbox.write("go", "")
        done = finish(waiter)
    assert ("lost" in done.stdout + done.stderr) if "killed" in ending else done.returncode == 7


@pytest.mark.sample("1", "-3600")
@pytest.mark.parametrize("seconds", [1, -1, 3600, -3600])
def test_clock_step_harms_nothing(harness, seconds):
    launched = launch(harness, "sh", "-c", "trap '' HUP; : > ready; exec sleep 300")
    harness.await_file("ready")
    command = psutil.Process(launched["pid"])
    assert harness.cli("capture", launched["id"], preamble=stepped(seconds)).returncode == 0
    runner = command.parent()
    runner.kill()  # so that the command's own identity is all there is to go by
    await_end(runner)
    assert state(harness, launched, stepped(seconds)) == "running"
    assert harness.cli("abort", launched["id"], preamble=stepped(seconds)).returncode == 0
    assert not is_alive(command)


def test_message_is_not_held_up_after_the_clock_is_set_back(harness):
    launched = launch(harness, "sh", "-c", "head -n1 > got")
    sent = harness.cli("send", launched["id"], "hi", "--timeout", "40", preamble=stepped(-3600))
    assert sent.returncode == 0, sent.stderr
    assert wait_until(lambda: harness.sandbox.read("got"), "the line") == "hi\n"


def test_abort_finds_an_orphan_whose_environment_is_hidden(harness):
    launched = launch(harness, "sh", "-c", "(/bin/sleep 300 & echo $! > pid); : > ready; cat")
    harness.await_file("ready")
    orphan = psutil.Process(int(harness.sandbox.read("pid")))
    wait_until(lambda: orphan.name() == "sleep", "its exec")
    if sys.platform == "linux":
        look = f"from muxcore.system import darwin; exit(len(darwin.environment({orphan.pid})))"
        assert harness.cli(preamble=look).returncode == 0
    assert harness.cli("abort", launched["id"]).returncode == 0
    assert not is_alive(orphan)


def test_layer_starts_no_program(harness):
    launched = launch(harness, "sleep", "300")
    assert state(harness, launched, NO_PROGRAMS) == "running"
    assert harness.cli("abort", launched["id"], preamble=NO_PROGRAMS).returncode == 0


@ON_LINUX
def test_cannot_tell_is_not_dead(harness):
    launched = launch(harness, "sh", "-c", "trap '' HUP; : > ready; exec sleep 300")
    harness.await_file("ready")
    command = psutil.Process(launched["pid"])
    runner = command.parent()
    runner.kill()
    await_end(runner)
    use_darwin("darwin-sandboxed")
    assert state(harness, launched) == "running"
    command.kill()
    wait_until(lambda: state(harness, launched) == "lost", "its end to be seen")


@ON_LINUX
def test_launch_wait_and_abort_work_where_every_question_is_refused(each_harness):
    use_darwin("darwin-sandboxed")
    ends = launch(each_harness, "sh", "-c", "exit 7")
    assert each_harness.cli("wait", ends["id"]).returncode == 7
    stays = launch(each_harness, "sleep", "300")
    assert state(each_harness, stays) == "running"
    assert each_harness.cli("abort", stays["id"]).returncode == 0
    assert not is_alive(stays["pid"])


@ON_LINUX
@pytest.mark.parametrize("fault", ["record[4:] + bytes(4)", "record[:-8]", "bytes(648)"])
def test_records_of_another_layout_are_not_believed(harness, fault):
    check = f"""
import os
import darwin_kernel as stand_in
stand_in._kinfo_proc = lambda pid, real=stand_in._kinfo_proc: (lambda record: {fault})(real(pid))
from muxcore.system.processes import ProcessId, kernel
assert ProcessId.of(os.getpid()).find().state == "?" and not list(kernel.everyone())
exit(0)
"""
    assert harness.cli(preamble=check).stderr == ""
