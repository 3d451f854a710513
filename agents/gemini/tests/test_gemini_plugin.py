"""The plugin, on trimmed screens and a chat file of Gemini CLI 0.72.0."""

import dataclasses
import json
import os
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest
from muxcore_gemini.agent import Gemini
from support import recordings, records
from support.plans import git, repository
from support.recordings import process, saying, up_to

from muxcore import BadInput
from muxcore.agent_protocol import Conversation, Permissions, Turn
from muxcore.entries import WorkBegan
from muxcore.screen import Screen
from muxcore.testing.agent_suite import AgentSuite, Dialog

CHAT = Path(__file__).with_name("chat.jsonl")
ROUGH = CHAT.with_name("rough.jsonl")
SCREENS = recordings.screens(CHAT.with_name("screens.json"))
ID = json.loads(up_to(CHAT, "sessionId"))["sessionId"]
gemini = Gemini()


def add_chat(sandbox, text, name=ID[:8]):
    sandbox.write(".gemini/projects.json", json.dumps({"projects": {str(sandbox.home): "work"}}))
    return str(sandbox.write(f".gemini/tmp/work/chats/session-time-{name}.jsonl", text))


def lines(*objects):
    return "".join(json.dumps(each) + "\n" for each in objects)


def user(name, text, **more):
    return {"id": name, "type": "user", "content": [{"text": text}], **more}


def model(name, text, **more):
    return {"id": name, "type": "gemini", "content": text, **more}


def conversation(sandbox, *args, interactive=False, cwd=None):
    return Conversation(ID, args, interactive, str(cwd or sandbox.home), dict(os.environ))


class TestGemini(AgentSuite):
    parts = ("activity", "literal", "transcript", "commands", "permissions")

    @pytest.fixture
    def agent_name(self):
        return "gemini"

    @pytest.fixture
    def idle_screen(self, transcript):
        return SCREENS["idle"]

    @pytest.fixture
    def draft_screen(self, transcript):
        return SCREENS["draft"]

    @pytest.fixture
    def working_screen(self, transcript):
        return SCREENS["working"]

    @pytest.fixture
    def dialogs(self, transcript):
        return [
            Dialog(
                SCREENS["permission"],
                "touch a",
                ["Allow once", "Allow for this session", "No, suggest changes (esc)"],
                "Allow once",
                "No, suggest changes (esc)",
            ),
            Dialog(SCREENS["question"], "Colour?", ["Red", "Blue", "Enter a custom value"]),
        ]

    @pytest.fixture
    def commands(self):
        return ["/model"]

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
            ("/tmp is full", "done", "Echo: /tmp is full"),
        ]

    @pytest.fixture
    def usage(self):
        """Made-up figures, which were added to 7 responses of the record."""
        return 7 * 100, 7 * 30, 7 * 1000, None

    @pytest.fixture
    def recorded(self, sandbox):
        def write(process):
            name = f"{process.pid:08}"
            named = dataclasses.replace(process, argv=["gemini", "--session-id", name])
            return named, add_chat(sandbox, CHAT.read_text().replace(ID, name), name)

        return write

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
    add_chat(sandbox, lines({"sessionId": ID}))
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
    assert [turn[:2] for turn in records.turns(gemini, CHAT)] == [
        ("Hello", "done"),
        ("steer me", "done"),
        ("run", "done"),
        ("deny", "interrupted"),
        ("ask", "interrupted"),
        ("Hello", "interrupted"),
        ("fail", "failed"),
        ("/tmp is full", "done"),
    ]


def test_compressed_cut_and_limited_turns():
    *turns, limited, last = records.turns(gemini, ROUGH)
    assert turns == [
        ("Hello", "done", "Echo: Hello"),
        ("delegate", "done", "Final"),
        ("fill", "done", "After compaction"),
        ("fill", "done", "Second ⠙ x\n\n⠙ Working (esc to cancel, 3s)"),
        ("cut", "failed", "Response truncated due to token limits."),
        ("bg", "done", "Started"),
    ]
    assert (limited[:2], last) == (("limit", "failed"), ("again", "done", "Echo: again"))


def test_tokens_are_those_that_the_model_reported_with_a_subagents(sandbox):
    path = add_chat(sandbox, ROUGH.read_text())
    text = CHAT.with_name("subagent.jsonl").read_text()
    sandbox.write(f".gemini/tmp/work/chats/{gemini.conversation_id(path)}/helper.jsonl", text)
    assert dataclasses.astuple(records.usage(gemini, path))[:4] == (1804111, 66141, 4359, None)


def test_a_chat_that_lost_its_header_is_named_and_read_after_it_is_rewritten(sandbox):
    path = add_chat(sandbox, lines(user("a", "Go")))
    sandbox.write(".gemini/tmp/work/logs.json", json.dumps([{"sessionId": ID}]))
    assert gemini.conversation_id(path) == ID
    track = records.track(gemini, path)
    answer = model("b", [{"text": "Hm", "thought": True}, {"text": "Done"}], model="gemini")
    summary = user("c", "<scratchpad/><state_snapshot>So far</state_snapshot>")
    add_chat(sandbox, lines({"sessionId": ID}, user("a", "Go"), answer, summary, user("d", "Go")))
    assert [turn[:3] for turn in track.catch_up(gemini).fold.turns] == [("Go", "done", "Done")]


ASKED = {"displayContent": [{"text": "Go"}]}
COPIES = [user("c-1", "<session_context>"), user("d", "Go"), {"$patch": {"removeIds": ["a", "b"]}}]
HOOK = {"id": "w", "type": "warning", "content": "Agent execution blocked: Run the tests"}


@pytest.mark.parametrize(
    "between",
    [
        [HOOK, user("c", "Run the tests", **ASKED)],
        [user("c", "Please continue.", **ASKED)],
        [user("c", "System: Potential loop detected. Details: none", **ASKED)],
        [user("c", "[System: You successfully executed a tool]")],
        [user("c", "User steering update:\nIt has built")],
        [*COPIES, user("e", "[System: Go on]")],
    ],
    ids=["hook", "next speaker", "loop", "nudge", "background", "history rebuilt"],
)
def test_a_turn_that_goes_on_by_itself_has_the_last_answer(sandbox, between):
    path = add_chat(
        sandbox, lines(user("a", "Go"), model("b", "Half"), *between, model("z", "All"))
    )
    assert records.turns(gemini, path) == [("Go", "done", "All")]
    assert records.verdict(gemini, path) == "finished"


def test_a_one_shot_answer_at_the_limit_on_output_has_failed(sandbox):
    tokens = {"input": 9, "cached": 0, "output": 60_000, "thoughts": 5_535}
    path = add_chat(sandbox, lines(user("a", "Go"), model("b", "Half", tokens=tokens)))
    assert records.turns(gemini, path)[0][1] == "failed"


@pytest.mark.parametrize(("removed", "verdict"), [(["a", "b"], "restart"), (["a"], "finished")])
def test_a_prompt_is_forgotten_in_a_rollback_and_not_in_a_merge(sandbox, removed, verdict):
    patch = {"$patch": {"removeIds": removed}}
    path = add_chat(sandbox, lines(user("a", "Go"), model("b", "Done"), patch))
    assert records.verdict(gemini, path) == verdict


REPORT = "The code 429 is RESOURCE_EXHAUSTED\nError when talking to Gemini API "


@pytest.mark.parametrize(
    ("error", "state", "until"),
    [
        ("TerminalQuotaError: No more\nSuggested retry after 3600s.\n    at x", "limited", 3700),
        ("You have exhausted your capacity. Your quota will reset after 1h2m3s.", "limited", 3823),
        ("TerminalQuotaError: You have exhausted your daily quota on this model.", "limited", None),
        ('ApiError: {"error":{"code":503,"message":"Overloaded"}}', "limited", None),
        ("TerminalQuotaError: Your project has exceeded its spending cap.", "locked_out", None),
        ("RetryableQuotaError: Your prepayment credits are depleted.", "locked_out", None),
        ('ApiError: {"error":{"code":400,"message":"API key not valid."}}', "locked_out", None),
        ('ApiError: {"error":{"code":400,"message":"Bad request"}}', "failed", None),
    ],
)
def test_a_one_shots_error_is_read_from_its_output(error, state, until):
    [end] = gemini.last_words(REPORT + error, 1, 100)
    assert (end.state, end.until) == (state, until)
    assert not list(gemini.last_words(REPORT + error, 0, 100))


def test_a_reset_is_counted_from_the_error_and_not_from_a_slow_exit():
    report = "Full report available at: /tmp/gemini-client-error-x-1970-01-01T00-01-00-500Z.json"
    [end] = gemini.last_words(f"{REPORT}{report} QuotaError: Suggested retry after 40s.", 173, 90)
    assert end.until == 100.5


def above_box(row):
    rows = SCREENS["idle"].styled.split("\n")
    rows[14] = row
    return Screen("\n".join(rows), SCREENS["idle"].cursor)


@pytest.mark.parametrize(
    ("row", "activity", "is_limited"),
    [
        ("  ⠙ Working... (esc to cancel, 3s)", "idle", False),
        ("✦ It said (esc to cancel, 3s)", "idle", False),
        ("  Rate limit reached (esc to cancel, 3s)", "idle", False),
        (" ⠙ Thinking... (esc to cancel, 3s)", "working", False),
        (" ⠙ Rate limit reached. Cooling down... Retrying in 9s (Attempt 2/10)", "working", True),
    ],
)
def test_only_the_status_line_is_a_sign(sandbox, row, activity, is_limited):
    add_chat(sandbox, "")
    seen = gemini.observe(process(sandbox, "gemini"), above_box(row))
    assert (seen.activity, bool(seen.limit)) == (activity, is_limited)


@pytest.mark.parametrize(("clock", "day", "hour"), [("11:29 PM", 1, 23), ("12:29 AM", 2, 0)])
def test_the_dialog_at_a_limit_gives_the_reset_even_once_it_has_passed(sandbox, clock, day, hour):
    texts = [
        "Usage limit reached for all Pro models.",
        f"Access resets at {clock} UTC.",
        "● 1. Stop",
    ]
    path = add_chat(sandbox, "")
    os.utime(path, (0, datetime(2020, 1, 1, 22, tzinfo=UTC).timestamp()))
    agent = dataclasses.replace(process(sandbox, "gemini"), transcript=path, env={"TZ": "UTC"})
    limit = gemini.observe(agent, Screen("\n".join(f"│ {text} │" for text in texts), (3, 0))).limit
    reset = datetime(2020, 1, day, hour, 30, tzinfo=UTC).timestamp()
    assert (limit.until, limit.resumes) == (reset, False)


def test_a_background_command_has_ended_once_its_process_has(sandbox):
    add_chat(sandbox, "")
    with subprocess.Popen(["true"]) as gone:
        work = [WorkBegan(str(pid), "command") for pid in (gone.pid, os.getpid())]
    agent = dataclasses.replace(process(sandbox, "gemini"), work=work)
    assert gemini.observe(agent, SCREENS["idle"]).ended == [str(gone.pid)]
    leaving = dataclasses.replace(agent, argv=["gemini", "-p", "Go"], turn=Turn("Go", "done"))
    assert not gemini.observe(leaving, SCREENS["idle"]).ended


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
    mark = marked and str(len(up_to(CHAT, marked).encode()))  # as version 0.1 stored it
    assert records.verdict(gemini, add_chat(sandbox, up_to(CHAT, last)), mark) == verdict


def test_only_an_id_names_a_chat(sandbox):
    path = add_chat(sandbox, CHAT.read_text())
    shown = saying(SCREENS["idle"], "✦ Echo: /tmp is full")
    assert gemini.transcript(process(sandbox, "gemini", screen=shown)) is None
    assert gemini.transcript(process(sandbox, "gemini", "-r", ID)) == path
    assert list(gemini.candidates(process(sandbox, "gemini"), 0)) == [path]


def test_a_conversation_is_found_and_resumed_by_its_id(sandbox):
    path = add_chat(sandbox, CHAT.read_text())
    add_chat(sandbox, lines({"sessionId": ID, "startTime": "2099"}), f"1-{ID[:8]}")
    assert gemini.find_transcript(conversation(sandbox), "Hello", 0) == path
    later = conversation(sandbox, "--session-id", ID)._replace(id="new", transcript=path)
    assert gemini.find_transcript(later, "Hello", 0) == path
    assert gemini.resume(later, "-x") == ["gemini", "--resume", ID, "--prompt=-x"]
    assert gemini.resume(later._replace(interactive=True), "-x") == ["gemini", "--resume", ID]


def test_each_command_of_a_check_is_allowed(sandbox):
    permissions = Permissions("edit", ["make lint"], "cd app && pytest -k 'a; b'")
    assert gemini.grant(permissions, conversation(sandbox, interactive=True)).args == [
        "--approval-mode=auto_edit",
        "--allowed-tools=run_shell_command(make lint)",
        "--allowed-tools=run_shell_command(cd app)",
        "--allowed-tools=run_shell_command(pytest -k 'a; b')",
    ]


@pytest.mark.parametrize("command", ["echo a,write_file,b", "make > log", 'make "$(cat x)"'])
def test_a_command_that_its_flag_cannot_hold_is_refused(sandbox, command):
    with pytest.raises(BadInput, match="in a script"):
        gemini.grant(Permissions("read", [command]), conversation(sandbox))


def test_the_users_own_policies_stay_in_force(sandbox):
    def first_policy():
        return gemini.grant(Permissions("read"), conversation(sandbox)).args[1]

    assert first_policy() == f"--policy={sandbox.home}/.gemini/policies"
    sandbox.write(".gemini/settings.json", '\ufeff{ // mine\r\n"policyPaths": ["/a//b"]}')
    assert first_policy() == "--policy=/a//b"


@pytest.mark.parametrize(
    ("rules", "folder", "is_trusted"),
    [
        ({"repo": "TRUST_FOLDER"}, "tree", True),
        ({"other": "TRUST_FOLDER"}, "tree", False),
        ({"repo": "DO_NOT_TRUST"}, "tree", False),
        ({"repo": "TRUST_FOLDER", "tree": "DO_NOT_TRUST"}, "tree", False),
        ({"repo": "TRUST_FOLDER"}, "copy", False),
    ],
)
def test_a_worktree_has_the_trust_of_its_repository(sandbox, rules, folder, is_trusted):
    (repo := sandbox.home / "repo").mkdir()
    git(repository(repo), "worktree", "add", "../tree")
    sandbox.write("copy/.git", sandbox.read("tree/.git"))
    rules = {str(sandbox.home / name): rule for name, rule in rules.items()}
    sandbox.write(".gemini/trustedFolders.json", json.dumps(rules))
    argv = gemini.start(conversation(sandbox, cwd=sandbox.home / folder), "Go")
    assert ("--skip-trust" in argv) == is_trusted


def test_only_the_output_limits_of_answers_count(sandbox):
    def limited(limit, **match):
        config = {"generateContentConfig": {"maxOutputTokens": limit}}
        return {"match": match, "modelConfig": config}

    configs = {
        "customAliases": {"brief": limited(100), "summarizer-shell": limited(200)},
        "overrides": [limited(300, model="pro"), limited(400, overrideScope="a-subagent")],
    }
    sandbox.write(".gemini/settings.json", json.dumps({"modelConfigs": configs}))
    limits = {*gemini.output_limits(process(sandbox, "gemini"))}
    assert limits & {100, 200, 298, 400} == {100, 298}
