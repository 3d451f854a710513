"""A command's output is whole, is its own, and outlives its pane."""

import asyncio
import json
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pexpect
import pytest
from support.harness import FULL, Harness, ending, finish, until_released

import muxcore
from muxcore import aio
from muxcore.testing import wait_until

PEAK_MEMORY = (
    "import atexit, sys; atexit.register(lambda: "
    "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0], file=sys.stderr))"
)


@pytest.fixture(params=["tmux", "pty", "zellij"])
def any_harness(sandbox, request):
    return Harness(sandbox, request.param)


def numbered(count):
    return "".join(f"{number}\n" for number in range(1, count + 1))


def logged(harness, ref, *flags):
    done = harness.cli("logs", ref, "--json", *flags)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def whole(text):
    return {"output": text, "complete": True}


def test_a_flood_comes_back_whole_after_the_multiplexer_is_killed(any_harness):
    harness, count = any_harness, 1_000_000 if FULL else 20_000
    launch = harness.launch("seq", "-f", "%099.0f", str(count))
    assert launch.wait(timeout=900).exit_code == 0
    harness.sandbox.end_processes()
    last = f"{count:099}\n"
    for flags, lines in [([], count), (["--tail", "1"], 1)]:
        measured = PEAK_MEMORY if sys.platform == "linux" else ""
        done = harness.cli("logs", launch.id, *flags, preamble=measured)
        expected = "".join(f"{number:099}\n" for number in range(count + 1 - lines, count + 1))
        assert done.stdout.endswith(last) and hash(done.stdout) == hash(expected)
        assert int(done.stderr or 0) < 60_000  # kB


def test_no_log_lacks_a_byte_or_holds_one_of_the_shells(each_harness):
    each_harness.sandbox.use_shell("bash", "echo start-up; PROMPT_COMMAND='echo prompt'")

    def log_of(number):
        launch = each_harness.launch("printf", f"first\\n{number}")
        ending(launch)
        launch.close()
        return launch.logs(raw=True)

    numbers = range(200 if FULL else 16)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(log_of, numbers)) == [(f"first\r\n{n}", True) for n in numbers]


@pytest.mark.smoke
@pytest.mark.parametrize(
    ("script", "text"),
    [("seq 50000", numbered(50_000)), ("echo a; clear; echo b", "a\nb\n")],
    ids=["long", "cleared"],
)
def test_launch_and_wait_prints_all_of_it(each_harness, script, text):
    words = ["--backend", each_harness.backend_name, "--name", "job", "--wait", "--close"]
    assert each_harness.cli("launch", *words, "--", "sh", "-c", script).stdout == text
    assert logged(each_harness, "job") == whole(text)


def test_a_failed_step_can_be_read_after_its_server_has_ended(harness):
    plan = harness.write_job({"command": "echo the cause; exit 3"})
    assert harness.cli("run", plan).returncode == 1
    harness.sandbox.end_processes()
    assert logged(harness, f"{plan}:job") == whole("the cause\n")
    assert "the cause" in harness.cli("capture", f"{plan}:job").stdout


def test_a_shell_that_exits_with_the_command(each_harness):
    each_harness.sandbox.use_shell("bash", "set -e")
    launch = each_harness.launch("sh", "-c", "echo last words; exit 7")
    assert ending(launch) == ("exited", 7)
    wait_until(lambda: not each_harness.backend.exists(launch.pane_handle()), "the pane to close")
    assert logged(each_harness, launch.id) == whole("last words\n")


def test_output_goes_to_a_pipe_although_someone_is_attached(harness):
    harness.enter_tmux()
    env = {name: value for name, value in os.environ.items() if name != "TMUX"}
    with pexpect.spawn("tmux", ["attach"], env=env, dimensions=(50, 200)):
        wait_until(lambda: harness.tmux("list-clients"), "the person")
        command = ["--wait", "--close", "--", "echo", "hi"]
        assert harness.cli("launch", *command).stdout == "hi\n"
        assert (
            json.loads(harness.cli("launch", "--json", *command).stdout)["output"].strip() == "hi"
        )


def test_raw_is_the_bytes_and_the_command_has_a_terminal(each_harness):
    forged = "[muxcore $MUXCORE_LAUNCH_ID exited 0]"
    script = f"test -t 1 && printf '\\033[31m\\377\\033[m\\n'; echo \"{forged}\"; echo more"
    launch = each_harness.launch("sh", "-c", script)
    ending(launch)
    rest = f"\n[muxcore {launch.id} exited 0]\nmore\n"
    raw = subprocess.check_output(["muxcore", "logs", "--raw", launch.id])
    assert raw == b"\x1b[31m\xff\x1b[m" + rest.replace("\n", "\r\n").encode()
    assert logged(each_harness, launch.id) == whole("\ufffd" + rest)


def test_follow_prints_lines_as_they_come_and_ends_with_the_command(each_harness):
    *shell, waiting = until_released(each_harness.sandbox)
    launch = each_harness.launch(*shell, f"seq 9; ({waiting}); printf end")
    wait_until(lambda: logged(each_harness, launch.id) == whole(numbered(9)), "the first lines")
    follower = each_harness.start_cli("logs", launch.id, "--follow", "--tail", "1")
    assert follower.stdout.readline() == "9\n"
    each_harness.allow("go")
    done = finish(follower)
    assert (done.returncode, done.stdout, done.stderr) == (0, "end", "")


def test_following_from_python(harness):
    *shell, waiting = until_released(harness.sandbox)
    launch = harness.launch(*shell, f"echo one; ({waiting}); echo two")

    async def follow():
        pieces = (await aio.get(launch.id)).follow()
        first = await anext(pieces)
        harness.allow("go")
        return [first] + [piece async for piece in pieces]

    assert asyncio.run(follow()) == ["one\n", "two\n"]
    assert list(launch.follow(tail=1)) == ["two\n"]


def test_with_no_log_it_is_the_saved_screen(each_harness):
    launch = each_harness.launch("seq", "3", log=False)
    follower = each_harness.cli("logs", launch.id, "--follow", "--tail", "2")
    assert follower.stdout == "2\n3\n" and "from its screen" in follower.stderr
    launch.close()
    assert logged(each_harness, launch.id) == {"output": "1\n2\n3\n", "complete": False}
    assert not list(each_harness.sandbox.state_dir.glob("launches/*/log*"))


def test_a_log_is_private_and_goes_with_prune(each_harness):
    os.environ["MUXCORE_STATE_DIR"] = str(state := each_harness.home / "a b'#{pid}%Y #[é;")
    launch = each_harness.launch("echo", "hi")
    ending(launch)
    assert logged(each_harness, launch.id) == whole("hi\n")
    files = list(state.glob("launches/*/log*"))
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
    launch.close()
    assert muxcore.prune() == [launch.id] and not any(file.exists() for file in files)


def test_a_persons_own_pipe_is_left_alone(harness):
    harness.enter_tmux()
    harness.tmux("pipe-pane", "-t%0", "cat > /dev/null")
    ending(harness.launch("true"))
    assert harness.panes("#{pane_pipe}")[0] == "1"


@pytest.mark.parametrize("flags", [["nothing"], ["job", "--tail", "-1"], ["job", "--tail", "x"]])
def test_bad_input(harness, flags):
    done = harness.cli("logs", "--json", *flags)
    assert done.returncode == 2 and json.loads(done.stdout)["exit_status"] == 2


def test_a_status_line_wider_than_the_pane(each_harness):
    program = """
import os
width = os.get_terminal_size().columns
print(*range(8), sep="\\n")
for turn in range(9):
    print("\\x1b[2A" * bool(turn) + str(turn) * (width + 5), flush=True)
"""
    launch = each_harness.launch(sys.executable, "-c", program)
    launch.wait()
    text, complete = launch.logs()
    *lines, status = text.splitlines()
    assert (lines, set(status), complete) == (list("01234567"), {"8"}, True)
