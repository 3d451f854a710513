"""Manifests: what they can say, and what is refused."""

import dataclasses
import json
import os
import tomllib

import jsonschema
import pytest
from support import recordings, records

from muxcore import BackendError, BadPlugin
from muxcore.agent_protocol import ProgramStatus
from muxcore.agents.detection import recognised
from muxcore.manifests import schema
from muxcore.plugins import Plugins, agents
from muxcore.screen import Screen
from muxcore.system import manifests
from muxcore.system.processes import without_agent

TOY = "programs = ['toy']\nbox = { start = '^toy> ', more = '[.]{3}> ' }\n"
IDLE = "[[rule]]\nactivity = 'idle'\nbox = true\n"
RECORD = "[record]\npath = '~/logs/*_{id}.jsonl'\nid_options = ['--id']\n[[record.entry]]\n"
SLOW = "^(a|aa)+$"


@pytest.fixture
def load(sandbox):
    os.environ["XDG_CONFIG_HOME"] = str(sandbox.home / "config")

    def load(text, name="toy"):
        sandbox.write(f"config/muxcore/agents/{name}.toml", text)
        agents._described.cache_clear()  # a file's time is coarse
        return agents.load(Plugins(), name)

    return load


@pytest.fixture
def process(sandbox):
    return dataclasses.replace(recordings.process(sandbox, "toy"), columns=20)


@pytest.mark.parametrize("path", manifests.found_in(manifests.BUILT_IN).values(), ids=str)
def test_a_built_in_manifest_passes_the_checks_and_the_json_schema(path):
    schema.check(manifests.read(path), str(path), is_addition=False)
    jsonschema.validate(manifests.read(path), schema.json_schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(tomllib.loads(f"{TOY}{IDLE}titel = 'x'"), schema.json_schema())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("programs = [", "no manifest in UTF-8 TOML"),
        pytest.param("a = " + "[" * 9999, "no manifest", id="deep"),
        pytest.param("#" * 70_000, "at most 64 KB", id="large"),
        ("", "`programs` is missing"),
        ("programs = 'toy'", "`programs` must be a list"),
        (f"{TOY}{IDLE}titel = 'x'", "rule 1: unknown key 'titel'. Did you mean 'title'"),
        (f"{TOY}{IDLE}{IDLE}line = '('", "rule 2: `line` is no regular expression"),
        (f"{TOY}{IDLE}line = '(a{{99}}){{99}}'", "`line` .* over 2,000 repeats"),
        (f"{TOY}[[rule]]\nactivity = 'idle'", "rule 1: it has no sign"),
        (f"{TOY}[[rule]]\nactivity = 'idle'\nbox = false", "no sign of being idle"),
        (f"{TOY}[[rule]]\nactivity = 'busy'", "`activity` must be one of"),
        (f"programs = ['toy']\n{IDLE}", r"`box` needs a \[box\] table"),
        (f"{TOY}[commands]\none_shot = ['-p']", "`one_shot` must have {prompt}"),
        (f"{TOY}[commands]\none_shot = ['{{prompt}}']", "`commands` needs `resuming`"),
        (f"{TOY}{RECORD}kind = 'prompt'", "entry 1: .* needs `text`"),
        (f"{TOY}{RECORD}kind = 'done'\ncost = 'a'", "takes no `cost`"),
        (f"{TOY}{RECORD}kind = 'done'\nwhen = {{ a = 1 }}", "`when.a` must be a string"),
    ],
)
def test_a_bad_manifest_is_refused_by_file_key_and_cause_and_harms_no_other(load, text, cause):
    load(TOY, "good")
    with pytest.raises(BadPlugin, match=rf"agents/toy\.toml.*{cause}"):
        load(text)
    usable = agents.load_all(Plugins())
    assert {"good", "claude", "qwen"} <= usable.keys() and "toy" not in usable


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["programs = [\r\n'a3']\n[", 'program = "a3"\nb = ["c"]'])
def test_a_broken_manifest_still_names_its_programs(tmp_path, text, encoding):
    (path := tmp_path / "a.toml").write_text(text, encoding)
    assert manifests.programs_in(path) == ["a3"]


def test_none_is_read_from_the_current_directory_or_from_a_pipe(load, sandbox, monkeypatch):
    assert load("\ufeff" + TOY.replace("\n", "\r\n")).recognises(["toy"])
    os.mkfifo(manifests.users_folder() / "pipe.toml")
    assert "pipe" not in agents.load_all(Plugins())
    monkeypatch.chdir(sandbox.home)
    os.environ["XDG_CONFIG_HOME"] = "config"
    assert "toy" not in agents.names(Plugins())


def test_a_manifest_takes_no_command_from_an_installed_agent(load):
    load("programs = ['claude', 'node']", "a")
    known = agents.load_all(Plugins())
    assert [recognised(known, argv)[0] for argv in (["claude"], ["node", "qwen"], ["node"])] == [
        "claude", "qwen", "a",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("text", "cursor", "expected"),
    [
        ("toy>", (0, 5), ("idle", "empty", True)),
        ("toy> 漢字", (0, 9), ("idle", "filled", True)),
        ("toy> a draft", (0, 5), ("idle", "filled", True)),
        ("toy> one\n...> two", (1, 8), ("idle", "filled", True)),
        ("toy> a line that wra\nps", (1, 2), ("idle", "filled", True)),
        ("toy> a line that wra\ntoy>", (1, 5), ("idle", "empty", True)),
        ("toy> slow\n", (1, 0), ("unknown", "hidden", False)),
        ("toy>\nSure? [y/n]", (1, 12), ("blocked", "hidden", False)),
        ("toy>", (9, 9), ("unknown", "hidden", False)),
    ],
)
def test_it_takes_a_message_only_with_the_cursor_in_its_box(load, process, text, cursor, expected):
    toy = load(f"{TOY}[[rule]]\nactivity = 'blocked'\nline = 'y/n] $'\n{IDLE}")
    seen = toy.observe(process, Screen(text, cursor))
    assert (seen.activity, seen.box, seen.takes_prompt) == expected


def test_a_reported_status_gives_an_activity_and_lets_no_message_through(load, process):
    toy = load(f"{TOY}[[rule]]\nactivity = 'idle'\nstatus = 'idle'")
    reporting = dataclasses.replace(process, statuses=[ProgramStatus("idle")])
    seen = [toy.observe(each, Screen("Sure?", (0, 6))) for each in (process, reporting)]
    assert [(s.activity, s.takes_prompt) for s in seen] == [("unknown", False), ("idle", False)]


@pytest.mark.parametrize("name", ["codex", "qwen"])
def test_a_manifest_adds_rules_to_an_installed_agent(load, process, name):
    before = agents.load(Plugins(), name)
    after = load(f"box = {{ start = '^new> ' }}\n{IDLE}", name)
    assert {*vars(after)} >= {*vars(before)}
    new, busy = Screen("new> ", (0, 5)), Screen("new> ", (0, 5), "◐ busy")
    assert before.observe(process, new).activity == "unknown"
    assert after.observe(process, new)[:4] == ("idle", None, "empty", True)
    assert after.observe(process, busy).takes_prompt == (name != "qwen")  # whose sign that is
    with pytest.raises(BadPlugin, match="`typing` cannot be added"):
        load("[typing]", name)


def test_no_pattern_holds_muxcore_up(load, process, sandbox):
    text = "a" * 70 + "!"
    toy = load(
        f"{TOY}[typing]\nhide = '{SLOW}'\n{IDLE}screen = '{SLOW}'\n"
        f"{RECORD}kind = 'done'\nwhen = {{ a = '{SLOW}' }}"
    )
    path = sandbox.write("log", json.dumps({"a": text}) + "\n")
    for key, call in {
        "rule 1: `screen`": lambda: toy.observe(process, Screen(text, (0, 0))),
        "`typing`: `hide`": lambda: toy.keystrokes(text, literal=True),
        "`record`: entry 1": lambda: records.turns(toy, path),
    }.items():
        with pytest.raises(BackendError, match=f"toy.toml: {key}: .* takes too long"):
            call()


def test_a_record_is_found_by_its_id_and_read_by_its_fields(load, process, sandbox):
    toy = load(
        f"{TOY}{RECORD}kind = 'prompt'\nwhen = {{ q = true }}\ntext = 'q.*.words'\n"
        "[[record.entry]]\nkind = 'done'\nwhen = { a = 'A: (?P<said>.*)' }\ntext = 'said'\n"
        "[[record.entry]]\nkind = 'usage'\neach = 'used'\ninput = 'all - old'\ncache_read = 'old'"
    )
    lines = [{"q": [{"words": "H"}, {"words": "i"}]}, {"a": "A: Ho", "used": {"all": 9, "old": 2}}]
    path = sandbox.write("logs/today_a-1.jsonl", "".join(f"{json.dumps(x)}\n" for x in lines))
    assert toy.transcript(process) is None
    assert list(toy.candidates(process, 0)) == [str(path)]
    assert toy.transcript(dataclasses.replace(process, argv=["toy", "--id=a-1"])) == str(path)
    assert toy.conversation_id(str(path)) == "a-1"
    assert records.turns(toy, path) == [("Hi", "done", "Ho")]
    usage = records.usage(toy, path)
    assert (usage.input, usage.output, usage.cache_read) == (7, None, 2)
    path.write_text(path.read_text() + '{"new": 1}\n')
    assert records.verdict(toy, path) == "park"


def test_the_variables_of_a_shell_tool_are_dropped_only_inside_it(load):
    load(f"{TOY}[shell]\nmark = 'TOY'\nvariables = ['TOY_*']\nsettings = ['PAGER']")
    env = {"TOY_ID": "1", "PAGER": "cat"}
    assert without_agent(env, []) == env
    assert without_agent(env | {"TOY": "1"}, [{"PAGER": "less"}]) == {"PAGER": "less"}


@pytest.mark.parametrize(
    ("found", "tested", "expected"),
    [
        ("0.10.0", "0.9.9", True),
        ("1.0.0", "0.73.1 and 1.10.0", False),
        ("3.40.1", "3.40", False),
        ("2.0.0-beta.1", "2.0.0", False),
        ("", "1.0", False),
        ("1.0", None, False),
    ],
)
def test_an_agent_is_newer_than_every_version_that_was_tested(found, tested, expected):
    assert agents.is_newer(found, tested) == expected
