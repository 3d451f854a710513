"""The plugin, on screens and transcripts of Claude Code 2.1.358. The transcripts are trimmed."""

import dataclasses
import functools
import json
import os
from pathlib import Path

import pytest
from muxcore_claude.agent import Claude
from support import recordings, records

from muxcore.agent_protocol import Conversation, Observation
from muxcore.screen import Screen
from muxcore.testing.agent_suite import AgentSuite

HERE = Path(__file__).parent
SCREENS = recordings.screens(HERE / "screens.json")
up_to = functools.partial(recordings.up_to, HERE / "dialogs.jsonl")


def reply(text, reason="end_turn", **more):
    message = {"id": "m", "content": [{"type": "text", "text": text}], "stop_reason": reason}
    return json.dumps({"type": "assistant", "message": message | more}) + "\n"


class TestClaude(AgentSuite):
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
    def dialog_screen(self, record):
        record("waiting")
        return SCREENS["permission"]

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

    def test_a_dialog_is_given_without_the_conversation(self, agent, process, dialog_screen):
        text = agent.observe(process, dialog_screen).dialog
        assert text.startswith("Bash command")
        assert "touch x" in text

    @pytest.mark.parametrize("more", [{"startedAt": 5}, {"startedAt": None}, {"parkedJobId": "1"}])
    def test_a_record_of_another_session_is_no_evidence(self, agent, process, record, more):
        record("idle", **more)
        assert agent.observe(process, SCREENS["idle"]).activity == "unknown"

    def test_print_mode_works_until_it_exits(self, agent, process):
        process = dataclasses.replace(process, argv=["claude", "-p", "hello"])
        assert agent.observe(process, Screen("", (0, 0))) == Observation("working")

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
