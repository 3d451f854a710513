"""What Temporal's own tools and its retention time do to a run."""

import os
import subprocess

import pytest
from support.fleet_plans import noting, pausing, simple
from support.harness import await_end, is_alive
from support.plans import job

from muxcore.testing import wait_until


def temporal(fleet, plan, *words):
    from muxcore.temporal.records import workflow_id

    argv = ["temporal", *words, "--address", fleet.address, "--workflow-id", workflow_id(plan)]
    return subprocess.check_output(argv, text=True)


def under_way(fleet, harness):
    os.environ["MUXCORE_PARK_AFTER"] = "15s"
    fleet.start_worker("a")
    plan = harness.plan(job("j", pausing("one"), noting("two")))
    fleet.cli("run", plan, "--detach")
    return plan, fleet.pid("one", "a")


def test_a_pause_or_a_reset_of_an_activity_stops_no_command(fleet, harness):
    from muxcore.temporal.records import drive_id

    plan, pid = under_way(fleet, harness)

    def order(verb):
        temporal(fleet, plan, "activity", verb, "--activity-id", drive_id("j"))

    def survives(news):
        wait_until(lambda: news in fleet.printed("a") or not is_alive(pid), news)
        return is_alive(pid)

    order("reset")
    assert survives("activity was reset")
    describe = ("workflow", "describe", "--output", "json")
    wait_until(lambda: "STATE_STARTED" in temporal(fleet, plan, *describe), "a new attempt")
    order("pause")
    assert survives("activity was paused")
    assert "paused in Temporal" in fleet.await_state("j", "interrupted").reason
    fleet.release("one")
    await_end(pid)
    assert fleet.noted() == [("one", "a")]
    order("unpause")
    assert fleet.cli("wait", plan).returncode == 0
    assert fleet.noted() == [("one", "a"), ("two", "a")]


def test_a_job_that_is_paused_can_be_aborted(fleet, harness):
    from muxcore.temporal.records import drive_id

    plan, pid = under_way(fleet, harness)
    temporal(fleet, plan, "activity", "pause", "--activity-id", drive_id("j"))
    wait_until(lambda: "activity was paused" in fleet.printed("a"), "the worker to hear of it")
    assert "paused" in fleet.json("abort", plan)["runs"][0]["jobs"][0]["reason"]
    await_end(pid)


@pytest.mark.parametrize(("verb", "how"), [("cancel", "cancelled"), ("terminate", "terminated")])
def test_ending_the_workflow_aborts_the_run_and_is_given_as_the_reason(fleet, harness, verb, how):
    plan, pid = under_way(fleet, harness)
    temporal(fleet, plan, "workflow", verb)
    reason = fleet.await_state("j", "aborted").reason
    assert (f"{how} in Temporal" in reason, "away" in reason) == (True, False)
    await_end(pid)
    assert fleet.noted() == [("one", "a")]


BRIEF = ['system.namespaceMinRetentionLocal="1s"', 'history.retentionTimerJitterDuration="1ms"']


@pytest.mark.parametrize("fleet", [BRIEF], indirect=True)
def test_a_done_run_outlasts_the_retention_time(fleet, harness):
    namespace = ["operator", "namespace", "create", "-n", "brief", "--retention", "1s"]
    subprocess.run(["temporal", *namespace, "--address", fleet.address], check=True)
    os.environ["TEMPORAL_NAMESPACE"] = "brief"
    wait_until(lambda: fleet.cli("status").returncode == 0, "the namespace")
    fleet.start_worker("a")
    plan, later = harness.plan(simple("j")), harness.plan(simple("k", queue="-"), file="later.toml")
    first = fleet.json("run", plan)
    fleet.cli("run", later, "--detach")
    temporal(fleet, later, "workflow", "terminate")
    wait_until(lambda: fleet.cli("status", later).returncode == 2, "a later run to be forgotten")
    again = fleet.json("run", plan)
    assert (again["id"], again["state"], fleet.noted()) == (first["id"], "done", [("j", "a")])
    assert (
        again["ended_at"] == first["ended_at"] == fleet.json("abort", plan)["runs"][0]["ended_at"]
    )
    assert fleet.json("run", plan, "--fresh")["state"] == "done"
    assert len(fleet.noted()) == 2
