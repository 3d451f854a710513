"""The plugin, on trimmed screens and messages of OpenCode 1.19.5."""

import contextlib
import dataclasses
import json
import os
import re
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest
from muxcore_opencode.agent import OpenCode
from muxcore_opencode.database import query
from support import recordings, records
from support.recordings import process

from muxcore.agent_protocol import Conversation, Permissions, Turn
from muxcore.errors import BadInput
from muxcore.testing.agent_suite import AgentSuite, Dialog, sample

HERE = Path(__file__).parent
SCREENS = recordings.screens(HERE / "screens.json")
MESSAGES = [json.loads(line) for line in (HERE / "messages.jsonl").read_text().splitlines()]
TABLES = """
CREATE TABLE IF NOT EXISTS session (id, parent_id, directory, title, time_updated, time_created);
CREATE TABLE IF NOT EXISTS message (id, session_id, time_created, data);
CREATE TABLE IF NOT EXISTS part (id, message_id, session_id, data);
"""
BEGAN = int(time.time() * 1000)
TOKENS = {"input": 10, "output": 4, "reasoning": 1, "cache": {"read": 7, "write": 2}}
opencode = OpenCode()
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs the position of an open file")


def prompt(text, **part):
    return {"message": {"role": "user"}, "parts": [{"type": "text", "text": text, **part}]}


def answer(*parts, finish="stop", **fields):
    """With `finish=None` it is unfinished."""
    ending = {"finish": finish, "tokens": TOKENS, "time": {"completed": 1}} if finish else {}
    said = {"type": "text", "time": {"end": 1}}
    parts = [said | {"text": part} if isinstance(part, str) else part for part in parts]
    return {"message": {"role": "assistant", **ending, **fields}, "parts": parts}


def call(status, tool="bash", **state):
    state = {"status": status, "input": {"command": "make"}, "time": {"start": 1}, **state}
    return {"type": "tool", "tool": tool, "state": state}


def add_session(
    sandbox, name, messages, parent=None, title="A title", copied=0, file="opencode.db"
):
    """Only the columns that the plugin reads. It replaces a session of that name."""
    path, now = sandbox.home / ".local/share/opencode" / file, int(time.time() * 1000)
    path.parent.mkdir(exist_ok=True)
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.executescript(TABLES)
        for table, column in (("session", "id"), ("message", "session_id"), ("part", "session_id")):
            database.execute(f"DELETE FROM {table} WHERE {column} = ?", [name])
        row = (name, parent, str(sandbox.home), title, now, BEGAN + copied)
        database.execute("INSERT INTO session VALUES (?, ?, ?, ?, ?, ?)", row)
        for number, each in enumerate(messages):
            row = (f"{name}{number}", name, BEGAN + number, json.dumps(each["message"]))
            if "completed" in row[3]:
                row = (*row[:3], re.sub(r'(?<="completed": )\d+', str(row[2]), row[3]))
            database.execute("INSERT INTO message VALUES (?, ?, ?, ?)", row)
            for index, part in enumerate(each["parts"]):
                values = (f"{row[0]}p{index}", row[0], name, json.dumps(part))
                database.execute("INSERT INTO part VALUES (?, ?, ?, ?)", values)
    return f"{path}#{name}"


@contextlib.contextmanager
def having_logged(transcript, *messages):
    """This process has the database open, and wrote lines of the log between another's."""
    database, session = transcript.split("#")
    (path := Path(database).parent / "log/opencode.log").parent.mkdir(exist_ok=True)
    line = "timestamp=2026-01-01T00:00:00Z level=INFO run={} message={} session.id={} step=0\n"
    with open(database), open(path, "a") as own:
        for message in ("loop", *messages):
            print(line.format("a", message, session), end="", file=own, flush=True)
            with open(path, "a") as other:
                other.write(line.format("b", "loop", "ses_other"))
        yield


def at_work(sandbox, *argv, **facts):
    turn = Turn("Hello", "working", began=time.time())
    return dataclasses.replace(process(sandbox, "opencode", *argv), turn=turn, **facts)


class TestOpenCode(AgentSuite):
    parts = ("activity", "literal", "transcript", "commands", "permissions")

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
        return [
            Dialog(
                sample(HERE / "permission.json"),
                "touch approved",
                ["Allow once", "Allow always", "Reject"],
                "Allow once",
                "Reject",
            ),
            Dialog(
                sample(HERE / "question.json"),
                "Which one?",
                ["Red", "Blue", "Type your own answer"],
            ),
            Dialog(SCREENS["menu"], "Select model", []),
        ]

    @pytest.fixture
    def commands(self):
        return ["/models", "exit"]

    @pytest.fixture
    def turns(self):
        return [
            ("Hello", "done", "First half. Second half"),
            ("steer me", "done", "Echo: steer me"),
            ("run", "done", "Finished"),
            ("deny", "interrupted", None),
            ("ask", "interrupted", None),
            ("Hello", "interrupted", None),
            ("fail", "failed", "The model is out of order"),
            ("retry", "done", "Echo: retry"),
        ]

    @pytest.fixture
    def usage(self):
        """Made-up figures, which were added to 7 responses of the record."""
        return 7 * 100, 7 * 30, 7 * 1000, 7 * 7

    @pytest.fixture
    def recorded(self, sandbox):
        def write(process):
            return process, add_session(sandbox, f"ses_{process.pid}", MESSAGES)

        return write

    @pytest.fixture
    def transcript(self, sandbox):
        return add_session(sandbox, "ses_a", MESSAGES)


def test_a_one_shot_command_gives_its_prompt_on_standard_input(sandbox):
    sandbox.script("opencode", 'printf "%s|" "$1" "$2" "$3"; cat')  # a stand-in
    prompt = '-x "a" $(touch b) 100%s \\n\nc'
    argv = opencode.start(Conversation("id", ["-m", "a b"], False, "/", {}), prompt)
    assert subprocess.check_output(argv, text=True) == f"run|-m|a b|{prompt}"
    assert opencode.observe(process(sandbox, *argv), SCREENS["idle"]).activity == "working"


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
        ("transparent", "idle", "empty", ""),
        ("transparent wide", "idle", "empty", ""),
        ("transparent permission", "blocked", "hidden", "$ touch z"),
        ("limited", "working", "empty", ""),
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
    assert [
        turn[:2] for turn in records.turns(opencode, add_session(sandbox, "ses_a", MESSAGES))
    ] == [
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
        ([*MESSAGES[:5], answer(call("running"), finish=None)], "park"),
        ([*MESSAGES[:5], answer(call("running"), finish=None), MESSAGES[0]], "park"),
        (MESSAGES[:9], "park"),
        (MESSAGES[:13], "park"),
        (MESSAGES[:15], "continue"),
        ([*MESSAGES[:2], {"message": {"role": "new"}, "parts": []}], "park"),
        ([*MESSAGES[:2], {"message": 7, "parts": []}], "park"),
    ],
)
def test_the_last_messages_decide(sandbox, messages, verdict):
    assert records.verdict(opencode, add_session(sandbox, "ses_a", messages)) == verdict


@pytest.mark.parametrize("content", [None, "", "no database" * 99])
def test_a_database_that_cannot_be_read_parks_and_is_left_alone(sandbox, content):
    if content is not None:
        sandbox.write("db", content)
    transcript = f"{sandbox.home}/db#ses_a"
    assert records.verdict(opencode, transcript) == "park"
    assert records.turns(opencode, transcript) == []
    assert (sandbox.home / "db").exists() == (content is not None)


def test_a_mark_of_the_first_release_is_a_time(sandbox):
    transcript = add_session(sandbox, "ses_a", MESSAGES[:4])
    assert records.turns(opencode, transcript, str(BEGAN + 1)) == [
        ("steer me", "done", "Echo: steer me")
    ]


def test_a_message_that_changes_in_place_gives_each_entry_once(sandbox):
    done = answer("First", call("completed"), finish="tool-calls")
    stages = [
        [{"message": {"role": "user"}, "parts": []}],
        [prompt("Go"), answer("First", call("pending"), finish=None)],
        [prompt("Go"), answer("First", call("running"), finish=None), prompt("And more")],
        [prompt("Go"), answer("First", call("completed"), finish=None), prompt("And more")],
        [prompt("Go"), done, prompt("And more"), answer("Last")],
    ]
    kinds, mark = [], None
    for messages in [*stages, stages[-1]]:
        entries = list(opencode.read(add_session(sandbox, "ses_a", messages), mark))
        kinds += [type(entry).__name__ for entry in entries]
        mark = entries[-1].place
    assert " ".join(kind for kind in kinds if kind not in ("Mark", "Wake")) == (
        "Prompt Text ToolCall Prompt ToolResult Spent Prompt Text Spent End"
    )


COMPACTION = {"message": {"role": "user"}, "parts": [{"type": "compaction", "auto": True}]}
BY_HAND = {"message": {"role": "user"}, "parts": [{"type": "compaction", "auto": False}]}
SUMMARY = answer("A summary", summary=True)
OWN_COMMAND = prompt("The following tool was executed by the user", synthetic=True)
TASK = call("completed", "task", metadata={"sessionId": "ses_b", "background": True})
DELEGATED = [answer(TASK, finish="tool-calls"), answer("It has begun")]
NEWS = prompt('<task id="ses_b" state="completed">', synthetic=True)
REJECTED = call("error", error="The user rejected permission to use this specific tool call.")
ABORTED = answer(error={"name": "MessageAbortedError"})


@pytest.mark.parametrize(
    ("messages", "state", "said"),
    [
        ([answer("One"), COMPACTION, SUMMARY], "working", None),
        ([answer("One"), COMPACTION, SUMMARY, answer("Two")], "done", "Two"),
        ([answer("One"), BY_HAND, SUMMARY], "done", "One"),
        ([answer("One"), OWN_COMMAND, answer(call("running"), parentID="ses_a2")], "done", "One"),
        ([answer("Broken", {"type": "step-start"}, "Whole")], "done", "Whole"),
        ([answer("Half", finish="length")], "failed", "the answer was cut off (length)"),
        ([answer("First", call("completed"))], "working", None),
        ([answer(REJECTED, finish="tool-calls")], "interrupted", None),
        ([answer(REJECTED, finish="tool-calls"), answer("Another way")], "done", "Another way"),
        (DELEGATED, "working", None),
        ([*DELEGATED, NEWS, answer("Findings")], "done", "Findings"),
    ],
)
def test_how_a_turn_ends(sandbox, messages, state, said):
    transcript = add_session(sandbox, "ses_a", [prompt("Go"), *messages])
    assert records.turns(opencode, transcript) == [("Go", state, said)]


def test_a_subagent_that_was_stopped_is_not_waited_for(sandbox):
    add_session(sandbox, "ses_b", [prompt("Look"), ABORTED], parent="ses_a")
    transcript = add_session(sandbox, "ses_a", [prompt("Go"), *DELEGATED])
    assert not records.track(opencode, transcript).fold.work


def test_a_turn_that_was_killed_does_not_get_the_next_ones_answer(sandbox):
    messages = [prompt("Go"), answer(call("running"), finish=None), prompt("Again"), answer("Yes")]
    assert records.turns(opencode, add_session(sandbox, "ses_a", messages)) == [
        ("Go", "interrupted", None),
        ("Again", "done", "Yes"),
    ]


def test_tokens_include_reasoning_and_subagents_but_not_a_forks_copies(sandbox):
    add_session(sandbox, "ses_b", [prompt("Look"), answer("Seen", cost=0.5)], parent="ses_a")
    messages = [prompt("Old"), answer("Copied"), prompt("Go"), answer(TASK, cost=0.25)]
    usage = records.usage(opencode, add_session(sandbox, "ses_a", messages, copied=2))
    assert dataclasses.astuple(usage) == (20, 10, 14, 4, 0.75)


@pytest.mark.parametrize(
    ("data", "is_limit", "is_locked_out"),
    [
        ({"statusCode": 429, "responseHeaders": {"retry-after": "60"}}, True, False),
        ({"statusCode": 529}, True, False),
        ({"message": "Connection reset by server", "isRetryable": True}, True, False),
        ({"statusCode": 429, "responseBody": '{"code": "insufficient_quota"}'}, False, True),
        ({"statusCode": 400, "message": "Your credit balance is too low"}, False, True),
        ({"statusCode": 401}, False, True),
        ({"statusCode": 400, "message": "That tool is unavailable"}, False, False),
    ],
)
def test_kinds_of_error(sandbox, data, is_limit, is_locked_out):
    messages = [prompt("Go"), answer(error={"name": "APIError", "data": data})]
    fold = records.track(opencode, add_session(sandbox, "ses_a", messages)).fold
    assert (fold.last.state, bool(fold.limit)) == ("failed", is_limit)
    assert fold.is_locked_out == is_locked_out


@pytest.mark.parametrize("name", ["limited", "limited wide"])
def test_the_screen_tells_when_a_limit_resets(sandbox, name):
    limit = opencode.observe(at_work(sandbox), SCREENS[name]).limit
    assert limit.text.startswith("Rate limit reached")
    assert limit.until == pytest.approx(time.time() + 66 * 60, abs=30)


@pytest.mark.parametrize("family", [[os.getpid()], []], ids=["position", "no position"])
@pytest.mark.parametrize(("later", "text"), [("cleanup", "Slow down"), ("stream", None)])
def test_only_the_log_tells_of_a_one_shots_limit(sandbox, family, later, text):
    own = add_session(sandbox, "ses_own", MESSAGES[:1])
    with having_logged(own, '"stream error" error.error="AI_APICallError: Slow down"', later):
        agent = at_work(sandbox, "run", transcript=own, family=family)
        limit = opencode.observe(agent, SCREENS["idle"]).limit
    assert (limit and limit.text) == text


@on_linux
@pytest.mark.parametrize("logged", ["ses_own", "ses_child"])
def test_the_log_tells_whose_session_is_whose_in_the_database_that_is_open(sandbox, logged):
    add_session(sandbox, "ses_own", MESSAGES)
    own = add_session(sandbox, "ses_own", MESSAGES, file="opencode-dev.db")
    add_session(sandbox, "ses_child", [], parent="ses_own", file="opencode-dev.db")
    with having_logged(own.replace("ses_own", logged)):
        assert opencode.transcript(process(sandbox, "opencode")) == own


def test_without_the_log_only_a_title_is_evidence(sandbox):
    own = add_session(sandbox, "ses_own", MESSAGES, title="Hello (12345678)")
    other = add_session(sandbox, "ses_other", MESSAGES)
    add_session(sandbox, "ses_child", [], parent="ses_own")
    agent = process(sandbox, "opencode", screen=SCREENS["answered"])
    assert (opencode.transcript(agent), {*opencode.candidates(agent, 0)}) == (None, {own, other})
    assert (
        opencode.transcript(process(sandbox, "opencode", "run", "--title=Hello (12345678)")) == own
    )


def test_it_is_working_as_soon_as_the_database_has_the_prompt(sandbox):
    seen = opencode.observe(at_work(sandbox), SCREENS["answered"])
    assert (seen.activity, seen.takes_prompt) == ("working", False)


def test_a_resume_drops_the_users_own_choice_of_session():
    args = ["-c", "project", "--fork", "-s", "ses_old", "-m", "a/b"]
    argv = opencode.resume(Conversation("id", args, True, "/", {}, "db#ses_a"), "Go on")
    assert argv == ["opencode", "project", "-m", "a/b", "--session", "ses_a"]


def settings(permissions, own=""):
    conversation = Conversation("id", [], False, "/", {"OPENCODE_CONFIG_CONTENT": own})
    return json.loads(opencode.grant(permissions, conversation).env["OPENCODE_CONFIG_CONTENT"])


@pytest.mark.parametrize(
    ("script", "commands"),
    [
        ("make lint && make test | tail", ["make lint", "make test", "tail"]),
        ("echo 'a; $(b)' >&2", ["echo 'a; $(b)' >&2"]),
        ("test -e a || { make -j$(nproc); }", ["test -e a", "make -j$(nproc)", "nproc"]),
        ("pytest *.py {env:KEY}", ["pytest ?.py ?env:KEY}"]),
    ],
)
def test_each_command_of_a_script_is_allowed_and_none_is_a_pattern(script, commands):
    rules = settings(Permissions(None, [script]))["permission"]["bash*"]
    assert list(rules)[::2] == commands


def test_permissions_keep_the_users_own_settings_and_replace_inherited_rules():
    outer = settings(Permissions("read", ["make"]), '{"model": "a/b"}')
    inner = settings(Permissions("read"), json.dumps(outer))
    assert (inner["model"], inner["agent"]["build"]["permission"]["bash*"]) == (
        "a/b",
        {"*": "deny"},
    )
    with pytest.raises(BadInput, match="OPENCODE_CONFIG_CONTENT"):
        settings(Permissions("read"), "{} // mine")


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


def test_a_reader_leaves_the_index_of_a_killed_opencode_alone(tmp_path):
    """Indexing the log takes a lock, on which an OpenCode that is starting would exit."""
    path, index = tmp_path / "opencode.db", tmp_path / "opencode.db-shm"
    script = "PRAGMA journal_mode = WAL; CREATE TABLE t (a); INSERT INTO t VALUES (7)"
    killed = f"import os, sqlite3; (c := sqlite3.connect({str(path)!r})).executescript({script!r})"
    subprocess.run([sys.executable, "-c", f"{killed}; os._exit(0)"], check=True)
    os.utime(index, (0, 0))
    assert query(str(path), "SELECT a FROM t") == [(7,)]
    assert index.stat().st_mtime == 0
