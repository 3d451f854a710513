"""Reading a plan, and refusing a bad one before anything starts."""

import json
import re

import pytest

import muxcore
from muxcore.plans import loader
from muxcore.plans.loader import load_plan

GOOD = '''\
parallel = 2

[[job]]
name = "café"
cwd = "../elsewhere"
env = { MODE = "fast" }

[[job.step]]
name = "bâtir"
command = """
make
make test"""
timeout = "90s"

[[job]]
name = "ship"
needs = ["café"]

[[job.step]]
name = "push"
command = ["git", "push"]
'''


def test_a_plan_is_read(sandbox):
    plan = load_plan(sandbox.write("plans/p.toml", GOOD))
    first, second = plan.jobs.values()
    assert (plan.parallel, second.needs) == (2, ("café",))
    assert (first.cwd, first.env) == (str(sandbox.home / "elsewhere"), {"MODE": "fast"})
    assert (first.steps[0].command, first.steps[0].timeout) == (("sh", "-c", "make\nmake test"), 90)


@pytest.mark.parametrize("text", [GOOD.replace("\n", "\r\n"), "\ufeff" + GOOD, GOOD.rstrip()])
def test_how_a_plan_was_saved_makes_no_difference(sandbox, text):
    assert load_plan(sandbox.write("p.toml", text)) == load_plan(sandbox.write("p.toml", GOOD))


SECOND_PUSH = '[[job.step]]\nname = "push"\ncommand = "true"\n[[job.step]]\nname = "push"'


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("timeout", "timeuot", "job 'café', step 'bâtir': unknown key 'timeuot'. Did you mean"),
        ("needs", "need", "job 'ship': unknown key 'need'. Did you mean 'needs'?"),
        ("parallel", "paralel", "unknown key 'paralel'"),
        ("parallel = 2", 'parallel = "2"', "`parallel` must be a whole number"),
        ("parallel = 2", "parallel = 0", "`parallel` must be a whole number from 1"),
        ("parallel = 2", "parallel = true", "`parallel` must be a whole number"),
        ("parallel = 2", "parallel = ", "line 1"),
        ("parallel = 2", 'backend = "tmuks"', "`backend`: "),
        ('"90s"', '"soon"', "step 'bâtir': bad `timeout` 'soon'"),
        ('"90s"', "nan", "bad `timeout`"),
        ('"90s"', "0", "`timeout` must not be 0"),
        ('timeout = "90s"', "retries = -1", "step 'bâtir': `retries` must be"),
        ('timeout = "90s"', 'interactive = "yes"', "`interactive` must be true or false"),
        ('timeout = "90s"', 'on_interrupt = "resume"', "`on_interrupt` must be one of"),
        ('timeout = "90s"', 'on_interrupt = "continue"', "needs `continue_with`"),
        ('timeout = "90s"', 'verify = ""', "`verify` must not be empty"),
        ('"fast"', "1", "job 'café': `env`: 'MODE' must be a string"),
        ('["git", "push"]', "[]", "job 'ship', step 'push': `command` must name a program"),
        ('["git", "push"]', '["sleep", 1]', "`command` must be a string or a list of strings"),
        ('["git", "push"]', r'"a\u0000"', "NUL"),
        ('command = ["git", "push"]', "", "step 'push': `command` is missing"),
        ('name = "push"', "", "job 'ship', step number 1: `name` is missing"),
        ('name = "push"', r'name = "a\u001b[2J"', "printable"),
        ('name = "ship"', 'name = "a:b"', "colon"),
        ('name = "ship"', 'name = "café"', "two jobs have the name 'café'"),
        ('[[job.step]]\nname = "push"', SECOND_PUSH, "job 'ship': two steps have the name 'push'"),
        ('[[job.step]]\nname = "push"', '[job.step]\nname = "push"', "written as [[job.step]]"),
        ('["café"]', '"café"', "job 'ship': `needs` must be a list"),
        ('["café"]', '["cafe"]', "job 'ship': `needs` names the unknown job 'cafe'. Did you mean"),
        ('["café"]', '["ship"]', "circular: 'ship' -> 'ship'"),
        ('cwd = "../elsewhere"', 'needs = ["ship"]', "circular"),
        (GOOD, "", "at least one `job`"),
    ],
    ids=lambda value: value[:16],
)
def test_a_bad_plan_is_refused_by_place(sandbox, old, new, message):
    path = sandbox.write("p.toml", GOOD.replace(old, new))
    with pytest.raises(muxcore.BadInput, match=f"^{path}.*{re.escape(message)}"):
        muxcore.run(path)
    assert muxcore.index(all=True) == muxcore.Index((), ())


EACH = "[[job]]\neach = {}\nname = '{{item}}'\nstep = [{{name = 's', command = ['{}']}}]"


def many(jobs, steps):
    body = "".join(f'[[job.step]]\nname="s{n}"\ncommand="x"\n' for n in range(steps))
    return "".join(f'[[job]]\nname="j{n}"\n{body}' for n in range(jobs))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: many(loader.MOST_JOBS + 1, 1).encode(), "over 2,000 jobs"),
        (lambda: many(1, loader.MOST_STEPS + 1).encode(), "over 20,000 steps"),
        (lambda: b"#" * (loader.LARGEST_FILE + 1), "over 8 MiB"),
        (lambda: b"a = " + b"[" * 100_000, "not valid TOML"),
        (lambda: GOOD.encode("utf-16"), "not UTF-8"),
        (lambda: b"a." * 40_000 + b"a = 1", "a dotted key"),
        (lambda: b"[" + b"'a' . " * 100_000 + b"a]", "a dotted key"),
        (lambda: b"[[a]]\n" * 1_000_000, "tables and lists"),
        (lambda: b"a = [" + b"1," * 2_000_000, "values"),
        (lambda: b'a = "' + b'\\"' * 1_000_000, "not valid TOML"),
        (lambda: b"'%s' = 1" % (b"k" * 100_000), "unknown key"),
        (lambda: b"['%s']\n" % (b"k" * 100_000) * 2, "not valid TOML"),
        (lambda: f"{GOOD}timeout = 0x{'f' * 100_000}".encode(), "key or number"),
        (lambda: f"{GOOD}timeout = '{'1' * 100_000}x'".encode(), "`timeout` must be"),
        (lambda: f'{GOOD}continue_with = "{" #" * 100_000}\\na;"'.encode(), "a comment"),
        (lambda: f"{GOOD}continue_with = '{'$( ' * 100_000})'".encode(), "a comment"),
        (lambda: EACH.format([*range(2001)], "a").encode(), "over 2,000 jobs"),
        (lambda: EACH.format([*range(2000)], "a" * 100_000).encode(), "over 32 MiB"),
        (lambda: EACH.format(["a" * 10**6], "{item}" * 10**5).encode(), "over 32 MiB"),
    ],
)
def test_a_file_that_cannot_be_a_plan_is_refused(tmp_path, make, message):
    (path := tmp_path / "p.toml").write_bytes(make())
    with pytest.raises(muxcore.BadInput, match=message) as refusal:
        load_plan(path)
    assert len(str(refusal.value)) < 600


@pytest.mark.parametrize(
    ("script", "completed"),
    [
        ("agent -p", 'agent -p "$@"'),
        ("cd x && agent 2>&1 --tag 'a|b #c;'\n", "cd x && agent 2>&1 --tag 'a|b #c;' \"$@\""),
        ("sh -c 'agent \"$1\"' sh", 'sh -c \'agent "$1"\' sh "$@"'),
        ('agent "it\'s $1" | tee log', 'agent "it\'s $1" | tee log'),
        *((bad, None) for bad in ("agent;", "agent &", "agent >", "agent # go", "agent | tee log")),
        ("agent | awk '{print $1}'", None),
        ("(make); A=$(date) agent $(cat f) >log", '(make); A=$(date) agent $(cat f) >log "$@"'),
        ("# don't stop\nagent done", '# don\'t stop\nagent done "$@"'),
        *((bad, None) for bad in ("(cd . && echo)", "{ agent; }", "if a; then b; fi 2>&1")),
        *((bad, None) for bad in ("agent; A=1", "cd x && exec", "agent <<E\nhi\nE", "agent 'x")),
    ],
)
def test_a_string_continue_with_has_a_place_for_the_message(sandbox, script, completed):
    path = sandbox.write("p.toml", f"{GOOD}continue_with = {json.dumps(script)}")
    if completed:
        assert load_plan(path).jobs["ship"].steps[0].continue_with == ("sh", "-c", completed, "sh")
    else:
        with pytest.raises(muxcore.BadInput, match="where the message belongs"):
            load_plan(path)
