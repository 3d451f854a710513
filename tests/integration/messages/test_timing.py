"""Programs that are not listening, and senders that do not stay. The shell must run nothing."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from support.harness import finish, stored, unread
from support.system import IS_LINUX

import muxcore
from muxcore.testing import wait_until

LEAK = "touch leaked"
# `send` sees a reader, so it types at once; but the reader's input is not the pane's terminal.
DEAF = "import os; os.read(os.openpty()[1], 1)"


def deaf(harness):
    harness.sandbox.python_script("deaf", DEAF)
    return harness.launch("deaf")


def await_unread(launch):
    wait_until(lambda: unread(launch), "the text to reach the terminal")


def test_a_program_that_has_exited_is_refused(each_harness):
    launch = each_harness.launch("true")
    launch.wait(60)
    result = each_harness.cli("send", launch.id, LEAK, "--json")
    assert result.returncode == 3
    assert "nothing to send to" in json.loads(result.stdout)["error"]
    each_harness.assert_shell_ran_nothing(launch)


def test_a_short_program_that_never_reads_is_not_said_to(each_harness):
    launch = each_harness.launch("sleep", "2")
    assert each_harness.cli("send", launch.id, LEAK).returncode in (1, 3)
    launch.wait(60)
    each_harness.assert_shell_ran_nothing(launch)


@pytest.mark.parametrize("lines", [1, 8000])
def test_what_a_program_leaves_unread_is_discarded(each_harness, lines):
    launch = deaf(each_harness)
    sender = each_harness.start_cli("send", launch.id, "\n".join([LEAK] * lines))
    await_unread(launch)
    os.kill(launch.status().pid, signal.SIGKILL)
    result = finish(sender)
    assert (result.returncode, result.stdout.split()[1]) == (1, "unknown")
    each_harness.assert_shell_ran_nothing(launch)


def test_it_is_taken_back_when_its_sender_gives_up(harness):
    launch = deaf(harness)
    assert launch.send(LEAK, timeout=6).state == "unknown"
    assert (stored(launch), unread(launch)) == (["unknown"], 0)
    launch.abort()
    harness.assert_shell_ran_nothing(launch)


def test_it_is_discarded_when_a_child_that_outlives_the_program_has_the_terminal(harness):
    launch = harness.launch("bash", "-mc", "sh -c 'echo > up; exec sleep 600'; true")
    wait_until(lambda: harness.sandbox.read("up"), "the child")
    harness.type(launch, f"{LEAK}\r")
    await_unread(launch)
    psutil.Process(launch.status().pid).kill()
    harness.assert_shell_ran_nothing(launch)


@pytest.mark.parametrize("key", ["\x03", "\x1a"], ids=["ctrl-c", "ctrl-z"])
def test_a_key_that_empties_the_terminal_is_not_taken_for_a_read(harness, key):
    launch = deaf(harness)
    with ThreadPoolExecutor() as pool:
        sent = pool.submit(launch.send, LEAK)
        await_unread(launch)
        harness.type(launch, key)
        assert sent.result().state == "unknown"
    harness.assert_shell_ran_nothing(launch)


def test_a_program_that_exits_just_then_leaks_nothing(each_harness):
    """It exits at the first byte, with the rest of the message on its way."""
    each_harness.sandbox.python_script(
        "quitter", "import os, tty; tty.setcbreak(0); print('up', flush=True); os.read(0, 1)"
    )
    launch = each_harness.launch("quitter")
    assert launch.send(f"\n{LEAK}" * 1000, when_ready=True, force=True).state == "unknown"
    each_harness.assert_shell_ran_nothing(launch)


def test_a_program_that_reads_and_exits_at_once_has_read_it(each_harness):
    launch = each_harness.launch("sh", "-c", 'read line; echo "$line" > got')
    assert launch.send(LEAK).state == "delivered"
    each_harness.assert_shell_ran_nothing(launch)
    assert each_harness.sandbox.read("got") == f"{LEAK}\n"


def test_a_suspended_program_is_refused_until_it_is_back(each_harness):
    launch = each_harness.launch("sh", "-c", "exec cat > got")
    process = psutil.Process(launch.status().pid)
    each_harness.type(launch, "\x1a")
    wait_until(lambda: "Stopped" in launch.capture(), "the shell to report the stop")
    with pytest.raises(muxcore.Refused, match="suspended"):
        launch.send(LEAK)
    each_harness.type(launch, "fg\r")
    wait_until(lambda: process.status() != psutil.STATUS_STOPPED, "fg")
    assert launch.send("back").state == "delivered"
    assert wait_until(lambda: each_harness.sandbox.read("got"), "the line") == "back\n"


def test_a_program_in_the_background_is_refused(harness):
    launch = harness.launch("sleep", "600")
    process = psutil.Process(launch.status().pid)
    harness.type(launch, "\x1a")
    wait_until(lambda: "Stopped" in launch.capture(), "the shell to report the stop")
    harness.type(launch, "bg\r")
    wait_until(lambda: process.status() != psutil.STATUS_STOPPED, "bg")
    with pytest.raises(muxcore.Refused, match="not in the foreground"):
        launch.send(LEAK)
    harness.assert_shell_ran_nothing(launch)


def test_a_program_that_is_still_starting_gets_it_once(each_harness):
    launch = each_harness.launch("sh", "-c", "sleep 1; exec editor log")
    assert launch.send("early").state == "delivered"
    assert each_harness.await_log(1) == ["early"]


def test_a_program_that_works_hard_at_starting_is_given_longer(harness):
    harness.sandbox.python_script(
        "heavy",
        "import os, time\nend = time.monotonic() + 6\nwhile time.monotonic() < end: pass\n"
        "os.execlp('editor', 'editor', 'log')",
    )
    assert harness.launch("heavy").send("early").state == "delivered"
    assert harness.await_log(1) == ["early"]


@pytest.mark.skipif(not IS_LINUX, reason="macOS does not say what a process sleeps in")
def test_a_late_starter_gets_nothing_that_it_could_throw_away(harness):
    launch = harness.editor("start")
    with pytest.raises(muxcore.TimedOut, match="not reading its input"):
        launch.send("too early", timeout=7)
    harness.allow("start")
    assert launch.send("in time").state == "delivered"
    assert harness.await_log(1) == ["in time"]


@pytest.mark.parametrize("seconds", [3, 6] if IS_LINUX else [3])
def test_a_program_that_reads_late_gets_it_once(harness, seconds):
    launch = harness.launch("sh", "-c", f"sleep {seconds}; exec cat > got")
    assert launch.send("early").state == "delivered"
    assert wait_until(lambda: harness.sandbox.read("got"), "the line") == "early\n"


@pytest.mark.skipif(IS_LINUX, reason="Linux says that it is not reading, so nothing is typed")
def test_text_that_a_sleeping_program_does_not_read_is_taken_back(harness):
    launch = harness.editor("start")
    assert launch.send("too early").state == "unknown"
    harness.allow("start")
    assert launch.send("in time").state == "delivered"
    assert harness.await_log(1) == ["in time"]


def test_enter_waits_for_a_slow_editor_to_read_the_paste(each_harness):
    launch = each_harness.editor("read")
    sender = each_harness.start_cli("send", launch.id, "patience")
    await_unread(launch)
    assert stored(launch) == ["unknown"]  # on disk before it was typed
    each_harness.allow("read")
    assert finish(sender).returncode == 0
    assert each_harness.await_log(1) == ["patience"]
    assert stored(launch) == ["delivered"]


def test_when_ready_types_nothing_until_the_terminal_is_taken(harness):
    launch = harness.launch("sh", "-c", "cat > got")
    result = harness.cli("send", launch.id, "hello", "--when-ready", "--timeout", "500ms")
    assert result.returncode == 124
    assert "nothing was sent" in result.stderr
    assert (stored(launch), harness.sandbox.read("got")) == ([], "")


def test_waiting_senders_keep_their_order_and_a_killed_one_is_dropped(harness):
    launch, senders = harness.editor("start"), []
    for text in ("killed", "one", "two", "three"):
        senders.append(
            harness.start_cli("send", launch.id, text, "--when-ready", "--timeout", "60")
        )
        wait_until(lambda: len(stored(launch)) == len(senders), "the message to be stored")
    senders[0].kill()
    assert finish(senders[0]).returncode == -signal.SIGKILL
    harness.allow("start")
    assert [finish(sender).returncode for sender in senders[1:]] == [0, 0, 0]
    assert harness.await_log(3) == ["one", "two", "three"]


def test_a_sender_killed_while_typing_is_not_repeated_or_joined_to_the_next(each_harness):
    launch = each_harness.editor("read-on")
    sender = each_harness.start_cli("send", launch.id, "x" * 20_000)
    wait_until(lambda: each_harness.sandbox.read("log.raw"), "the first piece to be read")
    await_unread(launch)
    sender.kill()
    finish(sender)
    each_harness.allow("read-on")
    assert launch.send("next").state == "delivered"
    assert each_harness.await_log(1) == ["next"]
    assert stored(launch) == ["unknown", "delivered"]


def test_a_pane_that_is_gone_is_refused(harness):
    launch = harness.launch("sh", "-c", "trap '' HUP; echo > up; exec sleep 600")
    wait_until(lambda: harness.sandbox.read("up"), "the trap")
    harness.backend.close(launch.pane_handle())
    assert harness.cli("send", launch.id, LEAK).returncode == 3
    assert stored(launch) == []
