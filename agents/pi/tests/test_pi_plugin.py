"""The plugin, on trimmed screens and a session of pi 1.10.0. The "old" screens are of 0.73.1."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from muxcore_pi.agent import Pi
from support import recordings
from support.recordings import process, saying

from muxcore.agent_protocol import Conversation
from muxcore.testing import wait_until
from muxcore.testing.agent_suite import AgentSuite

SESSION = Path(__file__).with_name("session.jsonl")
SCREENS = recordings.screens(SESSION.with_name("screens.json"))
pi = Pi()


def add_session(sandbox, name, prompt, answer=None):
    said = [{"role": "user", "content": prompt}]
    said += [{"role": "assistant", "content": answer, "stopReason": "stop"}] * bool(answer)
    lines = (json.dumps({"type": "message", "message": message}) + "\n" for message in said)
    folder = str(sandbox.home)[1:].replace("/", "-")
    return str(sandbox.write(f".pi/agent/sessions/--{folder}--/time_{name}.jsonl", "".join(lines)))


def showing(sandbox, *rows, state="idle", argv=("pi",)):
    return pi.transcript(process(sandbox, *argv, screen=saying(SCREENS[state], *rows)))


class TestPi(AgentSuite):
    @pytest.fixture
    def agent_name(self):
        return "pi"

    @pytest.fixture
    def idle_screen(self):
        return SCREENS["idle"]

    @pytest.fixture
    def dialog_screen(self):
        return SCREENS["permission"]

    @pytest.fixture
    def transcript(self, sandbox):
        return str(sandbox.write("s.jsonl", SESSION.read_text()))


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("@mariozechner/pi-coding-agent@0.73.1 -p list", True),
        ("/x/node_modules/@mariozechner/pi-coding-agent/dist/cli.js", True),
        ("/x/node_modules/@earendil-works/pi-coding-agent/dist/bundle/cli.js", True),
        ("pi -- --help", True),
        ("pi install x", False),
        ("pi --offline --version", False),
        ("pi --mode rpc", False),
    ],
)
def test_only_a_session_is_recognised(command, expected):
    assert pi.recognises(command.split()) == expected


@pytest.mark.parametrize(
    ("name", "activity", "box", "dialog"),
    [
        ("early", "starting", "hidden", ""),
        ("idle", "idle", "empty", ""),
        ("old idle", "idle", "empty", ""),
        ("draft", "idle", "filled", ""),
        ("completion", "idle", "filled", ""),
        ("working", "working", "empty", ""),
        ("old queued", "working", "empty", ""),
        ("retrying", "working", "empty", ""),
        ("shell", "working", "empty", ""),
        ("trust", "blocked", "hidden", "Trust project folder?"),
        ("permission", "blocked", "hidden", "Run this command?\nsleep 3"),
        ("old permission", "blocked", "hidden", "Run this command?\nsleep 3"),
        ("menu", "blocked", "hidden", "Auto-compact"),
        ("old menu", "blocked", "hidden", "Auto-compact"),
        ("model", "blocked", "hidden", "stand-in"),
    ],
)
def test_screens(sandbox, name, activity, box, dialog):
    seen = pi.observe(process(sandbox, "pi", age=1), SCREENS[name])
    assert (seen.activity, seen.box, seen.takes_prompt) == (activity, box, box != "hidden")
    assert dialog in (seen.dialog or "")


@pytest.mark.parametrize(
    ("file", "text", "args", "steerable"),
    [
        (".pi/agent/extensions/gate.ts", "", [], False),
        (".pi/extensions/gate/index.ts", "", [], False),
        (".pi/agent/settings.json", '{"packages": ["npm:gate"]}', [], False),
        (".pi/agent/settings.json", '{"packages": []}', [], True),
        (".pi/agent/extensions/gate.ts", "", ["--no-extensions"], True),
        ("gate.ts", "", ["-ne", "-e", "gate.ts"], False),
    ],
)
def test_a_turn_is_steered_only_if_no_extension_could_open_a_dialog(
    sandbox, file, text, args, steerable
):
    sandbox.write(file, text)
    assert pi.observe(process(sandbox, "pi", *args), SCREENS["working"]).takes_prompt == steerable
    assert pi.observe(process(sandbox, "pi", *args), SCREENS["idle"]).takes_prompt


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("working", "Hello", True),
        ("working", "Goodbye", False),
        ("queued", "steer me\nand more", True),
        ("old queued", "steer me", True),
        ("draft", "half a line", False),
    ],
)
def test_the_screen_confirms_a_prompt(sandbox, name, text, expected):
    assert pi.took_prompt(process(sandbox, "pi"), SCREENS[name], text) == expected


@pytest.mark.parametrize("text", ["/quit", " !touch x"])
def test_a_command_is_disarmed_by_something_that_pi_does_not_trim(text):
    assert pi.keystrokes(text, literal=False).is_command
    assert pi.keystrokes(text, literal=True).paste.strip() == "\u2060" + text


def test_turns():
    assert [turn[:2] for turn in pi.turns(str(SESSION), None)] == [
        ("Hello", "done"),
        ("steer me", "done"),
        ("run", "done"),
        ("Hello", "interrupted"),
        ("fail", "failed"),
        ("retry", "done"),
    ]


def test_two_in_one_directory_are_told_apart_by_their_screens(sandbox):
    one = add_session(sandbox, "1", "Pick a number", "It is **7**")
    two = add_session(sandbox, "2", "Pick a number", "4")
    three = add_session(sandbox, "3", "Pick a number")
    assert showing(sandbox, "Pick a number", "It is", "7") == one
    assert showing(sandbox, "Pick a number", "4") == two
    assert showing(sandbox, *[""] * 12, "Pick a number", "4", state="working") == three
    assert showing(sandbox, "4 is in another text") is None


def test_the_only_session_is_its_own_unless_another_pi_is_there(sandbox):
    only = add_session(sandbox, "1", "Hi", "Off the screen")
    assert showing(sandbox) == only
    with subprocess.Popen([sandbox.script("pi", "read x")], cwd=sandbox.home, stdin=-1):
        wait_until(lambda: showing(sandbox) is None, "the other pi to be seen")


def test_a_named_session_is_its_own_until_the_screen_shows_a_newer_one(sandbox):
    named, argv = add_session(sandbox, "abc", "Old", "One"), ["pi", "--session", "ab"]
    os.utime(named, (0, 0))
    newer = add_session(sandbox, "2", "New", "Two")
    assert showing(sandbox, argv=argv) == named
    assert showing(sandbox, "New", "Two", argv=argv) == newer


def test_a_conversation_is_found_and_resumed_where_it_was_started(sandbox):
    conversation = Conversation("id", ["--session-dir", "~/s"], False, "/", dict(os.environ))
    argv = pi.start(conversation, "@x")
    assert argv[-2:] == ["--print", " @x"]
    assert pi.find_transcript(conversation, "@x", 0) is None
    path = str(sandbox.write("s/muxcore_id.jsonl", ""))
    assert pi.find_transcript(conversation, "@x", 0) == path
    assert pi.resume(conversation._replace(id="new", transcript=path), "@x") == argv
