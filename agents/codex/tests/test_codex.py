"""The plugin, on screens and transcripts of Codex 0.177.3. The transcripts are trimmed."""

import dataclasses
import functools
import re
import shutil
import time
from pathlib import Path

import pytest
from muxcore_codex.agent import Codex
from support import recordings, records

from muxcore import BadInput
from muxcore.agent_protocol import Conversation, Permissions, Turn
from muxcore.entries import ToolResult
from muxcore.screen import Screen
from muxcore.testing.agent_suite import AgentSuite, Dialog

HERE = Path(__file__).parent
SCREENS = recordings.screens(HERE / "screens.json")
up_to = functools.partial(recordings.up_to, HERE / "dialogs.jsonl")


def recorded(name, root=HERE):
    return next(root.glob(f"sessions/*/*/*/rollout-{name}-*"))


def fold_of(name):
    return records.track(Codex(), recorded(name)).fold


@pytest.fixture
def cut(tmp_path):
    """Gives a copy of a rollout, among the others, as it was when a text had been written."""
    shutil.copytree(HERE / "sessions", tmp_path / "sessions")

    def cut(name, text):
        (path := recorded(name, tmp_path)).write_text(recordings.up_to(recorded(name), text))
        return path

    return cut


def add_thread(sandbox, number, text):
    """The lock and rollout of a thread that began just now, in the sandbox's home."""
    now = f"{int(time.time() * 1000):012x}"
    name = f"{now[:8]}-{now[8:]}-7000-8000-{number:012}"
    lock = sandbox.write(f".codex/thread-writer-locks/{name}.lock", "")
    path = f".codex/sessions/{time.strftime('%Y/%m/%d')}/rollout-time-{name}.jsonl"
    return lock, str(sandbox.write(path, text.replace("/home/me/work", str(sandbox.home))))


class TestCodex(AgentSuite):
    parts = ("activity", "literal", "transcript", "commands", "permissions")
    trims_text = False

    @pytest.fixture
    def agent_name(self):
        return "codex"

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
                SCREENS["trust"],
                "Trust this folder?",
                ["Trust and continue", "Back to Agent Command Center"],
                "Trust and continue",
                "Back to Agent Command Center",
            ),
            Dialog(SCREENS["question"], "Which colour?", ["Red", "Blue", "None of the above"]),
        ]

    @pytest.fixture
    def commands(self):
        return ["/model", "!ls"]

    @pytest.fixture
    def turns(self):
        return [
            ("half a", "done", "Echo: half a"),
            ("slow", "done", "Echo: steer"),
            ("steer", "done", "Echo: steer"),
        ]

    @pytest.fixture
    def usage(self):
        """Made-up figures, which were added to 2 responses of the record."""
        return 2 * 100, 2 * 30, 2 * 1000, 2 * 7

    @pytest.fixture
    def recorded(self, sandbox):
        def write(process):
            return process, add_thread(sandbox, process.pid, up_to("Echo: half a"))[1]

        return write

    @pytest.fixture
    def transcript(self, sandbox):
        return str(sandbox.write("t.jsonl", up_to('"last_agent_message":"Echo: steer"')))

    @pytest.mark.parametrize("has_title", [True, False])
    @pytest.mark.parametrize(
        ("names", "expected"),
        [
            ("idle shaded ultra background", ("idle", "empty", True)),
            ("draft drafthome bangmode popup ultradraft", ("idle", "filled", True)),
            ("working asyncquestion", ("working", "empty", False)),
            ("trust permission question pastedindialog", ("blocked", "hidden", False)),
            ("menu agents status archive", ("blocked", "hidden", False)),
            ("side sidenarrow sidedraft subagent rewind", ("blocked", "hidden", False)),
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
        assert agent.observe(process, early)[:4] == ("starting", None, "hidden", False)

    @pytest.mark.parametrize("policy", ["on-request", "never"])
    def test_a_turn_is_steered_only_if_it_cannot_ask(self, agent, process, sandbox, policy):
        _, rollout = add_thread(sandbox, 1, up_to('"slow"').replace("on-request", policy))
        process = dataclasses.replace(process, transcript=rollout, turn=Turn("slow", "working"))
        seen = agent.observe(process, SCREENS["idle"])
        assert (seen.activity, seen.takes_prompt) == ("working", policy == "never")

    def test_a_side_chat_does_not_hide_the_main_turn(self, agent, process):
        process = dataclasses.replace(process, turn=Turn("slow", "working"))
        assert agent.observe(process, SCREENS["side"])[:4] == ("working", None, "hidden", False)

    def test_a_dialog_has_options_and_a_side_chat_has_none(self, agent, process):
        assert len(agent.observe(process, SCREENS["permission"]).menu.choices) == 3
        assert agent.observe(process, SCREENS["side"]).menu is None

    def test_it_counts_background_commands(self, agent, process):
        assert agent.observe(process, SCREENS["background"]).background == 1
        shown = SCREENS["background"]
        quoted = dataclasses.replace(shown, styled="\n".join(shown.rows))
        assert agent.observe(process, quoted).background is None

    def test_its_transcript_is_the_open_rollout_with_the_last_turn(self, agent, process, sandbox):
        lock, mine = add_thread(sandbox, 1, up_to('"slow"'))
        _, before_new = add_thread(sandbox, 2, up_to("task_complete"))
        _, side_chat = add_thread(sandbox, 3, recorded("plan").read_text())
        add_thread(sandbox, 4, up_to("slow3"))
        with lock.open(), open(mine), open(before_new), open(side_chat):
            assert agent.transcript(process) == mine
            assert not agent.candidates(process, 0)

    def test_the_daemons_threads_are_only_candidates(self, agent, process, sandbox):
        _, here = add_thread(sandbox, 1, up_to("task_complete"))
        add_thread(sandbox, 2, up_to("task_complete").replace("/home/me/work", "/elsewhere"))
        assert agent.transcript(dataclasses.replace(process, screen=SCREENS["working"])) is None
        assert agent.candidates(process, 0) == [here]
        assert not agent.candidates(process, time.time() + 9)

    def test_twin_conversations_are_not_guessed_between(self, agent, process, sandbox):
        conversation = Conversation("id", [], False, process.cwd, process.env)
        _, first = add_thread(sandbox, 1, up_to("half a"))
        assert agent.find_transcript(conversation, "half a", 0) == first
        assert agent.find_transcript(conversation, "half a", time.time() + 9) is None
        add_thread(sandbox, 2, up_to("half a"))
        assert records.verdict(agent, agent.find_transcript(conversation, "half a", 0)) == "park"

    def test_a_prompt_that_waits_for_a_tool_was_taken(self, agent, process):
        assert agent.took_prompt(process, SCREENS["pending"], "queued1 ")
        assert not agent.took_prompt(process, SCREENS["pending"], "run2")


def test_how_each_turn_ended():
    turns = records.track(Codex(), HERE / "dialogs.jsonl").fold.turns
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
    assert records.verdict(Codex(), tmp_path / "t") == verdict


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


@pytest.mark.parametrize("own", ["resume --last", "fork 01a2", "resume name --all", "-i a.png"])
def test_a_resume_drops_the_flags_that_began_the_conversation(own):
    rollout = str(recorded("goal"))  # of a thread in which a message was edited
    conversation = Conversation("id", ["-m", "fork", *own.split()], False, "/", {}, rollout)
    thread = "01a2cfb2-3a6a-7523-9766-0f79781a6d57"
    assert Codex().resume(conversation, "Go")[3:] == ["-m", "fork", "resume", "--", thread, "Go"]


def test_a_mark_of_the_first_release_is_an_offset():
    mark = str(len(up_to("task_complete").encode()))
    assert records.turns(Codex(), HERE / "dialogs.jsonl", mark)[0] == (
        "slow",
        "done",
        "Echo: steer",
    )


def test_a_plan_is_part_of_the_answer():
    assert fold_of("plan").last.answer == "# Plan\n- one\n\nIntro\n"


def test_a_goal_is_one_turn_for_as_long_as_codex_pursues_it(cut):
    paused = records.track(Codex(), cut("goal", '"last_agent_message":"step two"')).fold
    assert [(turn.prompt, turn.answer, turn.sure) for turn in paused.turns] == [
        ("two edited", "Echo: two edited", True),
        ("/goal be good", "step two", False),
    ]
    assert records.turns(Codex(), cut("goal", "05:22:06.716Z"))[-1][1] == "working"


def test_compacting_is_no_turn_and_a_subagents_second_task_is_waited_for(cut):
    assert [turn.prompt for turn in fold_of("followup").turns] == ["bg", "turn-2", "turn-3"]
    path = cut("followup", "05:21:46.116Z")
    [child] = path.parent.glob("*6306af15b6e6.jsonl")
    whole = child.read_text()
    child.write_text(recordings.up_to(child, "task_started"))
    track = records.track(Codex(), path)
    assert track.fold.last.state == "working"
    assert [work.summary for work in track.fold.work] == ["sleep 9", "/root/a"]
    child.write_text(whole)
    assert track.catch_up(Codex()).fold.last.state == "done"


@pytest.mark.parametrize("name", ["failing", "older"])
def test_a_subagent_whose_end_is_only_in_its_own_rollout_is_over(name):
    assert records.verdict(Codex(), recorded(name)) == "finished"


@pytest.mark.parametrize(("name", "kind"), [("leaves", "subagent"), ("denied", "command")])
def test_work_that_exec_cuts_off_has_not_ended(name, kind):
    assert [work.kind for work in fold_of(name).work] == [kind]


def test_a_result_is_what_the_command_printed(tmp_path):
    text = recorded("denied").read_text().replace("Read-only file system", "No room")
    (tmp_path / "t").write_text(text)
    entries = Codex().read(str(tmp_path / "t"), None)
    results = [entry.text for entry in entries if isinstance(entry, ToolResult)]
    assert results == ["touch: cannot touch 'x': No room\n", ""]


def test_denials_name_what_was_tried():
    assert fold_of("denied").denials == [
        "exec Add File: /home/me/work/f",
        "exec touch x",
        "exec_command touch y",
        "exec rm -rf /tmp/mx-nothing-here",
    ]


@pytest.mark.parametrize(
    ("name", "is_limited", "until", "is_locked_out"),
    [
        ("limit", True, 1798784244, False),
        ("outage", True, None, False),
        ("key", False, None, True),
        ("balance", False, None, True),
        ("compacted", False, None, False),  # its answer is cut off
    ],
)
def test_kinds_of_failure(name, is_limited, until, is_locked_out):
    fold = fold_of(name)
    assert (fold.last.state, bool(fold.limit)) == ("failed", is_limited)
    assert (fold.limit and fold.limit.until, fold.is_locked_out) == (until, is_locked_out)


@pytest.mark.parametrize(("name", "child"), [("compacted", "6085"), ("goal", "cbe7")])
def test_usage_has_subagents_and_reviews(name, child):
    paths = (recorded(name), next(HERE.glob(f"sessions/*/*/*/*-{child}-*")))
    text = "".join(path.read_text() for path in paths)
    sent, received = (
        sum(map(int, re.findall(rf'"{kind}_tokens":(\d+)', text))) for kind in ("input", "output")
    )
    usage = records.usage(Codex(), paths[0])
    assert (usage.input + usage.cache_read + usage.cache_write, usage.output) == (sent, received)


def granted(*permissions, args=(), interactive=False, cwd="/home/me/work"):
    conversation = Conversation("id", args, interactive, cwd, {"HOME": "/home/me"})
    return " ".join(Codex().grant(Permissions(*permissions), conversation).args)


def test_permissions_open_no_more_than_they_must():
    assert granted("edit") == "--sandbox workspace-write -c approval_policy=never"
    assert "network_access=true" in granted("edit", (), "make test")
    assert "exclude_slash_tmp=true" in granted("edit", cwd="/tmp/work")
    assert "on-request" in granted("read", interactive=True)
    assert "never" in granted("all", ["make"], interactive=True)
    with pytest.raises(BadInput, match="`allow`"):
        granted("edit", ["make"])
    with pytest.raises(BadInput, match="--yolo"):
        granted("read", args=["--yolo"])
