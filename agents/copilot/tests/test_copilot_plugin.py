"""The plugin, on screens without their colours and trimmed records of Copilot CLI 1.0.102."""

import itertools
import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from muxcore_copilot.agent import Copilot
from support import recordings, records
from support.recordings import process, saying, up_to

from muxcore import BadInput
from muxcore.agent_protocol import Conversation, Permissions, Turn
from muxcore.entries import WorkBegan
from muxcore.testing.agent_suite import AgentSuite, Dialog

SESSION = Path(__file__).with_name("session.jsonl")
BACKGROUND = SESSION.with_name("background.jsonl")
SCREENS = recordings.screens(SESSION.with_name("screens.json"))
OTHER, STOP = "Other (type your answer)", "No (Esc)"
copilot = Copilot()


def write_record(sandbox, name, text=""):
    return str(sandbox.write(f".copilot/session-state/{name}/events.jsonl", text).resolve())


def conversation(sandbox, *args):
    return Conversation("new", args, True, str(sandbox.home), dict(os.environ))


class TestCopilot(AgentSuite):
    parts = ("activity", "literal", "transcript", "commands", "permissions")

    @pytest.fixture
    def agent_name(self):
        return "copilot"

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
        trust = ["Yes", "Yes, and remember this folder for future sessions", STOP]
        path = ["Yes", "Yes, and remember this path for this session", STOP]
        run = ["Yes", "Yes, and don't ask again for `touch` in this directory (~/work)"]
        run += ["No, and tell Copilot what to do differently", STOP]
        asks = "(Manual Approval for this session; future defaults unchanged)"
        plan = [
            f"Accept plan and continue in Interactive execution mode {asks} (recommended)",
            "Accept plan and continue in Autopilot execution mode",
            f"Exit to Interactive execution mode without running the plan {asks}",
            *("Suggest changes", STOP),
        ]
        colours = ["Red", "Dark red", "Dark blue", OTHER]
        return [
            Dialog(SCREENS["trust"], "Do you trust", trust, "Yes", STOP),
            Dialog(SCREENS["path"], "/etc/my/env", path, "Yes", STOP),
            Dialog(SCREENS["small path"], "allow this?", path, "Yes", STOP),
            Dialog(SCREENS["permission"], "touch no", run, "Yes", STOP),
            Dialog(SCREENS["plan"], "2. Then that", plan, plan[0], STOP),
            Dialog(SCREENS["question"], "Which colour?", colours),
            Dialog(SCREENS["small question"], "Which colour?", colours),
            Dialog(SCREENS["own answer"], "Which colour?", colours),
            Dialog(SCREENS["shaded question"], "Which?", ["Red", "Blue", OTHER]),
            Dialog(SCREENS["check boxes"], "Which tree?", ["Oak", "Elm", "Yew", OTHER, "Submit"]),
            Dialog(SCREENS["field"], "Name?", ["Type your answer"]),
            Dialog(SCREENS["model"], "Session only", ["claude-sonnet-4.6 (default) ✓"]),
        ]

    @pytest.fixture
    def commands(self):
        return ["/model", "!ls"]

    @pytest.fixture
    def transcript(self, sandbox):
        return write_record(sandbox, "one", BACKGROUND.read_text())

    @pytest.fixture
    def turns(self):
        return [("go", "done", "Built")]

    @pytest.fixture
    def usage(self):
        return (3744, 488, 3689, 357)

    @pytest.fixture
    def recorded(self, sandbox):
        def recorded(process):
            name = f"of-{process.pid}"
            ended = replace(process, argv=["copilot", f"--session-id={name}"], family=())
            return ended, write_record(sandbox, name, BACKGROUND.read_text())

        return recorded

    def test_a_cut_transcript_gives_no_wrong_answer(self, agent, given, transcript, turns):
        """What it says while a command runs in the background is an answer too."""
        turns.append(("go", "done", "Later"))
        super().test_a_cut_transcript_gives_no_wrong_answer(agent, given)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("@github/copilot@1.0.102 -p help", True),
        ("/x/node_modules/@github/copilot/npm-loader.js --resume", True),
        ("copilot login", False),
        ("copilot --acp", False),
    ],
)
def test_only_a_session_is_recognised(command, expected):
    assert copilot.recognises(command.split()) == expected


@pytest.mark.parametrize(
    ("name", "activity", "box"),
    [
        ("shaded idle", "idle", "empty"),
        ("side bar", "idle", "empty"),
        ("background", "idle", "empty"),
        ("detached", "idle", "empty"),
        ("shaded draft", "idle", "filled"),
        ("picker", "idle", "filled"),
        ("shell mode", "idle", "filled"),  # so that no message is run as a command
        ("subagent", "working", "empty"),
        ("planning", "working", "empty"),
    ],
)
def test_the_activity(sandbox, name, activity, box):
    seen = copilot.observe(process(sandbox, "copilot"), SCREENS[name])
    assert (seen.activity, seen.box, seen.takes_prompt) == (activity, box, activity == "idle")


def test_an_answer_that_quotes_its_signs_changes_nothing(sandbox):
    quotes = (" │ a thought", " ● Working esc esc interrupt", " enter to select · esc to cancel")
    screen = saying(SCREENS["idle"], *quotes)
    assert copilot.observe(process(sandbox, "copilot"), screen).activity == "idle"


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("question", None),
        ("shaded question", ""),
        ("own answer", "1 teal, or /mauve"),
        ("permission", ""),
        ("feedback", "use ls"),
        ("field", "Bob"),
    ],
)
def test_what_a_dialogs_field_holds(sandbox, name, typed):
    assert copilot.observe(process(sandbox, "copilot"), SCREENS[name]).menu.typed == typed


def test_the_record_outranks_the_footer_until_it_has_long_been_quiet(sandbox):
    record, work = write_record(sandbox, "one"), [WorkBegan("shell 1", "command")]
    busy = replace(
        process(sandbox, "copilot"), transcript=record, turn=Turn("Go", "working"), work=work
    )
    assert copilot.observe(busy, SCREENS["idle"]).activity == "working"
    os.utime(record, (0, 0))
    seen = copilot.observe(busy, SCREENS["idle"])
    assert (seen.activity, seen.ended) == ("idle", ["shell 1"])
    assert not copilot.observe(busy, SCREENS["detached"]).ended


def test_a_rough_session():
    *turns, last = records.turns(copilot, SESSION)
    assert [turn[:2] for turn in turns if turn[1] != "done"] == [
        ("run", "interrupted"),
        ("cut", "failed"),
    ]
    answers = {prompt: answer for prompt, _, answer in turns}
    assert (answers["deleg"], answers["compact"], last[0]) == ("Final", "After", "steering")
    assert records.track(copilot, SESSION).fold.denials == ["bash touch no"] * 2
    usage = records.usage(copilot, SESSION)
    assert (usage.input, usage.output, usage.cache_read, usage.cost) == (
        128_510,
        1271,
        10_615,
        None,
    )


@pytest.mark.parametrize(
    ("line", "work"),
    [
        ("Agent started in background", ["subagent"]),
        ("Agent is idle", []),
        ("is still running after", ["subagent", "command"]),
        ("agent_idle", ["command"]),
        ("shell_completed", []),
    ],
)
def test_work_in_the_background(sandbox, line, work):
    record = write_record(sandbox, "one", up_to(BACKGROUND, line))
    assert [each.kind for each in records.track(copilot, record).fold.work] == work


@pytest.mark.parametrize(
    ("kind", "status", "message", "expected"),
    [
        ("query", 400, "400 The model is out of order", "failed"),
        ("rate_limit", 429, "429 You have reached your usage limit", "limited"),
        ("query", 529, "Failed to get response from the AI model", "limited"),
        ("rate_limit", 429, "Last error: 429 Check your plan and billing details", "locked_out"),
        ("authentication", 401, "Authentication failed with provider", "locked_out"),
    ],
)
def test_errors(sandbox, kind, status, message, expected):
    data = {"errorType": kind, "statusCode": status, "message": message}
    record = write_record(sandbox, "one", json.dumps({"type": "session.error", "data": data}))
    end, _ = copilot.read(record, None)
    assert (end.state, end.text) == (expected, message)


def test_a_paste_that_became_a_file_is_read_from_there(sandbox):
    paste = sandbox.write(".copilot/session-state/one/files/paste-1.txt", "A long text")
    data = {"content": f'See <pasted_content file="{paste}" size="24.4 KB" lines="1" />'}
    record = write_record(sandbox, "one", json.dumps({"type": "user.message", "data": data}))
    assert records.turns(copilot, record) == [("See A long text", "working", None)]


def test_of_several_sessions_the_log_names_the_one_on_the_screen(sandbox):
    old, new = (write_record(sandbox, name) for name in ("old", "new"))
    log, running = sandbox.write(".copilot/logs/process-1-1.log", ""), process(sandbox, "copilot")
    holds = [Path(record).with_name("inuse.1.hold") for record in (old, new)]
    with holds[0].open("w"), log.open("a", buffering=1) as file:
        assert copilot.transcript(running) == old
        with holds[1].open("w"):
            assert copilot.transcript(running) is None
            assert {*copilot.candidates(running, 0)} == {old, new}
            for name, record in (("new", new), ("old", old)):
                print(f"12:00 [INFO] Registering foreground session: {name}", file=file)
                assert copilot.transcript(running) == record


@pytest.mark.parametrize("text", ["& go", " Exit", "?", "$", "help", "\n!ls"])
def test_no_word_or_prefix_acts_on_a_prompt(text):
    assert copilot.keystrokes(text, literal=True).paste == f"\u2060{text} "


@pytest.mark.parametrize("unit", ["x", "漢字\n", "\t", "a\n\n"])
def test_a_long_text_is_cut_into_pastes_that_stay_text(unit):
    keys = copilot.keystrokes(unit * 25_000, literal=True)
    pieces = [keys.paste[a:b] for a, b in itertools.pairwise([0, *keys.cuts, None])]
    assert all(0 < len(piece.encode()) <= 20_480 and piece[-1] != "\n" for piece in pieces)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("make test", True),
        ("cd /work && make test -j2 V=1 2>&1", True),
        ("make tests", False),
        ("make clean", False),
        ("cd / && make test", False),
        *((f"make test{rest}", False) for rest in ("; ls", " && ls", "\nls", " $(ls)", " > x")),
    ],
)
def test_the_hook_allows_only_what_was_named(sandbox, command, expected):
    args, env = copilot.grant(Permissions("edit", verify="make test"), conversation(sandbox))
    folder = Path(args[-1].removeprefix("--plugin-dir="))
    [hook] = json.loads((folder / "hooks.json").read_text())["hooks"]["permissionRequest"]
    request = json.dumps({"toolName": "bash", "toolInput": {"command": command}, "cwd": "/work"})
    env = {**env, "COPILOT_PLUGIN_ROOT": str(folder)}
    printed = subprocess.check_output(hook["bash"], shell=True, env=env, input=request, text=True)
    assert printed == '{"behavior": "allow"}\n' * expected


def test_settings_that_allow_more_are_refused_by_name(sandbox):
    with pytest.raises(BadInput, match="--yolo"):
        copilot.grant(Permissions("read"), conversation(sandbox, "--yolo"))
    sandbox.write(".copilot/settings.json", '{"defaultPermissionMode": "allow-all"}')
    with pytest.raises(BadInput, match="defaultPermissionMode"):
        copilot.grant(Permissions("edit"), conversation(sandbox))
