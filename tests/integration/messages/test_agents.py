"""The core's side of agents, on stand-ins: finding one, and dealing with one that is strange."""

import itertools
import os
import sys
import time

import pytest
from support.plugins import install
from support.programs import EDITOR

import muxcore
from muxcore.agent_protocol import Observation
from muxcore.agents import activity
from muxcore.agents.detection import recognised
from muxcore.plugins import Plugins, agents
from muxcore.screen import Screen
from muxcore.testing import wait_until
from muxcore.verbs.keys import Keys
from muxcore.verbs.send import Send


@pytest.fixture
def strange_codex(harness):
    """A stand-in for a version of Codex that looks like none before it."""
    version = "import sys\nif '--version' in sys.argv: sys.exit(print('codex 9.8.7') or 0)\n"
    return harness.sandbox.python_script("codex", version + EDITOR)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("claude --model opus", "claude"),
        ("env -u A B=1 /opt/bin/codex", "codex"),
        ("npx -y @anthropic-ai/claude-code@latest", "claude"),
        ("npx --package x -- gemini", "gemini"),
        ("pnpm dlx opencode-ai", "opencode"),
        ("node --no-warnings /usr/lib/node_modules/@openai/codex/bin/codex.js", "codex"),
        ("npx @earendil-works/pi-coding-agent", "pi"),
        ("npx @mariozechner/pi-coding-agent", "pi"),
        ("env AGENT=claude make", None),
        ("python3 -m pi", None),
        ("man claude", None),
    ],
)
def test_an_agent_is_recognised_behind_what_starts_it(command, name):
    match = recognised(agents.load_all(Plugins()), command.split())
    assert (match and match[0]) == name


@pytest.mark.sample("starting-idle", "unknown-working", "unknown-blocked")
@pytest.mark.parametrize("steady", ["idle", "working", "blocked"])
@pytest.mark.parametrize("half_drawn", ["starting", "unknown"])
def test_a_screen_with_no_known_sign_is_believed_only_if_it_stays(
    harness, strange_codex, monkeypatch, steady, half_drawn
):
    next_looks = []

    def observe(*_):
        return Observation(next_looks.pop() if next_looks else steady)

    monkeypatch.setattr("muxcore_codex.agent.Codex.observe", observe)
    launch = harness.launch("codex", "log")
    wait_until(lambda: launch.status().activity == steady, "the agent to be seen")
    next_looks.extend([half_drawn] * 3)
    assert (launch.status().activity, next_looks) == (steady, [])
    next_looks.extend([half_drawn] * 20)  # an open dialog gets longer, as it may have been resized
    assert launch.status().activity == half_drawn


def test_a_strange_version_is_unknown_and_gets_text_only_by_force(harness, strange_codex):
    launch = harness.launch("sh", "-c", "sleep 1; codex log; true")
    with pytest.raises(muxcore.TimedOut):  # sent before the script has started the agent
        launch.send("early", when_ready=True, timeout=4)
    wait_until(lambda: launch.status().activity == "unknown", "the activity to be unknown")
    assert launch.status().agent == "codex"
    done = harness.cli("send", launch.id, "refused", "--timeout", "1s")
    assert done.returncode == 124
    assert all(word in done.stderr for word in ("codex plugin", "9.8.7", "--force"))
    assert harness.cli("send", launch.id, "forced", "--force").returncode == 0
    assert harness.await_log(1) == ["forced"]


BLIND_PLUGIN = """
import muxcore, muxcore.agent_protocol as protocol
class Odd:
    def recognises(self, argv): 1 / 0
@muxcore.hookimpl
def muxcore_agent(): return protocol.AgentSpec("odd", 1, Odd, "odd")
"""
IDLE = "Done\n\n\u203a Ask Codex to do anything\n\n  model · folder"
ASKING = "[ ! ] Action Required"
SCREENS = {
    "idle": Screen(IDLE, (2, 2)),
    "working": Screen(IDLE, (2, 2), "\u280b"),
    "old title": Screen(IDLE, (2, 2), ASKING),
    "half": Screen("Run", (0, 0), ASKING),
    "run": Screen("Run it?", (0, 0), ASKING),
    "edit": Screen("Edit it?", (0, 0), ASKING),
    "11": Screen("Close issue-11?", (0, 0), ASKING),
    "12": Screen("Close issue-12?", (0, 0), ASKING),
}


@pytest.mark.parametrize(
    ("shown", "reported"),
    [
        (["run", "run", "old title", "idle"], ["Run it?"]),
        (["idle", "old title", "half", "run"], ["Run it?"]),
        (["run", "run", "half", "edit"], ["Run it?", "Edit it?"]),
        (["11", "11", "12", "12"], ["Close issue-11?", "Close issue-12?"]),
    ],
)
def test_a_screen_caught_between_two_states_calls_nobody(
    harness, strange_codex, monkeypatch, shown, reported
):
    launch = harness.launch("codex", "log")
    wait_until(lambda: launch.status().agent, "the agent to be found")
    screens = itertools.chain(shown, itertools.repeat(shown[-1]))  # a stand-in for its pane
    monkeypatch.setattr(activity, "screen_of", lambda *_: SCREENS[next(screens)])
    for _ in shown:
        launch.status()
    events = muxcore.events(launch.id, only=["agent.blocked"])
    assert [event.dialog for event in events] == reported


@pytest.mark.parametrize(
    ("words", "first"), [(["Fix it"], "starting"), (["--model", "large"], "idle")]
)
def test_an_agent_is_not_idle_before_it_takes_the_prompt_in_a_users_command(
    harness, strange_codex, monkeypatch, words, first
):
    monkeypatch.setattr(activity, "screen_of", lambda *_: SCREENS["idle"])
    launch = harness.launch("codex", *words)
    assert launch.wait(60, until="idle").activity == "idle"
    assert next(muxcore.events(launch.id, only=["agent"])).type == f"agent.{first}"


def test_an_agent_that_fell_silent_at_work_is_looked_at_again(harness, monkeypatch):
    """A plugin may give a dialog some seconds to be drawn, and report it only then."""
    harness.sandbox.script("codex", "echo up; sleep 999")
    launch = harness.launch("codex")
    wait_until(lambda: launch.logs().output == "up\n", "its last output")
    log = harness.sandbox.state_dir / "launches" / launch.id / "log"
    os.utime(log, (time.time() - 3,) * 2)
    monkeypatch.setattr(activity, "screen_of", lambda *_: SCREENS["working"])
    wait_until(lambda: muxcore.index().launches[0].activity == "working", "it to be at work")
    monkeypatch.setattr(activity, "screen_of", lambda *_: SCREENS["run"])
    assert muxcore.index().launches[0].activity == "blocked"


@pytest.mark.parametrize("fault", ["1 / 0", BLIND_PLUGIN], ids=["import", "recognises"])
@pytest.mark.parametrize("named", [True, False])
def test_an_agent_whose_plugin_is_broken_gets_text_only_by_force(harness, fault, named):
    harness.sandbox.python_script("odd", EDITOR)
    install(harness.sandbox, "odd", BLIND_PLUGIN, group="muxcore.agents")
    agent = ["--agent", "odd"] if named else []
    assert harness.cli("launch", "--name", "a", *agent, "--", "odd", "log").returncode == 0
    install(harness.sandbox, "odd", fault, group="muxcore.agents")
    done = harness.cli("send", "a", "refused", "--timeout", "3s")
    assert done.returncode in (3, 124), done.stderr
    assert "odd" in done.stderr and "--force" in done.stderr
    assert harness.cli("send", "a", "forced", "--force").returncode == 0
    assert harness.await_log(1) == ["forced"]


def test_agent_none_is_typed_at_like_any_program(harness, strange_codex):
    launch = harness.launch("codex", "log", agent="none")
    assert launch.send("hello", when_ready=True).state == "delivered"
    assert (launch.status().agent, launch.status().activity) == (None, None)


def test_a_named_agent_is_guarded_even_if_no_process_is_recognised(harness):
    launch = harness.launch("editor", "log", agent="claude")
    with pytest.raises(muxcore.TimedOut):
        launch.send("hello", timeout=2)
    assert launch.status().activity in ("starting", "unknown")


@pytest.mark.parametrize("name", ["claude", "codex", "gemini", "opencode", "pi"])
def test_a_given_command_is_not_changed_and_no_settings_are_written(harness, name):
    harness.sandbox.script(name, 'printf "%s\\n" "$@" > new; mv new given; sleep 999')
    launch = harness.launch(name, "--model", "two words", agent=name)
    harness.await_file("given")
    assert launch.status().agent == name
    assert harness.sandbox.read("given") == "--model\ntwo words\n"
    assert not [*harness.home.glob(f".{name}*"), *harness.home.glob(f".config/{name}")]


def test_an_agents_flags_alone_are_no_command(harness):
    done = harness.cli("launch", "--agent", "claude", "--", "--model", "opus")
    assert (done.returncode, harness.launches()) == (2, [])
    assert "-- claude" in done.stderr


def test_a_prompt_is_typed_at_a_program_that_is_no_agent(harness):
    harness.launch("editor", "log", prompt="hello", agent="none")
    assert harness.await_log(1) == ["hello"]


def test_an_agent_that_a_program_runs_for_itself_is_not_the_launchs(harness):
    harness.sandbox.script("claude", "touch started; sleep 999")
    code = "import subprocess as s; s.Popen('claude', stdin=s.PIPE); input()"
    launch = harness.launch(sys.executable, "-c", code)
    harness.await_file("started")
    assert launch.status().agent is None


def test_a_repeat_under_a_key_types_nothing_again(harness):
    launch = harness.editor()
    call = launch.client.call
    first = call(Send(launch.id, "once", key="k"))
    assert call(Send(launch.id, "once", key="k")) == first
    with pytest.raises(muxcore.Refused):
        call(Send(launch.id, "other", key="k"))
    with pytest.raises(muxcore.Refused, match=launch.id):
        call(Send(harness.launch("cat").id, "once", key="k"))
    for _ in range(2):
        call(Keys(launch.id, ("x",), key="k"))
    with pytest.raises(muxcore.Refused):
        call(Keys(launch.id, ("y",), key="k"))
    launch.send("end")
    assert harness.await_log(2) == ["once", "<key x>end"]


def test_a_message_that_was_never_typed_leaves_its_key_free(harness):
    launch = harness.editor("start")
    with pytest.raises(muxcore.TimedOut):
        launch.client.call(Send(launch.id, "late", when_ready=True, timeout=0.5, key="k"))
    harness.allow("start")
    launch.client.call(Send(launch.id, "late", when_ready=True, key="k"))
    assert harness.await_log(1) == ["late"]
