"""Messages and keys to programs that are no agent."""

import readline
import sys

import pytest

import muxcore
from muxcore.messages.keys import sequence
from muxcore.testing import require, wait_until

ONE_KEY = """
import os, sys, tty
tty.setraw(0)
os.write(1, sys.argv[1].encode().decode("unicode_escape").encode())
with open("got", "wb", buffering=0) as got:
    while True:
        got.write(os.read(0, 99))
"""


def raw_program(harness, shows):
    """A stand-in that shows a text, and writes every key to `got`."""
    launch = harness.launch(sys.executable, "-c", ONE_KEY, shows)
    harness.await_file("got")
    return launch


def await_got(harness, text):
    wait_until(lambda: harness.sandbox.read("got") == text, f"{text!r} in ~/got")


@pytest.mark.skipif("libedit" in readline.__doc__, reason="this Python has no GNU readline")
def test_text_that_vi_mode_takes_for_commands_is_not_delivered(harness):
    harness.sandbox.write(".inputrc", "set editing-mode vi\n")
    code = "import readline\nwhile True: print(input('? '), file=open('got', 'a'))"
    launch = harness.launch(sys.executable, "-c", code)
    wait_until(lambda: launch.capture().rstrip().endswith("?"), "the prompt")
    assert launch.send("first").state == "delivered"
    launch.keys("Escape")
    assert launch.send("say hello").state == "unknown"
    assert launch.send("last").state == "delivered"
    await_got(harness, "first\nlast\n")


# A stand-in for ssh: it passes bytes through a socket, to a terminal of no descendant of its own.
FAR_SHELL = """
import os, pty, select, socket, sys, tty
near, far = socket.socketpair()
if not os.fork():
    if not os.fork():
        os.setsid(), os.dup2(far.fileno(), 0), os.dup2(far.fileno(), 1)
        pty.spawn(["sh", "-c", sys.argv[-1]])
    os._exit(0)
os.wait(), tty.setraw(0)
while True:
    for source in select.select([0, near.fileno()], [], [])[0]:
        os.write(1 if source else near.fileno(), os.read(source, 9999))
"""
WRAPPERS = {
    "script": ["script", "/dev/null", "-qc"],
    "rlwrap": ["rlwrap", "sh", "-c"],
    "unheard-of": [sys.executable, "-c", "import pty, sys; pty.spawn(['sh', '-c', sys.argv[1]])"],
    "far": [sys.executable, "-c", FAR_SHELL],
}


@pytest.mark.parametrize("wrapper", WRAPPERS.values(), ids=WRAPPERS)
def test_a_line_too_long_for_an_inner_terminal_is_refused(harness, wrapper):
    require(wrapper[0])
    launch = harness.launch(*wrapper, "cat > got")
    harness.await_file("got")
    with pytest.raises(muxcore.Refused, match="line mode"):
        launch.send("x" * 6000)
    assert launch.send("short\nand sweet").state == "delivered"
    await_got(harness, "short\nand sweet\n")


def test_a_program_in_line_mode_gets_no_paste_brackets(harness):
    launch = harness.launch("sh", "-c", r"printf '\033[?2004h'; cat > got")
    assert launch.send("hello").state == "delivered"
    await_got(harness, "hello\n")


def test_keys_ends_a_block_that_wants_a_second_enter(harness):
    launch = harness.launch(sys.executable, "-q")
    launch.send("for n in (1, 2): print(n, file=open('got', 'a'))")
    assert harness.cli("keys", launch.id, "Enter", "--expect", "...").returncode == 0
    await_got(harness, "1\n2\n")


def test_keys_arrive_in_order_and_in_the_form_that_was_asked_for(harness):
    launch = raw_program(harness, r"\x1b[?1hChoose")
    launch.keys("Up", "y", "Space", "C-c", "M-x", "Escape", "Enter", expect="Choose")
    await_got(harness, "\x1bOAy \x03\x1bx\x1b\r")


def test_refused_keys_press_nothing(harness):
    launch = raw_program(harness, "Choose")
    assert harness.cli("keys", launch.id, "a", "Entre").returncode == 2
    assert harness.cli("keys", launch.id, "b", "--expect", "Other").returncode == 3
    assert harness.cli("keys", launch.id, "c", "--expect", " ").returncode == 2
    launch.keys("d")
    await_got(harness, "d")
    launch.abort()
    assert harness.cli("keys", launch.id, "e").returncode == 3


def test_ask_needs_an_agent(harness):
    done = harness.cli("ask", harness.launch("cat", agent="none").id, "Hello")
    assert (done.returncode, "no known agent" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("key", "sent"), [("up", "\x1b[A"), ("F5", "\x1b[15~"), ("C-[", "\x1b"), ("é", "é"), ("Y", "Y")]
)
def test_key_names(key, sent):
    assert sequence(key) == sent
