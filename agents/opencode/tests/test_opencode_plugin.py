"""The plugin, on trimmed screens and messages of OpenCode 1.19.5."""

import contextlib
import json
import os
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest
from muxcore_opencode.agent import OpenCode
from support import recordings
from support.recordings import process

from muxcore.agent_protocol import Conversation
from muxcore.testing.agent_suite import AgentSuite

HERE = Path(__file__).parent
SCREENS = recordings.screens(HERE / "screens.json")
MESSAGES = [json.loads(line) for line in (HERE / "messages.jsonl").read_text().splitlines()]
TABLES = """
CREATE TABLE IF NOT EXISTS session (id, parent_id, directory, title, time_updated);
CREATE TABLE IF NOT EXISTS message (id, session_id, time_created, data);
CREATE TABLE IF NOT EXISTS part (id, message_id, data);
"""
RUNNING = {
    "message": {"role": "assistant"},
    "parts": [{"type": "tool", "state": {"status": "running"}}],
}
opencode = OpenCode()
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs the position of an open file")


def add_session(sandbox, name, messages, parent=None, title="A title"):
    """Only the columns that the plugin reads."""
    path, now = sandbox.home / ".local/share/opencode/opencode.db", int(time.time() * 1000)
    path.parent.mkdir(exist_ok=True)
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.executescript(TABLES)
        row = (name, parent, str(sandbox.home), title, now)
        database.execute("INSERT INTO session VALUES (?, ?, ?, ?, ?)", row)
        for number, each in enumerate(messages):
            row = (f"{name}{number}", name, now + number, json.dumps(each["message"]))
            database.execute("INSERT INTO message VALUES (?, ?, ?, ?)", row)
            parts = [(index, row[0], json.dumps(part)) for index, part in enumerate(each["parts"])]
            database.executemany("INSERT INTO part VALUES (?, ?, ?)", parts)
    return f"{path}#{name}"


@contextlib.contextmanager
def having_logged(sandbox, session):
    """This process wrote a line of the log, between two of another's."""
    line = "timestamp=t level=INFO run={} message=loop session.id={} step=0\n"
    path = sandbox.write(".local/share/opencode/log/opencode.log", line.format("b", "ses_other"))
    with open(path, "a") as own:
        print(line.format("a", session), end="", file=own, flush=True)
        with open(path, "a") as other:
            other.write(line.format("b", "ses_other"))
        yield


class TestOpenCode(AgentSuite):
    @pytest.fixture
    def agent_name(self):
        return "opencode"

    @pytest.fixture
    def idle_screen(self):
        return SCREENS["idle"]

    @pytest.fixture
    def dialog_screen(self):
        return SCREENS["permission"]

    @pytest.fixture
    def transcript(self, sandbox):
        return add_session(sandbox, "ses_a", MESSAGES)

    @pytest.mark.parametrize("interactive", [True])  # the other is a pipe, and is tested below
    def test_a_command_keeps_the_flags_and_the_prompt(self, agent, process, interactive):
        super().test_a_command_keeps_the_flags_and_the_prompt(agent, process, interactive)


def test_a_one_shot_command_gives_its_prompt_on_standard_input(sandbox):
    sandbox.script("opencode", 'printf "%s|" "$1" "$2" "$3"; cat')  # a stand-in
    prompt = '-x "a" $(touch b) 100%s \\n\nc'
    argv = opencode.start(Conversation("id", ["-m", "a b"], False, "/", {}), prompt)
    assert subprocess.check_output(argv, text=True) == f"run|-m|a b|{prompt}"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("opencode-ai@latest run serve", True),
        ("/x/node_modules/opencode-ai/bin/opencode.exe ../project", True),
        ("opencode serve", False),
        ("opencode run --help", False),
    ],
)
def test_only_a_session_is_recognised(command, expected):
    assert opencode.recognises(command.split()) == expected


@pytest.mark.parametrize(
    ("name", "activity", "box", "dialog"),
    [
        ("idle", "idle", "empty", ""),
        ("answered", "idle", "empty", ""),
        ("wide", "idle", "empty", ""),
        ("draft", "idle", "filled", ""),
        ("two lines", "idle", "filled", ""),
        ("shellmode", "idle", "filled", ""),
        ("working", "working", "empty", ""),
        ("retrying", "working", "empty", ""),
        ("permission", "blocked", "hidden", "$ sleep 3; touch a"),
        ("question", "blocked", "hidden", "Colour?"),
        ("menu", "blocked", "hidden", "Select model"),
        ("help", "blocked", "hidden", "Press ctrl+p"),
    ],
)
def test_screens(sandbox, name, activity, box, dialog):
    seen = opencode.observe(process(sandbox, "opencode"), SCREENS[name])
    assert (seen.activity, seen.box, seen.takes_prompt) == (activity, box, activity == "idle")
    assert dialog in (seen.dialog or "")


@pytest.mark.parametrize(
    ("text", "paste"),
    [("exit", "_exit"), ("/init x", "_/init x"), ("a.png", "_a.png"), ("see @a", "see @a ")],
)
def test_literal_text_names_no_command_or_file(text, paste):
    assert opencode.keystrokes(text, literal=True).paste == paste.replace("_", "\u2060")


def test_turns(sandbox):
    assert [turn[:2] for turn in opencode.turns(add_session(sandbox, "ses_a", MESSAGES), None)] == [
        ("Hello", "done"),
        ("steer me", "done"),
        ("run", "done"),
        ("deny", "interrupted"),
        ("ask", "interrupted"),
        ("Hello", "interrupted"),
        ("fail", "failed"),
        ("retry", "done"),
    ]


@pytest.mark.parametrize(
    ("messages", "verdict"),
    [
        ([], "restart"),
        (MESSAGES[:1], "continue"),
        (MESSAGES[:2], "finished"),
        (MESSAGES[:6], "continue"),
        ([*MESSAGES[:5], RUNNING], "park"),
        ([*MESSAGES[:5], RUNNING, MESSAGES[0]], "park"),
        (MESSAGES[:9], "park"),
        (MESSAGES[:13], "park"),
        (MESSAGES[:15], "continue"),
        ([*MESSAGES[:2], {"message": {"role": "new"}, "parts": []}], "park"),
        ([*MESSAGES[:2], {"message": 7, "parts": []}], "park"),
    ],
)
def test_the_last_messages_decide(sandbox, messages, verdict):
    assert opencode.judge(add_session(sandbox, "ses_a", messages), None).verdict == verdict


@pytest.mark.parametrize("content", [None, "", "no database" * 99])
def test_a_database_that_cannot_be_read_parks_and_is_left_alone(sandbox, content):
    if content is not None:
        sandbox.write("db", content)
    transcript = f"{sandbox.home}/db#ses_a"
    assert opencode.judge(transcript, None).verdict == "park"
    assert (opencode.mark(transcript), opencode.turns(transcript, None)) == (None, [])
    assert (sandbox.home / "db").exists() == (content is not None)


@on_linux
@pytest.mark.parametrize("logged", ["ses_own", "ses_child"])
def test_the_log_tells_whose_session_is_whose(sandbox, logged):
    own = add_session(sandbox, "ses_own", MESSAGES)
    add_session(sandbox, "ses_child", [], parent="ses_own")
    add_session(sandbox, "ses_other", MESSAGES)
    with having_logged(sandbox, logged):
        assert opencode.transcript(process(sandbox, "opencode")) == own


@on_linux
def test_it_is_working_as_soon_as_the_database_has_the_prompt(sandbox):
    add_session(sandbox, "ses_own", MESSAGES[:1])
    with having_logged(sandbox, "ses_own"):
        seen = opencode.observe(process(sandbox, "opencode"), SCREENS["answered"])
    assert (seen.activity, seen.takes_prompt) == ("working", False)


def test_without_the_log_the_screen_tells(sandbox):
    own = add_session(sandbox, "ses_own", MESSAGES[:4])
    add_session(sandbox, "ses_other", MESSAGES)
    assert opencode.transcript(process(sandbox, "opencode", screen=SCREENS["answered"])) == own
    assert opencode.transcript(process(sandbox, "opencode", screen=SCREENS["idle"])) is None


def test_a_lost_conversation_is_found_only_beyond_doubt(sandbox):
    conversation = Conversation("12345678-9", [], True, str(sandbox.home), dict(os.environ))
    first = add_session(sandbox, "ses_a", MESSAGES)
    assert opencode.find_transcript(conversation, "Hello", 0) == first
    assert opencode.find_transcript(conversation, "Other", 0) is None
    assert opencode.find_transcript(conversation, "Hello", time.time() + 9) is None
    add_session(sandbox, "ses_b", MESSAGES)
    assert opencode.find_transcript(conversation, "Hello", 0) is None
    titled = add_session(sandbox, "ses_c", MESSAGES, title="Hello (12345678)")
    assert opencode.find_transcript(conversation, "Hello", 0) == titled
