"""The released versions, from the repository's history: their state, examples and plugins."""

import itertools
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.examples import run_examples
from support.harness import FAULTY, await_end, cli_json, ending
from support.plans import held, job, step

import muxcore
from muxcore.testing import require, unavailable

FORMATS = {"d71f5a2": 3, "942c9e9": 6}  # each release, and that of its journal
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module", params=FORMATS)
def released(request, tmp_path_factory):
    """A folder that is named after the commit that it holds."""
    require("git")
    folder = tmp_path_factory.mktemp("released") / (commit := request.param)
    folder.mkdir()
    archive = subprocess.run(["git", "-C", ROOT, "archive", commit], capture_output=True)
    if archive.returncode:
        unavailable(f"this checkout lacks commit {commit}")
    subprocess.run(["tar", "-xC", folder], input=archive.stdout, check=True)
    return folder


@pytest.fixture
def old(harness, released):
    """Runs the released command line, and gives its JSON."""
    path = ":".join(map(str, [released, *released.glob("backends/*"), *released.glob("agents/*")]))

    def run(verb, *words):
        argv = [sys.executable, "-P", "-m", "muxcore", verb, "--json", *words]
        done = subprocess.run(argv, env={**os.environ, "PYTHONPATH": path}, capture_output=True)
        return json.loads(done.stdout)

    def python(code):
        env = {**os.environ, "PYTHONPATH": path}
        subprocess.run([sys.executable, "-P", "-c", code], env=env, check=True)

    run.python = python
    run.format = FORMATS[released.name]
    return run


def park_with_a_message(harness, old):
    plan = harness.plan(job("j", step("a"), step("b", ["false"], continue_with=["log"])))
    assert old("run", plan)["state"] == "parked"
    assert old("send", f"{plan}:j", "mended")["state"] == "queued"
    assert harness.sql("PRAGMA user_version") == [(old.format,)]


def holds(new, earlier):
    """Whether a document has all that an earlier one had. Advice may be worded anew."""
    if isinstance(earlier, dict):
        return all(holds(new[key], value) for key, value in earlier.items() if key != "action")
    if isinstance(earlier, list):
        return len(new) == len(earlier) and all(map(holds, new, earlier))
    return new == earlier


def test_its_state_opens_whole_with_its_runners_and_relays_alive(harness, old):
    backends = ("tmux", "pty") if old.format > 3 else ("tmux",)  # 0.1's relays are not supported
    for backend in backends:
        old("launch", "--backend", backend, "--name", backend, "--", "sh", "-c", "read a; exit $a")
    park_with_a_message(harness, old)
    before = old("status")
    assert holds(json.loads(harness.cli("status", "--json").stdout), before)
    for launch in map(muxcore.get, backends):
        assert launch.send("7").state == "delivered"
        assert ending(launch) == ("exited", 7)
        assert launch.id in launch.capture()
        launch.close()
    assert "muxcore resume" not in harness.status().jobs[0].action
    assert harness.run().resume().state == "done"
    assert harness.log() == ["a", "mended"]


def test_its_driver_finishes_a_run_whose_journal_is_migrated_under_it(harness, old):
    old("run", "--detach", harness.plan(job("j", held("a"), step("b")), job("c")))
    harness.await_step("a")
    assert harness.status().state == "running"
    harness.release("a")
    assert (harness.run().wait(60).state, harness.log()) == ("done", ["a", "b", "c"])


def test_its_command_that_outlived_its_driver_is_adopted(harness, old):
    run = old("run", "--detach", harness.plan(job("j", held("a"), step("b"))))
    harness.await_step("a")
    os.kill(run["owner"], signal.SIGKILL)
    await_end(run["owner"])
    muxcore.add(harness.path, ["log", "c"], name="c", needs=["j"])
    harness.release("a")
    assert (harness.run().wait(60).state, harness.log()) == ("done", ["a", "b", "c"])


def test_its_done_plan_stays_done_through_a_prune(harness, old):
    run = old("run", harness.plan(job("a")))
    assert run["id"] in muxcore.prune()
    assert muxcore.run(harness.plan(job("a"), job("b"))).state == "done"
    assert harness.log() == ["a", "b"]


@pytest.mark.parametrize("released", ["942c9e9"], indirect=True)
def test_its_added_job_keeps_its_variables_and_loses_its_callers_environment(harness, old):
    os.environ["A"] = "given"
    command = ("sh", "-c", "log $A; false")
    old("add", "q", "--name", "j", "--key", "k", "--env", "A", "--wait", "--", *command)
    old("wait", "q")
    muxcore.add("q", command, name="j", key="k", env={"A": "given"})
    del os.environ["A"]
    muxcore.prune()
    assert not list(harness.sandbox.state_dir.glob("drivers/*.env"))
    assert (muxcore.retry("q:j").wait(60).state, harness.log()) == ("parked", ["given"] * 2)


@pytest.mark.parametrize("released", ["942c9e9"], indirect=True)
def test_its_keys_and_the_options_of_its_added_jobs_are_carried_over(harness, old):
    launch = ("launch", "--key", "k", "--name", "n", "--", "sh", "-c", "cat >> ~/log")
    options = ("--no-log", "--session", "side", "--key", "k", "--backend", "tmux")
    add = ("add", "q", "--name", "j", *options, "--", "sh", "-c", "log j; false")
    launch_id, run_id = old(*launch)["id"], old(*add)["id"]
    old("wait", "q")
    old.python("""
from muxcore.client import Client, queueing, talking
Client().call(talking.Send("n", "sent", key="k"))
Client().call(talking.Keys("n", ("x", "Enter"), key="k"))
Client().call(queueing.Retry("q:j", key="k"))
""")
    old("wait", "q")
    assert harness.sql("PRAGMA user_version") == [(old.format,)]

    for words, made in ((launch, launch_id), (add, run_id)):
        status, repeat = cli_json(*words)
        assert (status, repeat.get("id")) == (0, made), repeat
        assert cli_json(*words[:-1], "true")[0] == 3
    muxcore.get("n").send("sent", key="k")
    muxcore.get("n").keys("x", "Enter", key="k")
    muxcore.retry("q:j", key="k").wait(60)
    muxcore.get("n").send("end")
    harness.await_step("end")
    assert sorted(harness.log()) == ["end", "j", "j", "sent", "x"]

    muxcore.retry("q:j").wait(60)
    again = muxcore.get("q:j").launch()
    assert f"side {again.status().pane}" in harness.panes("#{session_name} #{pane_id}")
    assert not (harness.sandbox.state_dir / "launches" / again.id / "log").exists()


def test_a_migration_killed_at_any_write_loses_nothing(harness, old):
    park_with_a_message(harness, old)
    before, dump = old("status"), harness.dump()
    for number in itertools.count():
        status = harness.start("kill_at_statement", number, "status", program=FAULTY).wait()
        if harness.sql("PRAGMA user_version") != [(old.format,)]:
            break
        assert (status, harness.dump()) == (-signal.SIGKILL, dump)
    assert number > 2
    assert holds(json.loads(harness.cli("status", "--json").stdout), before)
    last = dict(harness.sql("SELECT ref, type FROM events WHERE type NOT LIKE 'message.%'"))
    assert sorted(last.values()) == ["job.parked", "launch.exited", "launch.exited", "run.parked"]


@pytest.mark.parametrize("page", ["README.md", "docs/cli.md", "docs/plans.md", "docs/python.md"])
def test_its_examples_run(sandbox, released, page):
    require("tmux")
    run_examples(sandbox, released / page)


@pytest.mark.parametrize("plugin", ["backends/zellij", "docs/muxcore-screen"])
def test_its_plugins_launch(harness, released, plugin):
    if (released.name, plugin) == ("d71f5a2", "backends/zellij"):
        pytest.skip("it imports `Invitation`, whose removal the changelog names")
    require(name := "zellij" if "zellij" in plugin else "screen")
    os.environ["PYTHONPATH"] = str(released / plugin)
    where = f"import muxcore_{name} as plugin; assert plugin.__file__.startswith('{released}')"
    command = ("sh", "-c", "exit 7")
    done = harness.cli("launch", "--backend", name, "--wait", "--", *command, preamble=where)
    assert done.returncode == 7, done.stderr
