"""The plugin, on trimmed screens and a chat file of Gemini CLI 0.72.0."""

import json
import os
from datetime import UTC, datetime
from pathlib import Path

import pytest
from muxcore_gemini.agent import Gemini
from support import recordings
from support.recordings import process, saying, up_to

from muxcore.agent_protocol import Conversation
from muxcore.screen import Screen
from muxcore.testing.agent_suite import AgentSuite

CHAT = Path(__file__).with_name("chat.jsonl")
SCREENS = recordings.screens(CHAT.with_name("screens.json"))
ID = json.loads(up_to(CHAT, "sessionId"))["sessionId"]
gemini = Gemini()


def add_chat(sandbox, text, name=ID[:8]):
    sandbox.write(".gemini/projects.json", json.dumps({"projects": {str(sandbox.home): "work"}}))
    return str(sandbox.write(f".gemini/tmp/work/chats/session-time-{name}.jsonl", text))


class TestGemini(AgentSuite):
    @pytest.fixture
    def agent_name(self):
        return "gemini"

    @pytest.fixture
    def idle_screen(self, transcript):
        return SCREENS["idle"]

    @pytest.fixture
    def dialog_screen(self):
        return SCREENS["permission"]

    @pytest.fixture
    def transcript(self, sandbox):
        return add_chat(sandbox, CHAT.read_text())


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("@google/gemini-cli@latest -p mcp", True),
        ("/x/node_modules/@google/gemini-cli/bundle/gemini.js", True),
        ("gemini mcp list", False),
        ("gemini --acp", False),
        ("gemini --delete-session=1", False),
    ],
)
def test_only_a_session_is_recognised(command, expected):
    assert gemini.recognises(command.split()) == expected


@pytest.mark.parametrize("has_title", [True, False])
@pytest.mark.parametrize(
    ("name", "activity", "box", "dialog"),
    [
        ("idle", "idle", "empty", ""),
        ("denied", "idle", "empty", ""),
        ("yolo", "idle", "empty", ""),
        ("no colour", "idle", "empty", ""),
        ("few colours", "idle", "empty", ""),
        ("few colours, draft", "idle", "filled", ""),
        ("draft", "idle", "filled", ""),
        ("shellmode", "idle", "filled", ""),
        ("working", "working", "empty", ""),
        ("trust", "blocked", "hidden", "Do you trust the files"),
        ("permission", "blocked", "hidden", "sleep 3; touch a"),
        ("question", "blocked", "hidden", "Colour?"),
        ("menu", "blocked", "hidden", "Select Model"),
        ("settings", "blocked", "hidden", "Vim Mode"),
        ("sessions", "blocked", "hidden", "Chat Sessions"),
        ("restarting", "starting", "hidden", ""),
        ("screen reader", "unknown", "hidden", ""),
    ],
)
def test_screens(sandbox, name, activity, box, dialog, has_title):
    add_chat(sandbox, "")
    screen = SCREENS[name] if has_title else Screen(SCREENS[name].styled, SCREENS[name].cursor)
    seen = gemini.observe(process(sandbox, "gemini"), screen)
    assert (seen.activity, seen.box, seen.takes_prompt) == (activity, box, activity == "idle")
    assert dialog in (seen.dialog or "")


def test_its_box_counts_only_once_it_has_made_its_chat_file(sandbox):
    young = process(sandbox, "gemini", age=5)
    assert gemini.observe(young, SCREENS["idle"]).activity == "starting"
    add_chat(sandbox, up_to(CHAT, "sessionId"))
    assert gemini.observe(young, SCREENS["idle"]).activity == "idle"


def test_it_is_starting_until_it_has_loaded_the_conversation_to_resume(sandbox):
    path = add_chat(sandbox, CHAT.read_text())
    resuming = process(sandbox, "gemini", "--resume", ID, age=5)
    os.utime(path, (0, 0))
    assert gemini.observe(resuming, SCREENS["idle"]).activity == "starting"
    os.utime(path)
    assert gemini.observe(resuming, SCREENS["idle"]).activity == "idle"


@pytest.mark.parametrize(
    ("text", "paste"),
    [
        ("/quit", "_/quit"),
        ("/tmp is full", "/tmp is full"),
        ("see @a.py, then @b.", "see @a.py_, then @b_. "),
        ("/etc/hosts ./notes", "_/etc/hosts ./notes"),
        ("ends in \\", "ends in \\ "),
    ],
)
def test_literal_text_names_no_command_or_file(text, paste):
    assert gemini.keystrokes(text, literal=True).paste == paste.replace("_", "\u2060")


def test_a_command_is_typed_with_its_list_of_completions_closed():
    keys = gemini.keystrokes("/model", literal=False)
    assert (keys.paste, keys.is_command) == ("/model\n", True)


def test_turns():
    assert [turn[:2] for turn in gemini.turns(str(CHAT), None)] == [
        ("Hello", "done"),
        ("steer me", "done"),
        ("run", "done"),
        ("deny", "interrupted"),
        ("ask", "interrupted"),
        ("Hello", "interrupted"),
        ("fail", "failed"),
        ("/tmp is full", "done"),
    ]


def test_an_answer_is_not_final_while_tool_calls_may_yet_be_added_to_it(sandbox, monkeypatch):
    now = datetime.now(UTC)
    answer = {"type": "gemini", "content": "Let me look", "timestamp": now.isoformat()}
    path = add_chat(sandbox, up_to(CHAT, "Hello") + json.dumps(answer) + "\n")
    for age, state in ((0.01, "working"), (1, "done")):
        with monkeypatch.context() as clock:
            clock.setattr("time.time", lambda age=age: now.timestamp() + age)
            assert gemini.turns(path, None)[-1].state == state


@pytest.mark.parametrize(
    ("marked", "last", "verdict"),
    [
        (None, "session_context", "restart"),
        (None, "Hello", "continue"),
        (None, "Second half", "finished"),
        (None, '"scheduled"', "park"),
        (None, '"success"', "continue"),
        (None, "functionResponse", "continue"),
        (None, "Request cancelled", "park"),
        (None, "API Error", "continue"),
        ('"$rewindTo":"a0e3', "API Error", "restart"),
    ],
)
def test_the_end_of_a_chat_decides(sandbox, marked, last, verdict):
    mark = marked and gemini.mark(add_chat(sandbox, up_to(CHAT, marked)))
    assert gemini.judge(add_chat(sandbox, up_to(CHAT, last)), mark).verdict == verdict


def test_two_in_one_directory_are_told_apart_by_their_screens(sandbox):
    chats = {
        "✦ Finished": add_chat(sandbox, up_to(CHAT, '"Finished"'), "one"),
        "✦ Echo: steer me": add_chat(sandbox, up_to(CHAT, "Echo: steer me"), "two"),
        "": None,
    }
    for row, path in chats.items():
        screen = saying(SCREENS["idle"], row)
        assert gemini.transcript(process(sandbox, "gemini", screen=screen)) == path


def test_a_conversation_is_found_and_resumed_by_its_id(sandbox):
    conversation = Conversation(ID, [], False, str(sandbox.home), dict(os.environ))
    path = add_chat(sandbox, CHAT.read_text())
    add_chat(sandbox, up_to(CHAT, "sessionId"), f"1-{ID[:8]}")
    assert gemini.find_transcript(conversation, "Hello", 0) == path
    later = conversation._replace(id="new", transcript=path)
    assert gemini.resume(later, "-x") == ["gemini", "--resume", ID, "--prompt=-x"]
    assert gemini.resume(later._replace(interactive=True), "-x") == ["gemini", "--resume", ID]


def test_an_interactive_conversation_has_no_id_and_is_found_by_its_first_prompt(sandbox):
    conversation = Conversation("id", [], True, str(sandbox.home), dict(os.environ))
    assert gemini.start(conversation, "Hello") == ["gemini", "--prompt-interactive=Hello"]
    path = add_chat(sandbox, CHAT.read_text())
    assert gemini.find_transcript(conversation, "Hello", 0) == path
    assert gemini.find_transcript(conversation, "steer me", 0) is None
    add_chat(sandbox, CHAT.read_text(), "another")
    assert gemini.find_transcript(conversation, "Hello", 0) is None
