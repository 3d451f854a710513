"""Defaults, items, agents and services in a plan, and its JSON Schema."""

import json
import re
import tomllib
from pathlib import Path

import jsonschema
import pytest
from support.plans import job, step, toml

import muxcore
from muxcore.model.plans import Ready, Step
from muxcore.plans import schema
from muxcore.plans.loader import load_plan
from muxcore.verbs.schema import PlanSchema

AGENT = {"name": "s", "agent": "claude", "prompt": "Go"}
MANUAL = Path(__file__).parents[2] / "docs/plans.md"


@pytest.fixture
def load(sandbox):
    def load(*jobs, **top):
        lines = [f"{key} = {toml(value)}\n" for key, value in {**top, "job": jobs}.items()]
        return load_plan(sandbox.write("p.toml", "".join(lines)))

    return load


def test_a_released_plan_means_what_it_meant(load):
    command = "echo {item}"
    [plain] = load(job("{item}", step("s", command, timeout="2s", retries=1))).jobs.values()
    assert (plain.name, plain.steps[0].command) == ("{item}", ("sh", "-c", command))
    released = "663ff37b66e08cb96e06d96b6e6604216ee67432ae581ddce20ab992373a842e"  # from 0.1.0
    assert plain.steps[0].digest() == released


def test_defaults_fill_in_only_where_they_can_apply(load):
    defaults = {
        "agent": "claude",
        "args": ["-x"],
        "on_fail": "continue",
        "verify": ["t"],
        "retries": 2,
    }
    steps = [
        {"name": "a", "prompt": "Go"},
        step("b", ["b"], retries=0),
        step("c", ["c"], ready={"port": 1}),
    ]
    assert load(job("j", *steps), defaults=defaults).jobs["j"].steps == (
        Step(
            "a", (), ("t",), retries=2, on_interrupt="continue", on_fail="continue",
            agent="claude", prompt="Go", args=("-x",),
        ),
        Step("b", ("b",), ("t",)),
        Step("c", ("c",), retries=2, ready=Ready(port=1)),
    )  # fmt: skip


@pytest.mark.parametrize("item", ["$(touch x)", "../x", "--force", "{item}", "~", "a.*"])
def test_an_item_is_text_wherever_it_goes(load, sandbox, item):
    argv = ["sh", "-c", 'echo "$1"', "sh", "{item}"]
    each = step("s", argv, cwd="{item}", env={"cwd": "{item}"}, ready={"output": "^{item}$"})
    [made] = load(job("j-{item}", each, each=[item], env={"A": "<{item}>"})).jobs.values()
    [only] = made.steps
    assert (made.name, made.item, made.env) == (f"j-{item}", item, {"A": f"<{item}>"})
    assert (only.command[-1], only.env) == (item, {"cwd": item})
    assert only.cwd == ("./~" if item == "~" else item)
    assert re.search(only.ready.output, item) and not re.search(only.ready.output, "abc")


def with_items(*steps, **keys):
    return {**job("j{item}", *steps or [step("s")], each=["a", "b"]), **keys}


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (with_items(step("s", "echo {item}")), "job 'j{item}', step 's': `command` has {item}"),
        (with_items(step("s", verify="test '{item}'")), "`verify` has {item}"),
        (with_items(step("s", continue_with="go {item}")), "`continue_with` has {item}"),
        (with_items(step("s", ready={"command": "ping {item}"})), "`ready` has {item}"),
        (
            with_items(step("s", ["env", "A=1", "/bin/bash", "-lc", "--", "{item}"])),
            "a shell reads",
        ),
        (with_items(each=["a", "a"]), "`each` has 'a' twice"),
        (with_items(each=[]), "`each` must be a list of one or more"),
        (with_items(name="j"), "`name` is the same for every item"),
        (with_items(worktree="fix"), "`worktree` is the same for every item"),
        (with_items(each=["a:b"]), "job 'ja:b': `name` holds a colon"),
        (with_items(each=["a\n"]), "printable"),
        (
            with_items(each=["../x"], worktree="fix/{item}"),
            "job 'j../x': `worktree`: git allows no",
        ),
        (with_items(each=["--force"], worktree="{item}"), "`worktree`: git allows no"),
        (job("j", step("s", on_fail="continue")), '`on_fail` is "continue", which needs'),
        (job("j", step("s", prompt="Go")), "are for an agent"),
        (job("j", {"name": "s", "agent": "claude"}), "`prompt` is missing"),
        (job("j", {**AGENT, "command": ["x"]}), "needs `interactive = true`"),
        (job("j", step("s", agent="claude", args=["-x"])), "`args` adds to"),
        (job("j", step("s", ready={})), "`ready` must be a table with any of"),
        (job("j", step("s", ready={"prot": 1})), "`ready`: unknown key 'prot'. Did you mean"),
        (job("j", step("s", ready={"port": 0})), "`port` must be a whole number"),
        (job("j", step("s", ready={"output": "("})), "no regular expression"),
        (job("j", step("s", ready={"port": 1}), step("t")), "step 's': `ready` makes it a service"),
        (job("j", step("s", ready={"port": 1}, verify="x")), "`verify` would never run"),
        (job("j", step("s", retry_delay="soon")), "bad `retry_delay`"),
        (job("j", step("s", start_timeout=0)), "`start_timeout` must not be 0"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_bad_input_is_refused_by_place(load, bad, message):
    with pytest.raises(muxcore.BadInput, match=re.escape(message)):
        load(bad)


def test_an_unknown_agent_is_refused_before_anything_starts(load):
    plan = load(job("first"), job("j", {**AGENT, "agent": "clod"}), backend="pty")
    with pytest.raises(muxcore.BadInput, match="job 'j', step 's': `agent`: unknown agent 'clod'"):
        muxcore.up(plan.path)
    assert muxcore.index(all=True) == muxcore.Index((), ())


@pytest.fixture(scope="module")
def validator(tmp_path_factory):
    schema = json.loads(muxcore.Client(tmp_path_factory.mktemp("state")).call(PlanSchema()))
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


SAMPLES = [
    True,
    -1,
    0,
    7,
    70000,
    1.5,
    "",
    "90s",
    "continue",
    "split",
    [],
    ["a"],
    [1],
    {},
    {"port": 1},
]
TABLES = {"TOP": schema.TOP, "JOB": schema.JOB, "STEP": schema.STEP, "READY": schema.READY}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_each_keys_schema_and_reader_agree(table):
    for key, (kind, _) in table.items():
        for value in SAMPLES if key not in ("job", "step") else ():
            try:
                is_read = kind.read(value, key) is not None
            except muxcore.BadInput:
                is_read = False
            assert jsonschema.Draft7Validator(kind.schema).is_valid(value) == is_read, (key, value)


def test_the_manual_lists_each_tables_keys_and_no_others():
    def rows(header):
        table = MANUAL.read_text().partition(f"| {header} |")[2].partition("\n\n")[0]
        return [line.split("|")[1:3] for line in table.splitlines()[2:]]

    listed = [[key.strip(" `") for key, _ in rows("Condition")]]
    for where, names in rows("Where"):
        listed += [[]] if where.strip() else []
        listed[-1] += re.findall(r"`(\w+)`", names)
    tables = (schema.READY, schema.TOP, schema.JOB, schema.STEP)
    assert list(map(sorted, listed)) == list(map(sorted, tables))


def test_the_manuals_plans_fit_the_schema(validator, sandbox):
    plans = re.findall(r"```toml.*\n((?s:.*?))```", MANUAL.read_text())
    assert len(plans) > 2
    for text in plans:
        validator.validate(tomllib.loads(text))
        load_plan(sandbox.write("p.toml", text))
    assert not validator.is_valid({"job": [job("j", step("s", timeuot=1))]})


@pytest.mark.parametrize(
    "argv",
    [
        ["sh", "-c", "-o", "errexit", "echo {item}"],
        ["bash", "-c", 'exec "$@"', "-", "sh", "-c", "echo {item}"],
        ["pwsh", "-Command", "echo", "{item}"],
    ],
)
def test_an_item_is_refused_in_a_script_that_is_not_the_next_word(sandbox, argv):
    plan = sandbox.write("p.toml", f"job = [{toml(job('j', step('s', argv), each=['a']))}]")
    with pytest.raises(muxcore.BadInput, match="a string that a shell reads"):
        load_plan(plan)
