"""A plan means on a fleet what it means on one machine."""

import ipaddress
import os
import shlex
import signal
import subprocess

import psutil
import pytest
from support.fleet_plans import noting, pausing, simple
from support.harness import PATIENCE, await_end, cli, is_alive
from support.hosts import Host
from support.plans import job, step

from muxcore.testing import wait_until


def test_a_plan_runs_with_its_needs_its_queues_and_the_same_summary(fleet, harness):
    fleet.start_worker("a", wait=False)
    fleet.start_worker("b", "--queue", "gpu", "--state-dir", "~/.local/state/muxcore")
    odd = "é $(x) '\\ \"; *"
    plan = harness.plan(
        job("build", noting("one"), noting("two", verify=["note", "verified"])),
        simple("train", needs=["build"], queue="gpu"),
        job("s h'ip", step("odd", ["sh", "-c", 'printf %s "$0$V" > odd', odd]), env={"V": odd}),
        parallel=2,
    )
    done = fleet.cli("run", plan)
    assert (done.returncode, "done: 3 done" in done.stdout) == (0, True), done
    assert fleet.noted() == [("one", "a"), ("two", "a"), ("verified", "a"), ("train", "b")]
    assert harness.sandbox.read("odd") == odd * 2

    run = fleet.json("status", plan)
    assert [each["host"] for each in run["jobs"]] == ["a", "b", "a"]
    assert [a["kind"] for a in run["jobs"][0]["attempts"]] == ["command", "command", "verify"]
    Host(harness.sandbox, "b")
    assert "output of train" in cli("--host", "b", "logs", f"{run['id']}:train").stdout
    listed = wait_until(lambda: fleet.json("status")["runs"], "the run to be listed")
    assert [each["id"] for each in listed] == [run["id"]]

    assert "already ended" in fleet.cli("run", plan).stderr
    assert len(fleet.noted()) == 4
    assert fleet.json("run", plan, "--fresh")["id"] != run["id"]
    assert len(fleet.noted()) == 8
    assert "replaced" in fleet.cli("status", run["id"]).stderr

    sockets = psutil.Process(fleet.server.pid).net_connections()
    ends = [end.ip for each in sockets for end in (each.laddr, each.raddr) if end]
    assert ends and all(ipaddress.ip_address(ip).is_loopback for ip in ends)


def test_parallel_and_slots_hold_and_a_queue_without_workers_holds_up_no_other(fleet, harness):
    os.environ["MUXCORE_PARK_AFTER"] = "15s"
    jobs = [job(name, pausing(name)) for name in "wxyz"]
    plan = harness.plan(simple("lonely", queue="nobody"), *jobs, parallel=3)
    assert fleet.cli("run", plan, "--detach").returncode == 0
    assert "free worker of the queue nobody" in fleet.cli("status", plan).stdout
    assert fleet.cli("wait", plan, "--timeout", "0.1").returncode == 124
    assert "Use --host" in fleet.cli("wait", f"{plan}:w", "--idle", "1s").stderr

    def running():
        return sorted(each.host for each in fleet.jobs().values() if each.state == "running")

    fleet.start_worker("a", "--slots", "1")
    wait_until(lambda: len(fleet.noted()) == 1, "a's one slot to be used")
    fleet.start_worker("b", "--slots", "9")
    wait_until(lambda: len(fleet.noted()) == 3, "three jobs to start")
    assert running() == ["a", "b", "b"]
    first = fleet.noted()[0][0]
    fleet.release(first)
    ended = fleet.json("wait", "--any", *(f"{plan}:{name}" for name in "wxyz"))
    assert [run["jobs"][0]["name"] for run in ended["runs"]] == [first]
    for name in "wxyz":
        fleet.release(name)
    assert fleet.cli("wait", *(f"{plan}:{name}" for name in "wxyz")).returncode == 0
    fleet.start_worker("c", "--queue", "nobody")
    assert fleet.cli("wait", plan).returncode == 0


def test_a_failed_job_parks_and_its_advice_retries_it_on_its_host(fleet, harness):
    fleet.start_worker("a")

    def write(command):
        mend = job("mend", noting("first"), step("second", command))
        return harness.plan(mend, simple("after", needs=["mend"]))

    done = fleet.cli("run", plan := write("note second; false"))
    assert (done.returncode, "1 parked, 1 not started" in done.stdout) == (1, True), done
    assert "needs mend (parked)" in done.stdout
    parked = fleet.jobs()["mend"]
    assert parked.reason == "step second exited with status 1"
    run_id = fleet.client.get(plan).id
    assert fleet.on_host("a", "logs", f"{run_id}:mend:first").stdout == "output of first\n"
    assert fleet.cli("retry", f"{plan}:after").returncode == 3
    assert fleet.cli("retry", f"{plan}:mend", "--from", "nope").returncode == 2

    fleet.start_worker("b")
    write("note mended")
    assert "job 'mend' differs" in fleet.cli("run", plan).stderr
    subprocess.run(shlex.split(parked.action.rpartition("then: ")[2]), check=True)
    assert fleet.cli("wait", plan).returncode == 0
    assert fleet.noted()[:3] == [("first", "a"), ("second", "a"), ("mended", "a")]

    assert fleet.cli("retry", f"{plan}:mend", "--from", "second").returncode == 0  # of a done run
    assert fleet.cli("wait", plan).returncode == 0
    assert fleet.noted()[4:] == [("mended", "a")]


def test_an_abort_stops_commands_also_on_a_host_that_was_away(fleet, harness):
    os.environ["MUXCORE_PARK_AFTER"] = "15s"
    fleet.start_worker("a", wait=False)
    fleet.start_worker("b", "--queue", "b")
    plan = harness.plan(
        job("here", pausing("here"), noting("never")),
        job("gone", pausing("gone"), noting("never"), queue="b"),
        simple("never", needs=["here"]),
        parallel=2,
    )
    fleet.cli("run", plan, "--detach")
    here, gone = fleet.pid("here", "a"), fleet.pid("gone", "b")
    fleet.kill("b")
    [run] = fleet.json("abort", plan)["runs"]
    assert [each["state"] for each in run["jobs"]] == ["aborted", "aborted", "not_started"]
    assert (run["state"], is_alive(here), is_alive(gone)) == ("aborted", False, True)
    assert "its host was away" in run["jobs"][1]["reason"]
    fleet.start_worker("b", "--queue", "b")
    await_end(gone)
    assert fleet.cli("wait", plan).returncode == 1
    assert sorted(fleet.noted()) == [("gone", "b"), ("here", "a")]


def test_a_worker_drains_on_sigterm_and_its_successor_goes_on(fleet, harness):
    os.environ["TEMPORAL_GRPC_META_SECRET"] = "made-up"
    fleet.start_worker("a", "--slots", "1")
    steps = pausing("one"), step("two", 'note "two$TEMPORAL_GRPC_META_SECRET"')
    plan = harness.plan(job("long", *steps), simple("next", needs=["long"]))
    fleet.cli("run", plan, "--detach")
    fleet.await_noted("one")
    fleet.workers["a"].send_signal(signal.SIGTERM)
    wait_until(lambda: " draining" in fleet.printed("a"), "its driver to drain")
    assert fleet.workers["a"].poll() is None
    fleet.release("one")
    assert fleet.workers["a"].wait(PATIENCE) == 75
    left = fleet.await_state("long", "interrupted")  # with no worker to ask
    assert (left.host, left.step, fleet.noted()) == ("a", "two", [("one", "a")])

    fleet.start_worker("a")
    assert fleet.cli("wait", plan).returncode == 0
    assert [step for step, _ in fleet.noted()] == ["one", "two", "next"]
    fleet.workers["a"].send_signal(signal.SIGTERM)
    assert fleet.workers["a"].wait(PATIENCE) == 0


@pytest.mark.parametrize("fleet", [["limit.historyCount.suggestContinueAsNew=25"]], indirect=True)
def test_a_long_history_is_continued_without_repeating_a_step(fleet, harness):
    fleet.start_worker("a")
    names = [f"j{number}" for number in range(6)]
    plan = harness.plan(
        job("long", pausing("long"), noting("end")), *map(simple, names), parallel=2
    )
    fleet.cli("run", plan, "--detach")
    assert fleet.cli("wait", f"{plan}:{names[-1]}").returncode == 0
    fleet.release("long")
    assert fleet.cli("wait", plan).returncode == 0
    assert sorted(step for step, _ in fleet.noted()) == ["end", *names, "long"]
    listing = ["temporal", "workflow", "list", "--address", fleet.address]
    wait_until(lambda: subprocess.check_output(listing).count(b"ContinuedAsNew") > 1, "a listing")


def test_after_is_met_by_a_parked_job_and_by_one_that_it_holds_back(fleet, harness):
    fleet.start_worker("a", wait=False)
    jobs = job("try-1", step("s", ["false"])), simple("try-2", needs=["try-1"]), simple("try-3")
    plan = harness.plan(simple("last", after=["try-*"]), *jobs)
    assert "2 done, 1 parked, 1 not started" in fleet.cli("run", plan).stdout
    assert fleet.noted() == [("try-3", "a"), ("last", "a")]
