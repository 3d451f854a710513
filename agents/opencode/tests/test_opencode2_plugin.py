"""The plugin, on trimmed screens and messages of OpenCode 2.2.5."""

import contextlib
import dataclasses
import json
import os
import sqlite3
from pathlib import Path

import pytest
from muxcore_opencode.agent import OpenCode
from support import recordings, records
from support.recordings import process

from muxcore.agent_protocol import Conversation, ProgramStatus
from muxcore.errors import BadInput
from muxcore.testing.agent_suite import AgentSuite, Dialog

HERE = Path(__file__).parent
SCREENS = recordings.screens(HERE / "screens2.json")
MESSAGES = [json.loads(line) for line in (HERE / "messages2.jsonl").read_text().splitlines()]
TABLES = """
CREATE TABLE IF NOT EXISTS session_v2 (id, parent_id, directory, title, time_updated, time_created);
CREATE TABLE IF NOT EXISTS session_message
    (seq, id, session_id, type, time_created, time_updated, data);
"""
STAMPS = {1: "opencode/1.19.5", 2: "opencode/latest/2.2.5/cli"}
opencode = OpenCode()


def install(sandbox, version=2):
    """A stand-in that ends as the real program does, and fails if it is run."""
    sandbox.script("opencode", f"exit 1 # --user-agent={STAMPS[version]} --use-system-ca")


def add_session(sandbox, name, messages):
    """Only the columns that the plugin reads. It replaces a session of that name."""
    path = sandbox.home / ".local/share/opencode/opencode.db"
    path.parent.mkdir(exist_ok=True)
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.executescript(TABLES)
        database.execute("DELETE FROM session_v2 WHERE id = ?", [name])
        database.execute("DELETE FROM session_message WHERE session_id = ?", [name])
        row = (name, None, str(sandbox.home), "A title", 2**50, 0)
        database.execute("INSERT INTO session_v2 VALUES (?, ?, ?, ?, ?, ?)", row)
        for number, each in enumerate(messages, 1):
            row = (number, f"{name}{number}", name, each["type"], 1000, 1000, json.dumps(each))
            database.execute("INSERT INTO session_message VALUES (?, ?, ?, ?, ?, ?, ?)", row)
    return f"{path}#v2:{name}"


class TestOpenCode2(AgentSuite):
    parts = ("activity", "literal", "transcript", "commands", "permissions")

    @pytest.fixture(autouse=True)
    def installed(self, sandbox):
        install(sandbox)

    @pytest.fixture
    def agent_name(self):
        return "opencode"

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
        buttons = (["Allow once", "Always allow", "Reject"], "Allow once", "Reject")
        colours = ["Red", "Dark red", "Dark blue", "Type your own answer"]
        return [
            Dialog(SCREENS["permission"], "$ true", *buttons),
            Dialog(SCREENS["always"], "always allow", *buttons),
            Dialog(SCREENS["reject"], "Reject permission", ["Reject"], None, "Reject"),
            Dialog(SCREENS["question"], "Which?", colours),
            Dialog(SCREENS["typing"], "Which?", colours),
        ]

    @pytest.fixture
    def commands(self):
        return ["/models", "exit"]

    @pytest.fixture
    def turns(self):
        return [
            ("Hello", "done", "Echo: Hello"),
            ("slow", "interrupted", None),
            ("run", "done", "Finished"),
            ("run2", "interrupted", None),
            ("ask", "interrupted", None),
            ("fail", "failed", "The model is out of order"),
            ("cut", "done", "cut and whole"),
        ]

    @pytest.fixture
    def usage(self):
        spent = [each["tokens"] for each in MESSAGES if "tokens" in each]
        rows = [(t["input"], t["output"] + t["reasoning"], t["cache"]["read"], 0) for t in spent]
        return tuple(map(sum, zip(*rows, strict=True)))

    @pytest.fixture
    def recorded(self, sandbox):
        return lambda process: (process, add_session(sandbox, f"ses_{process.pid}", MESSAGES))

    @pytest.fixture
    def transcript(self, sandbox):
        return add_session(sandbox, "ses_a", MESSAGES)


@pytest.mark.parametrize("version", STAMPS)
def test_the_installed_version_decides_and_is_not_run(sandbox, version):
    install(sandbox, version)
    argv = opencode.start(Conversation("id", [], True, "/", dict(os.environ)), None)
    is_second = version == 2
    assert ("--standalone" in argv, opencode.warning(argv)) == (is_second, None)
    assert bool(opencode.warning(["opencode"])) == is_second
    assert opencode.recognises(["opencode", "api"]) != is_second
    assert opencode.recognises(["opencode", "web"]) == is_second


def test_a_conversation_that_is_gone_is_not_begun_anew(sandbox):
    install(sandbox)
    gone = add_session(sandbox, "ses_a", MESSAGES).replace("ses_a", "ses_b")
    assert opencode.transcript(process(sandbox, "opencode", "--session", "ses_b")) is None
    with pytest.raises(BadInput, match="ses_b"):
        opencode.resume(Conversation("id", [], False, "/", dict(os.environ), gone), "Go on")


def test_a_busy_tab_is_no_evidence_as_it_may_be_a_neighbours(sandbox):
    add_session(sandbox, "ses_a", [])
    busy = ProgramStatus("working", "ses_a", "opencode")
    agent = dataclasses.replace(process(sandbox, "opencode2", "--standalone"), statuses=[busy])
    assert opencode.transcript(agent) is None


def test_a_turn_that_was_ended_with_its_server_is_continued(sandbox):
    assert records.verdict(opencode, add_session(sandbox, "ses_a", MESSAGES[:5])) == "continue"
    assert records.verdict(opencode, add_session(sandbox, "ses_a", MESSAGES[:6])) == "park"


def test_an_answer_that_is_tried_again_in_place_gives_each_entry_once(sandbox):
    prompt, answer, idle = MESSAGES[:3]
    begun = {"type": "assistant", "time": {}, "content": []}
    retry = {"attempt": 2, "error": {"message": "Slow down", "retryAfterMs": 60_000}}
    kinds, mark = [], None
    for later in ([begun], [begun | {"retry": retry}], [answer], [answer], [answer, idle]):
        entries = list(opencode.read(add_session(sandbox, "ses_a", [prompt, *later]), mark))
        kinds += [type(entry).__name__ for entry in entries]
        mark = entries[-1].place
    assert " ".join(k for k in kinds if k != "Mark") == "Prompt Wake Limit Wake Text Spent End"
