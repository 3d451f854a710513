"""The plugin, on trimmed screens and a session of pi 1.10.0. The "old" screens are of 0.73.1."""

import os
from dataclasses import replace
from pathlib import Path

import pytest
from muxcore_pi.agent import Pi
from support import recordings, records
from support.recordings import process, saying

from muxcore import BadInput
from muxcore.agent_protocol import Conversation, Permissions, Turn
from muxcore.testing.agent_suite import AgentSuite, Dialog

SESSION = Path(__file__).with_name("session.jsonl")
SCREENS = recordings.screens(SESSION.with_name("screens.json"))
pi = Pi()


class TestPi(AgentSuite):
    parts = ("activity", "literal", "transcript", "commands", "permissions")

    @pytest.fixture
    def agent_name(self):
        return "pi"

    @pytest.fixture
    def idle_screen(self):
        return SCREENS["idle"]

    @pytest.fixture
    def draft_screen(self):
        return SCREENS["draft"]

    @pytest.fixture
    def working_screen(self):
        return SCREENS["working"]

    @pytest.fixture
    def dialogs(self):
        return [
            Dialog(SCREENS["permission"], "sleep 3", ["Yes", "No"], "Yes", "No"),
            Dialog(SCREENS["old permission"], "Run this command?", ["Yes", "No"], "Yes", "No"),
        ]

    @pytest.fixture
    def commands(self):
        return ["/model", "!ls"]

    @pytest.fixture
    def turns(self):
        return [
            ("Hello", "done", "First half. Second half"),
            ("steer me", "done", "Echo: steer me"),
            ("run", "done", "Finished"),
            ("Hello", "interrupted", None),
            (
                "fail",
                "failed",
                '400: {"message":"The model is out of order","type":"invalid_request_error"}',
            ),
            ("retry", "done", "Echo: retry"),
        ]

    @pytest.fixture
    def usage(self):
        """Made-up figures, which were added to 5 responses of the record."""
        return 5 * 100, 5 * 30, 5 * 1000, 5 * 7

    @pytest.fixture
    def recorded(self, sandbox):
        def write(process):
            path = str(sandbox.write(f"{process.pid}.jsonl", SESSION.read_text()))
            return replace(process, argv=["pi", "--session", path]), path

        return write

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
    assert [turn[:2] for turn in records.turns(pi, SESSION)] == [
        ("Hello", "done"),
        ("steer me", "done"),
        ("run", "done"),
        ("Hello", "interrupted"),
        ("fail", "failed"),
        ("retry", "done"),
    ]


@pytest.mark.parametrize(
    ("rows", "turn", "activity"),
    [
        (["It showed", " ⠙ Working..."], Turn("", "done", "It showed\n\n`⠙ Working...`"), "idle"),
        ([" ⠙ Working...", " Good?", " LGTM"], Turn("Good?", "done", "**LGTM**"), "idle"),
        ([" ⠙ Working...", " Operation aborted"], Turn("", "interrupted"), "idle"),
        ([" ⠙ Working...", " Error: 400 no"], Turn("", "failed", "400 no"), "idle"),
        ([" Error: 503 no", " ⠙ Retrying (1/3)"], Turn("", "failed", "503 no"), "working"),
        ([" ⠙ Working...", " ⠹ Compacting..."], Turn("", "done", "⠙ Working..."), "working"),
        ([" After /new", " ⠙ Working..."], Turn("", "done", "It is not Working"), "working"),
        ([" ⠙ Working...", " a widget"], Turn("", "working"), "working"),
    ],
)
def test_a_quoted_spinner_is_none(sandbox, rows, turn, activity):
    screen = saying(SCREENS["old idle"], *[""] * (15 - len(rows)), *rows)
    assert pi.observe(replace(process(sandbox, "pi"), turn=turn), screen).activity == activity


def test_with_no_log_in_only_the_screen_tells(sandbox):
    screen = saying(SCREENS["idle"], " Error: No API key found for openai.")
    new = process(sandbox, "pi")
    assert pi.observe(new, screen).locked_out == "No API key found for openai."
    assert pi.observe(replace(new, turn=Turn("Go", "done", "x")), screen).locked_out is None


def test_only_the_command_names_a_session_and_any_beside_it_is_a_candidate(sandbox):
    folder = f".pi/agent/sessions/--{str(sandbox.home)[1:].replace('/', '-')}--"
    paths = (f"{folder}/1_old.jsonl", f"{folder}/2_abc.jsonl", "s/a.jsonl", "s/3_new.jsonl")
    old, usual, named, beside = (str(sandbox.write(path, "")) for path in paths)
    os.utime(old, (0, 0))
    sandbox.write("s/4_elsewhere.jsonl", '{"cwd": "/elsewhere"}')

    def found(*args):
        running = process(sandbox, "pi", *args)
        return pi.transcript(running), set(pi.candidates(running, 1000))

    assert found() == (None, {usual})
    assert found("--session", "ab") == (usual, {usual})
    assert found("--session", "s/a.jsonl") == (named, {usual, named, beside})
    assert found("--session", "s/a.jsonl", "-p") == (named, {named})
    assert found("--session", "s/unwritten.jsonl", "-p") == (None, set())
    assert found("--no-session") == (None, set())


@pytest.mark.parametrize("own", ["--session-id a", "--session a", "--fork a", "-c", "--resume"])
def test_the_users_session_flags_choose_only_the_first_session(own):
    args = [*own.split(), "--offline"]
    conversation = Conversation("id", args, True, "/", {}, "/s.jsonl")
    assert pi.start(conversation, "Go") == ["pi", *args, "Go"]
    assert pi.resume(conversation, "Go") == ["pi", "--session", "/s.jsonl", "--offline", "Go"]


@pytest.mark.parametrize(
    ("permissions", "args", "named"),
    [
        (Permissions("edit"), [], '"edit"'),
        (Permissions("read", ["make"]), [], "`allow`"),
        (Permissions("read"), ["-t", "bash"], "--tools"),
    ],
)
def test_what_it_cannot_enforce_is_refused(permissions, args, named):
    with pytest.raises(BadInput, match=named):
        pi.grant(permissions, Conversation("id", args, False, "/", {}))


def test_a_conversation_is_found_and_resumed_where_it_was_started(sandbox):
    conversation = Conversation("id", ["--session-dir", "~/s"], False, "/", dict(os.environ))
    argv = pi.start(conversation, "@x")
    assert (argv[1], argv[-1]) == ("--print", " @x")
    assert pi.find_transcript(conversation, "@x", 0) is None
    path = str(sandbox.write("s/muxcore_id.jsonl", ""))
    assert pi.find_transcript(conversation, "@x", 0) == path
    assert pi.resume(conversation._replace(id="new", transcript=path), "@x") == argv
