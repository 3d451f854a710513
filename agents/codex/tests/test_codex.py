"""The plugin, on screens and transcripts of Codex 0.177.3. The transcripts are trimmed."""

import dataclasses
import functools
import time
from pathlib import Path

import pytest
from muxcore_codex.agent import Codex
from support import recordings

from muxcore.agent_protocol import Conversation
from muxcore.screen import Screen
from muxcore.testing.agent_suite import AgentSuite

HERE = Path(__file__).parent
SCREENS = recordings.screens(HERE / "screens.json")
up_to = functools.partial(recordings.up_to, HERE / "dialogs.jsonl")


def add_thread(sandbox, number, text):
    """The lock and rollout of a thread that began just now, in the sandbox's home."""
    now = f"{int(time.time() * 1000):012x}"
    name = f"{now[:8]}-{now[8:]}-7000-8000-{number:012}"
    lock = sandbox.write(f".codex/thread-writer-locks/{name}.lock", "")
    path = f".codex/sessions/{time.strftime('%Y/%m/%d')}/rollout-time-{name}.jsonl"
    return lock, str(sandbox.write(path, text.replace("/home/me/work", str(sandbox.home))))


class TestCodex(AgentSuite):
    @pytest.fixture
    def agent_name(self):
        return "codex"

    @pytest.fixture
    def idle_screen(self):
        return SCREENS["idle"]

    @pytest.fixture
    def dialog_screen(self):
        return SCREENS["permission"]

    @pytest.fixture
    def transcript(self, sandbox):
        return str(sandbox.write("t.jsonl", up_to('"last_agent_message":"Echo: steer"')))

    @pytest.mark.parametrize("has_title", [True, False])
    @pytest.mark.parametrize(
        ("names", "expected"),
        [
            ("idle shaded", ("idle", "empty", True)),
            ("draft drafthome bangmode popup", ("idle", "filled", True)),
            ("working", ("working", "empty", False)),
            ("trust permission question pastedindialog", ("blocked", "hidden", False)),
            ("menu agents status", ("blocked", "hidden", False)),
            ("search", ("unknown", "hidden", False)),
        ],
    )
    def test_what_it_sees(self, agent, process, names, expected, has_title):
        for name in names.split():
            screen = SCREENS[name] if has_title else dataclasses.replace(SCREENS[name], title="")
            seen = agent.observe(process, screen)
            assert (seen.activity, seen.box, seen.takes_prompt) == expected, name

    def test_the_box_is_not_ready_before_the_footer_names_the_model(self, agent, process):
        early = Screen("\n".join([*SCREENS["idle"].rows[:22], "  ? for shortcuts"]), (20, 2))
        process = dataclasses.replace(process, started_at=time.time())
        assert agent.observe(process, early) == ("starting", None, "hidden", False)

    @pytest.mark.parametrize("policy", ["on-request", "never"])
    def test_a_turn_is_steered_only_if_it_cannot_ask(self, agent, process, sandbox, policy):
        lock, _ = add_thread(sandbox, 1, up_to('"slow"').replace("on-request", policy))
        with lock.open():
            seen = agent.observe(dataclasses.replace(process, started_at=0), SCREENS["idle"])
        assert (seen.activity, seen.takes_prompt) == ("working", policy == "never")

    def test_its_own_lock_names_the_transcript(self, agent, process, sandbox):
        lock, mine = add_thread(sandbox, 1, up_to("{"))
        add_thread(sandbox, 2, up_to("{"))
        with lock.open():
            assert agent.transcript(process) == mine

    def test_the_screen_decides_among_the_daemons_threads(self, agent, process, sandbox):
        text = up_to("task_complete")
        add_thread(sandbox, 1, text.replace("half a", "something else"))
        _, mine = add_thread(sandbox, 2, text)
        assert agent.transcript(dataclasses.replace(process, screen=SCREENS["working"])) == mine
        assert agent.transcript(dataclasses.replace(process, screen=SCREENS["idle"])) is None

    def test_twin_conversations_are_not_guessed_between(self, agent, process, sandbox):
        conversation = Conversation("id", [], False, process.cwd, process.env)
        _, first = add_thread(sandbox, 1, up_to("half a"))
        assert agent.find_transcript(conversation, "half a", 0) == first
        assert agent.find_transcript(conversation, "half a", time.time() + 9) is None
        add_thread(sandbox, 2, up_to("half a"))
        assert agent.judge(agent.find_transcript(conversation, "half a", 0), None).verdict == "park"

    def test_a_prompt_that_waits_for_a_tool_was_taken(self, agent, process):
        assert agent.took_prompt(process, SCREENS["pending"], "queued1 ")
        assert not agent.took_prompt(process, SCREENS["pending"], "run2")


def test_how_each_turn_ended():
    turns = Codex().turns(str(HERE / "dialogs.jsonl"), None)
    assert [turn[:2] for turn in turns] == [
        *[(prompt, "done") for prompt in ("half a", "slow", "steer")],
        *[(prompt, "interrupted") for prompt in ("run", "q")],
        ("fail", "failed"),
        *[(prompt, "interrupted") for prompt in ("slow2", "slow3")],
    ]
    assert turns[1].answer == turns[2].answer == "Echo: steer"
    assert "out of order" in turns[5].answer


@pytest.mark.parametrize(
    ("last", "verdict"),
    [
        ("task_started", "restart"),
        ('"slow"', "continue"),
        ("function_call", "continue"),
        ("out of order", "continue"),
        ("task_complete", "finished"),
        ("turn_aborted", "park"),
    ],
)
def test_verdicts(tmp_path, last, verdict):
    (tmp_path / "t").write_text(up_to(last))
    assert Codex().judge(str(tmp_path / "t"), None).verdict == verdict


@pytest.mark.parametrize(
    ("rest", "is_session", "warns"),
    [
        ("", True, True),
        ("-m login resume --last", True, True),
        ("-- login", True, True),
        ("--no-daemon", True, False),
        ("-c a=1 exec hello", True, False),
        ("-c a=1 login", False, None),
        ("--version", False, None),
    ],
)
def test_command_lines(rest, is_session, warns):
    argv = ["codex", *rest.split()]
    assert Codex().recognises(argv) == is_session
    assert not is_session or bool(Codex().warning(argv)) == warns


@pytest.mark.parametrize("interactive", [True, False])
def test_built_commands_avoid_the_daemon_and_the_shell_prefix(interactive):
    conversation = Conversation("id", [], interactive, "/", {}, "rollout.jsonl")
    for build in (Codex().start, Codex().resume):
        argv = build(conversation, "!touch x")
        assert Codex().warning(argv) is None
        assert argv[-1] == " !touch x"
