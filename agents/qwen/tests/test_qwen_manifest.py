"""The manifest, on screens and a record of Qwen Code 0.24.4. And the suite, on broken copies."""

import dataclasses
import glob
import inspect
import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import recordings, records

from muxcore import BadInput
from muxcore.agent_protocol import Conversation, Keystrokes, Observation, Permissions, Resuming
from muxcore.agents.records import Track
from muxcore.entries import End, Prompt, Spent, Text, Unknown
from muxcore.testing.agent_suite import AgentSuite, Dialog

CHAT = Path(__file__).with_name("chat.jsonl")
SCREENS = recordings.screens(CHAT.with_name("screens.json"))
ONCE, NO = "Yes, allow once", "No, suggest changes (esc)"
IDLE = Observation("idle", box="empty", takes_prompt=True)


def seeing(change):
    return lambda real: {"observe": lambda *given: change(real.observe(*given))}


def taking(activity, for_one):
    return seeing(lambda seen: for_one if seen.activity == activity else seen)


def choosing(change):
    def changed(seen):
        choices = seen.menu and list(map(change, seen.menu.choices))
        return seen._replace(menu=seen.menu._replace(choices=choices)) if choices else seen

    return seeing(changed)


def reading(kind, change):
    def read(real, *given):
        for entry in real.read(*given):
            yield from change(entry) if isinstance(entry, kind) else [entry]

    return lambda real: {"read": lambda *given: read(real, *given)}


def with_(**methods):
    """Each takes the real agent first. None removes the method."""
    return lambda real: {
        name: method and (lambda *given, method=method, **named: method(real, *given, **named))
        for name, method in methods.items()
    }


def newest(real, process):
    return max(glob.glob(f"{process.env['HOME']}/.qwen/projects/*/chats/*"), default=None)


def part(text, request, tokens=9):
    usage = {"promptTokenCount": request, "totalTokenCount": request + tokens}
    return {"type": "assistant", "message": {"parts": [{"text": text}]}, "usageMetadata": usage}


OUTAGE = {"type": "system", "systemPayload": {"uiEvent": {"error_message": "503 Busy"}}}

# Each fault, with the words in which the suite must fail it.
FAULTS = {
    "it takes \\['vi'": with_(recognises=lambda real, argv: any(map(real.recognises, zip(argv)))),
    "it guesses idle": taking("unknown", IDLE),
    "no message would ever be sent": seeing(lambda seen: seen._replace(takes_prompt=False)),
    "would join the draft": taking("idle", IDLE),
    "it is idle while it works": taking("working", IDLE),
    "misses the dialog 'Which one": seeing(lambda s: IDLE if "Which" in (s.dialog or "") else s),
    "would answer the dialog": seeing(lambda s: s._replace(takes_prompt=s.activity != "unknown")),
    "the dialog lacks": seeing(lambda s: s._replace(dialog=s.dialog and "A question")),
    "reads other options": choosing(lambda choice: choice._replace(label=f"1. {choice.label}")),
    "`yes` would pick": choosing(lambda c: c._replace(means="yes") if "always" in c.label else c),
    "one must be selected": choosing(lambda choice: choice._replace(selected=False)),
    "is lost": with_(keystrokes=lambda real, text, literal: Keystrokes(text[:99])),
    "would act on literal": with_(
        keystrokes=lambda real, text, literal: real.keystrokes(text, literal=literal)._replace(
            paste=text
        )
    ),
    "a process the record of another": with_(transcript=newest),
    "does not find a process's record": with_(transcript=lambda *_: None, candidates=None),
    "reads other turns": reading(Text, lambda entry: [entry._replace(text=entry.text[:5])]),
    "it reads other": reading(End, lambda end: [end._replace(state="done")]),
    "ends a turn too early": reading(
        Prompt, lambda entry: [entry._replace(how="joins"), End("done")]
    ),
    "counts other tokens": reading(Spent, lambda entry: [entry, entry]),
    "from before the mark": with_(read=lambda real, transcript, since: real.read(transcript, None)),
    "passes over what it does not know": reading(Unknown, lambda entry: []),
    "flags are lost": with_(
        start=lambda real, talk, text: real.start(talk._replace(args=()), text)
    ),
    "taken for an option": with_(resume=lambda real, talk, text: [*real.resume(talk, ""), text]),
    "would begin a blank conversation": with_(resume=lambda real, *given: real.start(*given)),
    "would restore a blank one": lambda real: {"resuming": Resuming(["--continue"])},
    "grants the same": with_(grant=lambda real, _, talk: real.grant(Permissions("all"), talk)),
    "it has the parts": with_(observe=None),
    "without `find_transcript`": with_(find_transcript=None),
    "Is it `took_prompt`": with_(took_promt=lambda *_: True),
    "`read` has other arguments": lambda real: {"read": lambda transcript: []},
}


class TestQwen(AgentSuite):
    parts = ("activity", "literal", "transcript", "commands", "permissions")

    @pytest.fixture
    def agent_name(self):
        return "qwen"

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
        trust = ["Trust folder (work)", "Trust parent folder (me)", "Don't trust (esc)"]
        return [
            Dialog(SCREENS["trust"], "Do you trust this folder?", trust, trust[0], trust[2]),
            Dialog(SCREENS["edit"], "Writing to f", [ONCE, "Yes, allow always", NO], ONCE, NO),
            Dialog(SCREENS["question"], "Which one?", ["Red", "Blue", "Type something..."]),
            Dialog(SCREENS["menu"], "Select Model", ["[openai] gpt-5 (Runtime)"]),
        ]

    @pytest.fixture
    def commands(self):
        return ["/model", "exit", ":wq", "?btw why"]

    @pytest.fixture
    def transcript(self, sandbox):
        return str(sandbox.write("chat.jsonl", recordings.up_to(CHAT, "It has finished")))

    @pytest.fixture
    def turns(self):
        return [
            ("half", "done", "One line\n\nand then\n\nsome more of them, which are held back"),
            ("interrupt me", "interrupted", None),
            ("run", "done", "Finished"),
            ("run2", "interrupted", None),
            ("write", "interrupted", None),
            ("ask", "done", "Finished"),
            ("delegate", "done", "It has finished"),
        ]

    @pytest.fixture
    def usage(self):
        return 11882 - 5692, 743, 5692, None

    @pytest.fixture
    def recorded(self, sandbox):
        def write(process):
            name, project = f"id-{process.pid}", re.sub(r"[\W_]", "-", process.cwd)
            sandbox.write(f".qwen/sessions/{process.pid}.json", json.dumps({"sessionId": name}))
            path = sandbox.write(f".qwen/projects/{project}/chats/{name}.jsonl", CHAT.read_text())
            return process, str(path)

        return write

    @pytest.mark.parametrize("reason", FAULTS)
    def test_the_suite_fails_a_broken_copy(self, agent, request, reason):
        methods = vars(agent) | FAULTS[reason](agent)
        broken = SimpleNamespace(**{name: each for name, each in methods.items() if each})
        values = {"agent": broken, "interactive": False, "content": b'{"new": "form"}\n'}
        path, failures = Path(request.getfixturevalue("transcript")), []
        record = path.read_bytes()
        for name, check in vars(AgentSuite).items():
            if name.startswith("test_") and "half_drawn" not in name:
                _, *wanted = inspect.signature(check).parameters
                path.write_bytes(record)
                try:
                    check(
                        self,
                        *(values[n] if n in values else request.getfixturevalue(n) for n in wanted),
                    )
                except AssertionError as error:
                    failures.append(str(error).partition("\n")[0])
                    if re.search(reason, failures[-1]):
                        return
        pytest.fail(f"the suite's failures are {failures}")

    @pytest.mark.parametrize(
        ("name", "activity"),
        [("working", "working"), ("limit", "working"), ("permission", "blocked"), ("idle", "idle")],
    )
    def test_it_needs_no_title(self, agent, process, name, activity):
        untitled = dataclasses.replace(SCREENS[name], title="")
        assert agent.observe(process, untitled).activity == activity

    def test_a_field_has_what_is_typed(self, agent, process):
        names = ("question", "question2", "question3")
        assert [agent.observe(process, SCREENS[n]).menu.typed for n in names] == [None, "", "abc"]

    def test_a_turn_waits_for_its_subagent_and_may_fail(self, agent, sandbox):
        interim = sandbox.write("a", recordings.up_to(CHAT, '"Interim"'))
        assert records.turns(agent, interim)[-1] == ("delegate", "working", None)
        assert records.turns(agent, CHAT)[-1] == ("fail", "failed", "400 The model is out of order")

    def test_each_part_of_a_command_is_allowed_by_itself(self, agent):
        talk = Conversation("id", (), False, "/", {})
        assert agent.grant(Permissions(None, ["a 'b;c' && d"]), talk).args == [
            "--allowed-tools=run_shell_command(a 'b;c')",
            "--allowed-tools=run_shell_command(d)",
        ]
        with pytest.raises(BadInput, match=r"cannot hold '\*'"):
            agent.grant(Permissions(None, ["rm *.o"]), talk)
        with pytest.raises(BadInput, match="--yolo would overrule"):
            agent.grant(Permissions("read"), talk._replace(args=["--yolo"]))

    @pytest.mark.parametrize(
        ("lines", "answer"),
        [
            ([part("Cut", 50, 16384), part("Anew", 50)], "Anew"),
            ([part(text, size) for text, size in zip("XABC", (5, 5, 6, 7), strict=True)], "ABC"),
            ([part("One, two, ", 50, 64000), part(" two, three", 60)], "One, two, three"),
            ([part("Go", 50), part("od", 60)], "Good"),
            ([part("A", 50, 64000), OUTAGE, part("B", 60)], "AB"),
            ([part("Cut", 50, 64000)], None),  # the request for the rest brought nothing
            ([part("A", 0), part("B", 0)], None),
            ([part("A", 9), part("B", 9), part("C", 9)], None),
            ([part("Cut", 50, 700)], None),
            ([part("Cut", 50, 900)], None),
            ([part("Whole", 50, 800)], "Whole"),
        ],
    )
    def test_a_cut_answer_is_whole_or_has_failed(self, agent, process, sandbox, lines, answer):
        sandbox.write(".qwen/settings.json", '\ufeff{"samplingParams": {"max_tokens": 700}}\r\n')
        sandbox.write(".env", "export QWEN_CODE_MAX_OUTPUT_TOKENS='900'\nnot_max_tokens=800")
        limits, track = [*agent.output_limits(process)], Track(str(sandbox.home / "a"))
        for count in range(len(lines)):
            sandbox.write("a", "".join(f"{json.dumps(line)}\n" for line in lines[: count + 1]))
            turn = track.catch_up(agent, limits=limits).fold.last
        assert turn[1:3] == ("done", answer) if answer else turn.state == "failed"
