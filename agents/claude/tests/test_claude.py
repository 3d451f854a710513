"""The plugin, on screens and transcripts of Claude Code 2.1.358. The transcripts are trimmed."""

import dataclasses
import functools
import json
import os
import time
from datetime import datetime
from pathlib import Path

import pytest
from muxcore_claude import screens
from muxcore_claude.agent import Claude
from support import recordings, records

from muxcore.agent_protocol import Conversation, Observation, Permissions, Turn
from muxcore.entries import WorkBegan
from muxcore.errors import BadInput
from muxcore.model.usage import Usage
from muxcore.screen import Screen
from muxcore.testing.agent_suite import AgentSuite, Dialog

HERE = Path(__file__).parent
SCREENS = recordings.screens(HERE / "screens.json")
up_to = functools.partial(recordings.up_to, HERE / "dialogs.jsonl")


def reply(text, reason="end_turn", **more):
    message = {"id": "m", "content": [{"type": "text", "text": text}], "stop_reason": reason}
    return json.dumps({"type": "assistant", "message": message | more}) + "\n"


class TestClaude(AgentSuite):
    parts = ("activity", "literal", "transcript", "commands", "permissions")
    trims_text = False

    @pytest.fixture
    def agent_name(self):
        return "claude"

    @pytest.fixture
    def record(self, sandbox, process):
        def write(status, **more):
            session = {"status": status, "startedAt": process.started_at * 1000, **more}
            return sandbox.write(f".claude/sessions/{process.pid}.json", json.dumps(session))

        return write

    @pytest.fixture
    def idle_screen(self, record):
        record("idle")
        return SCREENS["idle"]

    @pytest.fixture
    def draft_screen(self, record):
        record("idle")
        return SCREENS["draft"]

    @pytest.fixture
    def working_screen(self, record):
        record("busy")
        return SCREENS["working"]

    @pytest.fixture
    def dialogs(self, record):
        record("waiting")
        return [
            Dialog(
                SCREENS["permission"],
                "touch x",
                [
                    "Yes",
                    "Yes, and always allow access to /home/me/work from this project",
                    "Yes, and switch to auto mode · auto mode handles these prompts for you",
                    "No",
                ],
                "Yes",
                "No",
            ),
            Dialog(SCREENS["question"], "Which colour?", ["Red", "Blue", "Type something else"]),
        ]

    @pytest.fixture
    def commands(self):
        return ["/model", "!ls"]

    @pytest.fixture
    def turns(self):
        return [
            ("half a", "done", "Echo: half a"),
            ("slow", "done", "one\ntwo\nthree four"),
            ("steer", "done", "Echo: steer"),
            ("run", "interrupted", None),
            ("q", "interrupted", None),
            ("fail", "done", "Echo: fail"),
        ]

    @pytest.fixture
    def usage(self):
        """Made-up figures, which were added to 6 responses of the record."""
        return 6 * 100, 6 * 30, 6 * 1000, 6 * 7

    @pytest.fixture
    def recorded(self, sandbox):
        def write(process):
            name = f"id-{process.pid}"
            session = {"startedAt": process.started_at * 1000, "sessionId": name, "cwd": "/w"}
            sandbox.write(f".claude/sessions/{process.pid}.json", json.dumps(session))
            return process, str(sandbox.write(f".claude/projects/-w/{name}.jsonl", up_to("slow")))

        return write

    @pytest.fixture
    def transcript(self, sandbox):
        return str(sandbox.write("t.jsonl", up_to("Echo: fail")))

    @pytest.mark.parametrize(
        ("screen", "status", "expected"),
        [
            ("trust", None, ("blocked", "hidden", False)),
            ("draft", "idle", ("idle", "filled", True)),
            ("drafthome", "idle", ("idle", "filled", True)),
            ("escapedearly", "idle", ("idle", "filled", True)),
            ("suggestion", "idle", ("idle", "empty", True)),
            ("plaindraft", "idle", ("idle", "filled", True)),
            ("bangmode", "idle", ("idle", "filled", True)),
            ("space", "busy", ("working", "filled", True)),
            ("working", "busy", ("working", "empty", True)),
            ("queued", "busy", ("working", "empty", True)),
            ("deferred", "waiting", ("blocked", "filled", True)),
            ("question", "waiting", ("blocked", "hidden", False)),
            ("menu", "waiting", ("blocked", "hidden", False)),
            ("search", "idle", ("blocked", "hidden", False)),
            ("agents", "idle", ("blocked", "hidden", False)),
            # The record and the screen do not change at the same moment.
            ("permission", "busy", ("blocked", "hidden", False)),
            ("working", "waiting", ("working", "empty", False)),
            ("idle", "pondering", ("unknown", "hidden", False)),
            ("idle", None, ("unknown", "hidden", False)),
        ],
    )
    def test_what_it_sees(self, agent, process, record, screen, status, expected):
        if status:
            record(status)
        seen = agent.observe(process, SCREENS[screen])
        assert (seen.activity, seen.box, seen.takes_prompt) == expected

    def test_a_record_that_goes_on_waiting_is_believed(self, agent, process, record):
        os.utime(record("waiting"), (0, process.started_at))
        assert agent.observe(process, SCREENS["working"]).activity == "blocked"

    def test_a_half_drawn_box_is_not_taken_for_the_dialog(self, agent, process, record):
        record("waiting")
        half_drawn = Screen("\n".join(SCREENS["working"].rows), cursor=(0, 0))
        assert agent.observe(process, half_drawn).activity == "working"

    def test_a_dialog_is_given_without_the_conversation(self, agent, process, dialogs):
        text = agent.observe(process, dialogs[0].screen).dialog
        assert text.startswith("Bash command")
        assert "touch x" in text

    @pytest.mark.parametrize("more", [{"startedAt": 5}, {"startedAt": None}, {"parkedJobId": "1"}])
    def test_a_record_of_another_session_is_no_evidence(self, agent, process, record, more):
        record("idle", **more)
        assert agent.observe(process, SCREENS["idle"]).activity == "unknown"

    def test_print_mode_works_until_it_exits(self, agent, process):
        process = dataclasses.replace(process, argv=["claude", "-p", "hello"])
        assert agent.observe(process, Screen("", (0, 0))) == Observation("working")

    @pytest.mark.parametrize(
        ("status", "age", "ended"),
        [("idle", 9, ["a", "c"]), ("shell", 9, ["a"]), ("idle", 0, []), ("busy", 9, [])],
    )
    def test_work_that_ends_with_no_news_is_over(self, agent, process, record, status, age, ended):
        os.utime(record(status), (0, time.time() - age))
        work = [
            WorkBegan("a", "subagent"),
            WorkBegan("c", "command"),
            WorkBegan("wake-up", "command"),
        ]
        seen = agent.observe(dataclasses.replace(process, work=work), SCREENS["idle"])
        assert list(seen.ended) == ended

    def test_the_screens_limit_gives_way_to_the_records(self, agent, process, record):
        record("busy")
        assert agent.observe(process, SCREENS["outage"]).limit.text == "529 Overloaded"
        failed = dataclasses.replace(process, turn=Turn("p", "failed"))
        assert agent.observe(failed, SCREENS["outage"]).limit is None

    def test_the_record_names_the_transcript(self, agent, process, record, sandbox):
        record("idle", sessionId="mine", cwd="/a/b")
        sandbox.write(".claude/projects/-a-b/other.jsonl", "")
        assert agent.transcript(process) is None
        mine = sandbox.write(".claude/projects/-moved/mine.jsonl", "")
        assert agent.transcript(process) == str(mine)


def test_how_each_turn_ended():
    turns = records.turns(Claude(), HERE / "dialogs.jsonl")
    assert turns == [
        ("half a", "done", "Echo: half a"),
        ("slow", "done", "one\ntwo\nthree four"),
        ("steer", "done", "Echo: steer"),
        ("run", "interrupted", None),
        ("q", "interrupted", None),
        ("fail", "done", "Echo: fail"),  # Claude Code tried again, with success
        ("slow2", "interrupted", None),
        ("slow3", "working", None),
    ]


def test_queued_prompts_share_the_answer_of_the_turn_that_takes_them():
    fold = records.track(Claude(), HERE / "steering.jsonl").fold
    turns = {turn.prompt: turn for turn in fold.turns}
    assert turns["tool"].answer == turns["mid one"].answer == turns["mid two"].answer is not None
    assert turns["again"].answer == "ab"
    assert turns["q one"].answer == turns["q two"].answer == "Echo: q two"


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        (up_to("{"), "restart"),
        (up_to('"slow"'), "continue"),
        (up_to('"tool_use"'), "continue"),
        (up_to("Request interrupted"), "park"),
        (up_to("Echo: steer") + '{"type": "brand-new"}\n', "finished"),
        (up_to("Echo: steer") + '{"type": "us', "park"),
        (up_to('"slow"') + reply("x", "brand-new"), "park"),
        (up_to('"slow"') + reply("No response requested.", model="<synthetic>"), "continue"),
    ],
    ids=range(8),
)
def test_verdicts(tmp_path, text, verdict):
    (tmp_path / "t").write_text(text)
    assert records.verdict(Claude(), tmp_path / "t") == verdict


def test_an_answer_in_several_parts_is_joined(tmp_path):
    parts = reply("a", "max_tokens", id="first") + reply("b", None) + reply("c")
    (tmp_path / "t").write_text(up_to('"slow"') + parts)
    assert records.turns(Claude(), tmp_path / "t")[-1][2] == "abc"


@pytest.mark.parametrize("rest", ["mcp list", "--version", "doctor", "--bg hello"])
def test_what_is_no_session_is_not_recognised(rest):
    assert not Claude().recognises(["claude", *rest.split()])


@pytest.mark.parametrize(
    ("prompt", "argument"), [("/model", "> /model"), ("exit", "> exit"), ("update", " update")]
)
def test_a_first_prompt_is_never_a_command(prompt, argument):
    argv = Claude().start(Conversation("id", [], True, "/", {}), prompt)
    assert argv == ["claude", "--session-id", "id", "--", argument]


@pytest.fixture
def fold_at(tmp_path):
    def fold(name, text, *more):
        (tmp_path / "t").write_text(recordings.up_to(HERE / f"{name}.jsonl", text) + "".join(more))
        return records.track(Claude(), tmp_path / "t").fold

    return fold


def test_streams_that_end_late_give_whole_last_answers_and_no_other_turns():
    assert records.turns(Claude(), HERE / "rough.jsonl") == [
        ("p1", "done", "late one"),
        ("p2", "done", "ran"),
        ("p3", "done", "final"),  # after a subagent
        ("p4", "done", "bg final"),  # after a background command
        ("p5", "done", "half rest"),  # cut by the limit on tokens
        ("p6", "done", "compacted"),
        ("p7", "done", "held text"),  # meanwhile a message was taken back, and /compact was sent
        ("p8", "done", "f2"),  # one-shot
    ]


def test_a_turn_is_not_over_while_its_subagent_works(fold_at):
    assert fold_at("rough", '"interim"').last.state == "working"


def test_what_it_said_before_a_hook_sent_it_back_is_not_its_answer(fold_at):
    hook = {"type": "user", "isMeta": True, "message": {"content": "Stop hook feedback: more"}}
    assert fold_at("rough", "late one", json.dumps(hook) + "\n", reply("b")).last.answer == "b"


def test_each_way_in_which_it_goes_on_by_itself(fold_at):
    def work_at(text):
        return [work.summary[:9] for work in fold_at("background", text).work]

    assert (work_at('"mid"'), work_at('"x"'), work_at('"stopped"')) == ([], ["sleep 100"], [])
    assert (work_at("<event>two"), work_at('"p7"')) == (["echo one;"], [])
    assert (work_at('"sleeping"'), work_at("Echo: tick")) == (["a wake-up"], [])
    prompts = [prompt for prompt, *_ in records.turns(Claude(), HERE / "background.jsonl")]
    assert [*filter(None, prompts)] == [
        *("p2", "!echo hi", "p3", "p4", "p5", "p6", "p7", "p8", "p9"),
        "/goal finish it",
    ]


def test_denials_are_named(fold_at):
    assert fold_at("rough", '"f2"').denials == ["Write ...", "Bash touch y"]


def test_its_bills_have_all_tokens_once_through_a_resume():
    billed = records.usage(Claude(), HERE / "rough.jsonl")
    assert billed == Usage(10643, 1271, 985532, 1028, 0.2702384)  # as the mock reported


def test_each_response_counts_once_with_subagents_and_without_a_branchs_copies(tmp_path):
    def spent(name, **more):
        line = json.loads(reply("x", id=name, usage={"input_tokens": 10, "output_tokens": 1}))
        return json.dumps(line | more) + "\n"

    (tmp_path / "own.jsonl").write_text(spent("a") * 2 + spent("b", forkedFrom={}))
    (folder := tmp_path / "own/subagents/workflows").mkdir(parents=True)
    for name, session in (("c", "own"), ("d", "the-original")):
        (folder / f"{name}.jsonl").write_text(spent(name, isSidechain=True, sessionId=session))
    assert records.usage(Claude(), tmp_path / "own.jsonl") == Usage(20, 2)


@pytest.mark.parametrize(
    ("name", "text", "limit"),
    [
        ("errors", "Failed to authenticate", None),
        ("errors", "Credit balance", None),
        ("errors", '"api_error"', (None, True)),
        ("errors", "API Error: 529", (None, False)),
        ("errors", "resetsAt", (1798784543, False)),
        ("subscription", "hit your limit", (1798780960, False)),
        ("subscription", "set to continue", (1798780960, True)),
    ],
)
def test_limits_and_lock_outs(fold_at, name, text, limit):
    fold = fold_at(name, text)
    assert (fold.limit and fold.limit[2:], fold.is_locked_out) == (limit, not limit)


def test_after_a_limit_it_answers_the_same_prompt(fold_at):
    fold = fold_at("subscription", "turn_duration")
    assert ([turn[:2] for turn in fold.turns], fold.limit) == ([("oauthlimit", "done")], None)


@pytest.mark.parametrize(
    ("screen", "hour", "day_and_time"),
    [("limit", 5, (1, 6, 27)), ("limit", 23, (2, 6, 27)), ("farlimit", 5, (3, 7, 27))],
)
def test_the_reset_on_its_screen(screen, hour, day_and_time):
    limit = screens.limit(SCREENS[screen], datetime(2027, 1, 1, hour))
    assert (limit.until, limit.resumes) == (datetime(2027, 1, *day_and_time).timestamp(), False)


@pytest.mark.parametrize(
    "row", ["  ✻ 529 Overloaded · retrying in 5s", "✻ 401 Bad key · retrying in 5s", ""]
)
def test_a_quotation_or_another_error_is_no_limit(row):
    assert screens.limit(recordings.saying(SCREENS["working"], row), datetime.now()) is None
    assert screens.limit(SCREENS["firsterror"], datetime.now()) is None


@pytest.mark.parametrize("own", ["--session-id x", "--resume=x --fork-session", "-c"])
def test_a_resume_drops_the_users_own_session_flags(own):
    conversation = Conversation("id", [*own.split(), "--verbose"], False, "/", {}, "/a/y.jsonl")
    argv = Claude().resume(conversation, "go")
    assert argv == ["claude", "--verbose", "--resume", "y", "-p", "--", "go"]


def test_an_allowed_command_is_no_pattern_and_is_never_dropped():
    conversation = Conversation("id", ["--settings", "own.json"], False, "/", {})
    args = Claude().grant(Permissions(None, ["ls *"]), conversation).args
    assert args == [r"--allowedTools=Bash(ls \*)", r"--allowedTools=Bash(ls \* *)"]
    with pytest.raises(BadInput, match="--settings"):
        Claude().grant(Permissions("edit", verify="(cd a && make)"), conversation)
