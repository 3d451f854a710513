"""The real pi, in both of its versions, with commands and transcripts named by hand."""

import re
import subprocess
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from support.plans import job as job_of
from support.plans import kinds
from support.real_agents import pi

import muxcore
from muxcore.messages import to_program
from muxcore.system.processes import ProcessId
from muxcore.testing import wait_until
from muxcore.testing.mock_model import Refuse, Run, Say

PI = ["pi", "--offline", "--session", "s.jsonl"]
STEP = {
    "command": [*PI, "-p", "Fix it"],
    "continue_with": [*PI, "-p"],
    "on_interrupt": "continue",
    "transcript": "s.jsonl",
    "verify": "test -e fixed",
}


@pytest.fixture(params=pi.PROGRAMS)
def model(model, sandbox, request):
    pi.configure(sandbox, model, version=request.param, asks=False)
    return model


def kill_with_its_runner(job):
    """Only those two, so that a tool lives on."""
    agent = psutil.Process(job.launch().status().pid)
    for process in (agent.parent(), agent):
        process.kill()


@pytest.mark.sample("0.73.1")
def test_killed_while_the_model_answers_a_later_turn_it_continues(model, harness):
    model.script(
        Run("echo once >> first"), Say("Let me think", hold=True), Run("touch fixed"), Say("Done")
    )
    job = harness.drive_job(STEP)
    wait_until(lambda: len(model.requests) == 2, "the second turn")
    harness.sandbox.end_processes()
    assert job.run.resume().state == "done"
    assert kinds(job) == ["command", "continue", "verify"]
    assert model.requests[-1].prompts == ["Fix it", "continue"]
    assert harness.sandbox.read("first") == "once\n"


@pytest.mark.sample("1.10.0")
def test_killed_during_a_tool_it_parks_and_a_message_finishes_it(model, harness):
    model.script(Run("echo $$ > tool; exec sleep 600"), Run("touch fixed"), Say("Done"))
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
    assert job.wait(60).state == "done"
    assert kinds(job) == ["command", "continue", "verify"]
    assert model.requests[-1].prompts == ["Fix it", " @tool died; go on"]


@pytest.mark.sample("0.73.1")
def test_an_interactive_pi_is_steered_and_awaited(model, harness, monkeypatch):
    model.script(Say("First answer"), Say("Second answer"), Say("Third answer"))
    launch = harness.launch(*PI, name="agent")
    sent = harness.cli("send", "agent", "--when-ready", "--timeout", "90", "Hello,\npi")
    assert (sent.returncode, sent.stdout.split()[1]) == (0, "delivered")
    assert harness.cli("wait", "agent", "--idle", "3s", "--timeout", "90").returncode == 0
    assert "First answer" in launch.capture()

    long = "é漢🙂 ./word\n\n" * 5000 + "end"
    assert launch.send(long, timeout=90).state == "delivered"
    wait_until(lambda: len(model.requests) == 2, "the second request")
    assert model.requests[-1].prompts == ["Hello,\npi", long]
    launch.wait(90, idle=1)

    # With pieces as small as on macOS, pi would put a space before one that began with the slash.
    # It would also take an Enter straight after the backslash for a newline.
    monkeypatch.setattr(to_program, "PIECE_BYTES", 992)
    path = "a" * 992 + "/b\\"
    assert launch.send(path).state == "delivered"
    wait_until(lambda: len(model.requests) == 3, "the third request")
    assert model.requests[-1].prompts[-1] == path


@pytest.mark.sample("1.10.0")
def test_the_plan_in_the_manual_runs(model, harness):
    page = (Path(__file__).parents[3] / "docs/unattended.md").read_text()
    plan = re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1]
    harness.sandbox.write("plan.toml", plan)
    (harness.home / tomllib.loads(plan)["job"][0]["cwd"]).mkdir()
    harness.sandbox.script("make", "test -e fixed")  # a stand-in for the project's tests
    model.script(Run("touch fixed"), Say("Done"))
    assert muxcore.run(harness.path, backend="tmux").state == "done"


@pytest.mark.sample("0.73.1")
def test_it_is_followed_through_typing_by_hand_new_and_a_neighbour(model, harness):
    launch = harness.launch("pi")
    wait_until(lambda: launch.status().activity == "idle", "pi to start")
    launch.keys("h", "i", "Enter")
    first = wait_until(lambda: launch.status().conversation, "the typed prompt to be found")
    assert launch.send("/new").state == "delivered"

    own = model.script(Say("Its own", hold=True), Say("A stranger's"))
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(launch.ask, "Who?", timeout=60)
        wait_until(own.reached.is_set, "the prompt")
        subprocess.run(["pi", "-p", "Who?"], cwd=harness.home, stdin=subprocess.DEVNULL, check=True)
        launch.status()
        own.release()
        assert asked.result().answer == "Its own"
    assert launch.status().conversation != first


@pytest.mark.sample("1.10.0")
def test_a_step_is_left_to_try_again_by_itself_after_a_short_outage(model, harness):
    model.script(Refuse(status=529), Say("Done"))
    job = harness.drive_job({"agent": "pi", "prompt": "Go"})
    assert (job.wait(60).state, kinds(job)) == ("done", ["command"])


@pytest.mark.sample("1.10.0")
def test_with_no_log_in_a_step_parks_at_once_also_on_screen(model, harness):
    (harness.home / ".pi/agent/models.json").unlink()
    step = {"name": "s", "agent": "pi", "prompt": "Go", "retries": 2}
    plan = harness.plan(
        job_of("a", step), job_of("b", step | {"interactive": True}), backend="tmux"
    )
    for parked in muxcore.up(plan).wait(60).jobs:
        assert ("No API key found" in parked.reason, len(parked.attempts)) == (True, 1), parked
