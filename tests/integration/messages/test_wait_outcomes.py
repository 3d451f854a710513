"""`wait --output` and `--until`: patterns that are slow, and things that end with no match."""

import asyncio
import json
import subprocess
import sys

import pytest
from support.harness import PATIENCE, finish
from support.mcp_client import connect, document
from support.plans import job, step

import muxcore
from muxcore import aio, logs
from muxcore.testing import wait_until

SLOW = [r"^(\w+\s?)+ passed$", r"^(a|aa|\w)+ passed$"]
TRAP = f"echo {'a' * 60}! passed; await go; echo aa passed; cat"


@pytest.mark.parametrize("pattern", SLOW)
def test_a_slow_pattern_keeps_the_time_limit_and_finds_a_later_line(harness, pattern):
    launch = harness.launch("sh", "-c", TRAP)
    launch.wait(PATIENCE, output="!")
    words = ["wait", launch.id, "--output", pattern, "--timeout"]
    assert harness.cli(*words, "0.3").returncode == 124
    waiter = harness.start_cli(*words, PATIENCE)
    harness.allow("go")
    assert finish(waiter).returncode == 0


def test_a_slow_pattern_holds_up_no_driver(harness):
    steps = [
        step("late", TRAP.replace("await go; ", ""), ready={"output": SLOW[1]}),
        step("never", TRAP, ready={"output": SLOW[1]}, timeout="1s"),
    ]
    jobs = [job(each["name"], each) for each in steps]
    harness.start("run", harness.plan(*jobs, job("client", needs=["late"]), parallel=3))
    wait_until(lambda: "client" in harness.log(), "the client to start")
    assert harness.run().job("never").wait(PATIENCE).state == "parked"


def test_the_time_limit_holds_between_the_pages_of_a_log(harness, monkeypatch):
    launch, pages = harness.launch("cat"), []

    def endless(log, cursor, **_):  # a stand-in for a huge log
        pages.append(cursor)
        assert len(pages) < 5000
        return logs.Page("line\n" * 50_000, len(pages), True, False)

    monkeypatch.setattr(logs, "read_page", endless)
    with pytest.raises(muxcore.TimedOut):
        launch.wait(0, output="never")


def test_a_wait_with_no_pattern_loads_no_pattern_library(harness):
    launch = harness.launch("true")
    probe = "import sys, muxcore.cli; muxcore.cli.main(sys.argv[1:]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", probe, "wait", launch.id], text=True)
    assert "regex" not in loaded.split()


@pytest.mark.parametrize("log", [True, False])
@pytest.mark.parametrize(("exit_code", "status"), [(0, 1), (7, 7)])
def test_an_ending_is_no_match_but_what_was_printed_before_it_is(harness, log, exit_code, status):
    launch = harness.launch("sh", "-c", f"printf Starting; exit {exit_code}", log=log)
    launch.wait(PATIENCE)
    done = harness.cli("wait", launch.id, "--output", "Listening", "--json")
    assert (done.returncode, "no match" in done.stderr) == (status, True)
    printed = json.loads(done.stdout)
    assert (printed["launches"][0]["exit_code"], "no match" in printed["error"]) == (
        exit_code,
        True,
    )
    assert harness.cli("wait", launch.id, "--output", "^Starting$").returncode == 0


def test_python_and_mcp_say_that_there_was_no_match(harness):
    launch = harness.launch("echo", "Starting")

    async def wait():
        await (await aio.get(launch.id)).wait(output="Listening")

    for waiting in (
        lambda: launch.wait(output="Listening"),
        lambda: muxcore.wait([launch], output="Listening"),
        lambda: asyncio.run(wait()),
    ):
        with pytest.raises(muxcore.NoMatch, match="no match"):
            waiting()
    assert launch.wait(output="Starting").exit_code == 0
    with connect(harness.sandbox) as server:
        found = document(server.begin("wait", ref=launch.id, output="Listening"), is_error=True)
    assert ("no match" in found["error"], found["launches"][0]["state"]) == (True, "exited")


def test_a_job_matches_by_any_of_its_steps(harness):
    run = muxcore.run(harness.plan(job("j", step("a"), step("b"))))
    assert harness.cli("wait", f"{run.id}:j", "--output", "output of a").returncode == 0
    done = harness.cli("wait", f"{run.id}:j", "--output", "Listening")
    assert (done.returncode, "no match" in done.stderr) == (1, True)


def test_any_goes_on_past_one_that_ended_with_no_match(harness):
    silent, late = harness.launch("true"), harness.launch("sh", "-c", "await go; echo Listening")
    silent.wait(PATIENCE)
    with pytest.raises(muxcore.TimedOut):
        muxcore.wait([silent, late], any=True, output="Listening", timeout=0)
    harness.allow("go")
    assert muxcore.wait([silent, late], any=True, output="Listening") == [late]
    with pytest.raises(muxcore.NoMatch):
        muxcore.wait([silent, late], any=True, output="neither")


def test_an_ending_stands_for_idle_and_for_no_other_activity(harness):
    run = muxcore.run(harness.plan(job("j")))
    assert harness.cli("wait", f"{run.id}:j", "--until", "idle,blocked").returncode == 0
    done = harness.cli("wait", f"{run.id}:j", "--until", "blocked")
    assert (done.returncode, "blocked" in done.stderr) == (1, True)
