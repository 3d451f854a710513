"""The real pi coding agent, offline, with a stand-in for its model."""

import json
import os
import re
import tomllib
from pathlib import Path

import psutil
import pytest
from support.messaging_model import HANG, Model, run, say
from support.plans import kinds

import muxcore
from muxcore.messages import keyboard
from muxcore.system.processes import ProcessId
from muxcore.testing import require, wait_until

PI = ["pi", "--offline", "--session", "s.jsonl"]
STEP = {
    "command": [*PI, "-p", "Fix it"],
    "continue_with": [*PI, "-p"],
    "on_interrupt": "continue",
    "transcript": "s.jsonl",
    "verify": "test -e fixed",
}


@pytest.fixture
def model(sandbox):
    require("pi")
    for name in [name for name in os.environ if re.search("^PI_|_PROXY$", name.upper())]:
        del os.environ[name]  # the sandbox puts them back
    with Model() as server:
        provider = {
            "baseUrl": f"http://127.0.0.1:{server.server_port}/v1",
            "api": "openai-completions",
            "apiKey": "none",
            "models": [{"id": "stand-in"}],
        }
        settings = {"defaultProvider": "local", "defaultModel": "stand-in"}
        sandbox.write(".pi/agent/models.json", json.dumps({"providers": {"local": provider}}))
        sandbox.write(".pi/agent/settings.json", json.dumps(settings))
        os.environ["PI_OFFLINE"] = "1"
        yield server


def kill_with_its_runner(job):
    """Only those two, so that a tool lives on."""
    agent = psutil.Process(job.launch().status().pid)
    for process in (agent.parent(), agent):
        process.kill()


def test_killed_while_the_model_answers_a_later_turn_it_continues(harness, model):
    model.script(run("echo once >> first"), HANG, run("touch fixed"), say("Done"))
    job = harness.drive_job(STEP)
    wait_until(lambda: len(model.requests) == 2, "the second turn")
    harness.sandbox.end_processes()
    assert job.run.resume().state == "done"
    assert kinds(job) == ["command", "continue", "verify"]
    assert model.heard() == ["Fix it", "continue"]
    assert harness.sandbox.read("first") == "once\n"


def test_killed_during_a_tool_it_parks_and_a_message_finishes_it(harness, model):
    model.script(run("echo $$ > tool; exec sleep 600"), run("touch fixed"), say("Done"))
    job = harness.drive_job(STEP)
    tool = ProcessId.of(int(wait_until(lambda: harness.sandbox.read("tool"), "the tool")))
    wait_until(lambda: "toolCall" in harness.sandbox.read("s.jsonl"), "the call to be written")
    harness.kill_driver(job)
    kill_with_its_runner(job)
    assert job.launch().wait(60).state == "lost"
    assert tool.find()
    written = harness.sandbox.read("s.jsonl")

    assert job.run.resume().state == "parked"
    assert "tool call with no result" in job.status().reason
    assert not tool.find()
    assert harness.sandbox.read("s.jsonl") == written

    assert harness.cli("send", job.ref, "@tool died; go on").returncode == 0
    assert harness.cli("resume", "plan.toml").returncode == 0
    assert kinds(job) == ["command", "continue", "verify"]
    assert model.heard() == ["Fix it", " @tool died; go on"]


def test_an_interactive_pi_is_steered_and_awaited(harness, model, monkeypatch):
    model.script(say("First answer"), say("Second answer"), say("Third answer"))
    launch = harness.launch(*PI, name="agent")
    sent = harness.cli("send", "agent", "--when-ready", "--timeout", "90", "Hello,\npi")
    assert (sent.returncode, sent.stdout.split()[1]) == (0, "delivered")
    assert harness.cli("wait", "agent", "--idle", "3s", "--timeout", "90").returncode == 0
    assert "First answer" in launch.capture()

    long = "é漢🙂 ./word\n\n" * 5000 + "end"
    assert launch.send(long, timeout=90).state == "delivered"
    wait_until(lambda: len(model.requests) == 2, "the second request")
    assert model.heard() == ["Hello,\npi", long]
    launch.wait(90, idle=1)

    # With pieces as small as on macOS, pi would put a space before one that began with the slash.
    # It would also take an Enter straight after the backslash for a newline.
    monkeypatch.setattr(keyboard, "PIECE_BYTES", 992)
    path = "a" * 992 + "/b\\"
    assert launch.send(path).state == "delivered"
    wait_until(lambda: len(model.requests) == 3, "the third request")
    assert model.heard()[-1] == path


def test_the_plan_in_the_manual_runs(harness, model):
    page = (Path(__file__).parents[3] / "docs/agents.md").read_text()
    plan = re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1]
    harness.sandbox.write("plan.toml", plan)
    (harness.home / tomllib.loads(plan)["job"][0]["cwd"]).mkdir()
    harness.sandbox.script("make", "test -e fixed")  # a stand-in for the project's tests
    model.script(run("touch fixed"), say("Done"))
    assert muxcore.run(harness.path, backend="tmux").state == "done"
