"""The released version, from the repository's history: its state, its examples and its plugins."""

import itertools
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.examples import run_examples
from support.harness import FAULTY, ending
from support.plans import held, job, step

import muxcore
from muxcore.testing import require, unavailable

RELEASED = "d71f5a2"
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    require("git")
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASED], capture_output=True)
    if archive.returncode:
        unavailable(f"this checkout lacks commit {RELEASED}")
    subprocess.run(["tar", "-xC", folder], input=archive.stdout, check=True)
    return folder


@pytest.fixture
def old(harness, released):
    """Runs the released command line, and gives its JSON."""
    path = f"{released}:{released}/backends/tmux:{released}/backends/pty"

    def run(verb, *words):
        argv = [sys.executable, "-P", "-m", "muxcore", verb, "--json", *words]
        done = subprocess.run(argv, env={**os.environ, "PYTHONPATH": path}, capture_output=True)
        return json.loads(done.stdout)

    return run


def park_with_a_message(harness, old):
    plan = harness.plan(job("j", step("a"), step("b", ["false"], continue_with=["log"])))
    assert old("run", plan)["state"] == "parked"
    assert old("send", f"{plan}:j", "mended")["state"] == "queued"
    assert harness.sql("PRAGMA user_version") == [(3,)]


def holds(new, earlier):
    """Whether a document has all that an earlier one had. Advice may be worded anew."""
    if isinstance(earlier, dict):
        return all(holds(new[key], value) for key, value in earlier.items() if key != "action")
    if isinstance(earlier, list):
        return len(new) == len(earlier) and all(map(holds, new, earlier))
    return new == earlier


def test_its_state_opens_whole_with_its_runners_and_relays_alive(harness, old):
    for backend in ("tmux", "pty"):
        old("launch", "--backend", backend, "--name", backend, "--", "sh", "-c", "read a; exit $a")
    park_with_a_message(harness, old)
    before = old("status")
    assert holds(json.loads(harness.cli("status", "--json").stdout), before)
    for launch in map(muxcore.get, ("tmux", "pty")):
        assert launch.send("7").state == "delivered"
        assert ending(launch) == ("exited", 7)
        assert launch.id in launch.capture()
        launch.close()
    assert harness.run().resume().state == "done"
    assert harness.log() == ["a", "mended"]


def test_its_driver_finishes_a_run_whose_journal_is_migrated_under_it(harness, old):
    old("run", "--detach", harness.plan(job("j", held("a"), step("b")), job("c")))
    harness.await_step("a")
    assert harness.status().state == "running"
    harness.release("a")
    assert (harness.run().wait(60).state, harness.log()) == ("done", ["a", "b", "c"])


def test_a_migration_killed_at_any_write_loses_nothing(harness, old):
    park_with_a_message(harness, old)
    before, dump = old("status"), harness.dump()
    for number in itertools.count():
        status = harness.start("kill_at_statement", number, "status", program=FAULTY).wait()
        if harness.sql("PRAGMA user_version") != [(3,)]:
            break
        assert (status, harness.dump()) == (-signal.SIGKILL, dump)
    assert number > 10
    assert holds(json.loads(harness.cli("status", "--json").stdout), before)
    last = dict(harness.sql("SELECT ref, type FROM events WHERE type NOT LIKE 'message.%'"))
    assert sorted(last.values()) == ["job.parked", "launch.exited", "launch.exited", "run.parked"]


@pytest.mark.parametrize("page", ["README.md", "docs/cli.md", "docs/plans.md", "docs/python.md"])
def test_its_examples_run(sandbox, released, page):
    require("tmux")
    run_examples(sandbox, released / page)


@pytest.mark.parametrize("plugin", ["backends/zellij", "docs/muxcore-screen"])
def test_its_plugins_launch(harness, released, plugin):
    require(name := "zellij" if "zellij" in plugin else "screen")
    os.environ["PYTHONPATH"] = str(released / plugin)
    where = f"import muxcore_{name} as plugin; assert plugin.__file__.startswith('{released}')"
    command = ("sh", "-c", "exit 7")
    done = harness.cli("launch", "--backend", name, "--wait", "--", *command, preamble=where)
    assert done.returncode == 7, done.stderr
