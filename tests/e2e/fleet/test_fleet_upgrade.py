"""Runs that the released version began: their histories replay, and a new worker goes on."""

import asyncio
import contextlib
import subprocess
from pathlib import Path

import pytest
from support.fleet_plans import noting, pausing, simple
from support.harness import is_alive
from support.plans import job, step
from temporalio.client import Client
from temporalio.worker import Replayer

from muxcore.temporal.records import workflow_id
from muxcore.temporal.workflow import RunWorkflow
from muxcore.testing import unavailable, wait_until

RELEASED = "942c9e9"


@pytest.fixture
def as_released(tmp_path):
    """Inside this context, each `muxcore` that a test starts is the released version."""
    argv = ["git", "-C", Path(__file__).parents[3], "archive", RELEASED, "muxcore", "backends"]
    if (archive := subprocess.run(argv, capture_output=True)).returncode:
        unavailable(f"commit {RELEASED} is not in this checkout")
    subprocess.run(["tar", "-xC", tmp_path], input=archive.stdout, check=True)

    @contextlib.contextmanager
    def context():
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PYTHONPATH", ":".join(map(str, [tmp_path, *tmp_path.glob("backends/*")])))
            yield

    return context


async def has_closed(address, plan):
    handle = (await Client.connect(address)).get_workflow_handle(workflow_id(plan))
    return (await handle.describe()).close_time is not None


async def replay(address, plan):
    handle = (await Client.connect(address)).get_workflow_handle(workflow_id(plan))
    await Replayer(workflows=[RunWorkflow]).replay_workflow(await handle.fetch_history())


def test_the_histories_of_the_released_version_replay(fleet, harness, as_released):
    done, parked, aborted = plans = [
        harness.plan(job("j", step("s", [command])), simple("k", needs=["j"]), file=f"{n}.toml")
        for n, command in enumerate(["true", "false", "false"])
    ]
    with as_released():
        fleet.start_worker("a")
        assert [fleet.json("run", plan)["state"] for plan in plans] == ["done", "parked", "parked"]
        fleet.cli("abort", aborted)
    for plan in (done, aborted):  # only the released version closes a workflow whose run has ended
        wait_until(lambda plan=plan: asyncio.run(has_closed(fleet.address, plan)), "its end")
    for plan in plans:
        asyncio.run(replay(fleet.address, plan))
    states = [fleet.client.get(plan).status().state for plan in (done, parked, aborted)]
    assert states == ["done", "parked", "aborted"]


def test_a_new_worker_goes_on_with_a_job_in_flight_and_a_parked_job(fleet, harness, as_released):
    plan = harness.plan(
        job("long", noting("one"), pausing("two", timeout="1h"), noting("three")),
        job("broken", noting("before"), step("check", "test -e go-check")),
        simple("last", needs=["long", "broken"]),
        parallel=2,
    )
    with as_released():
        fleet.start_worker("a")
        run = fleet.json("run", plan, "--detach")
    assert run["state"] == "running"
    pid = fleet.pid("two", "a")
    fleet.await_state("broken", "parked")
    fleet.kill("a")

    fleet.start_worker("a")
    assert fleet.json("run", plan, "--detach")["id"] == run["id"]  # the plan reads as unedited
    fleet.release("check")
    fleet.cli("retry", f"{plan}:broken")
    fleet.await_state("broken", "done")
    assert is_alive(pid)
    fleet.release("two")
    assert fleet.cli("wait", plan).returncode == 0
    assert sorted(name for name, _ in fleet.noted()) == ["before", "last", "one", "three", "two"]
    asyncio.run(replay(fleet.address, plan))
