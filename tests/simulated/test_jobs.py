"""What a plan's keys do, and what an abort, a drain and an edit do to its run."""

import pytest
from support.plans import held, history, job, states, step

import muxcore
from muxcore.testing import wait_until


def test_jobs_run_side_by_side_up_to_parallel_and_after_their_needs(world):
    world.plan(job("z", needs=["a", "c"]), *(job(name, held(name)) for name in "abc"), parallel=2)
    driver = world.drive(until="a")
    world.await_step("b")
    assert [*states(world.status()).values()] == [
        "not_started", "running", "running", "not_started"
    ]  # fmt: skip
    world.release("a")
    world.await_step("c")
    assert states(world.status())["z"] == "not_started"
    world.release("c")
    assert world.run().job("z").wait().state == "done"
    world.release("b")
    assert driver.wait() == "done"


def test_a_failed_verify_spends_a_retry_and_restarts_the_command(world):
    steps = step("a", verify="fail-once try", retries=1), step("b", verify="exit 5")
    (parked,) = world.client.run(world.plan(job("j", *steps))).status().jobs
    assert world.log == ["a", "try", "a", "try", "b"]
    assert parked.reason == "step b failed verify, which exited with status 5"


@pytest.mark.parametrize(
    ("failing", "reason"),
    [
        (job("j", step("a", "exit 3", retries=1)), "exited with status 3 (2 tries)"),
        (job("j", step("a", ["sleep", "600"], timeout="200ms")), "timed out"),
        (job("j", step("a", ["no-such-program"])), "could not start: cannot run 'no-such-program'"),
        (job("j", step("a"), cwd="absent"), "could not start: the directory"),
    ],
)
def test_why_a_job_parks(world, failing, reason):
    failing["step"][0]["on_park"] = "Call the owner"
    lines = []
    (parked,) = world.client.run(world.plan(failing), progress=lines.append).status().jobs
    assert (parked.state, parked.action) == ("parked", "Call the owner")
    assert parked.reason.startswith(f"step a {reason}")
    assert lines[-1].startswith(f"j/a: {reason[:9]}")


def test_a_parked_step_can_be_mended_and_a_done_job_extended(world):
    run = world.client.run(world.plan(job("a"), job("j", step("b", ["false"]))))
    world.plan(job("a", step("a"), step("more")), job("j", step("b")))
    with pytest.raises(muxcore.BadInput, match="parked or aborted"):
        run.resume(retry=["a"])
    assert (run.resume(retry=["j"]).state, world.log) == ("done", ["a", "more", "b"])


@pytest.mark.parametrize("driven", [True, False])
@pytest.mark.parametrize("target", ["run", "job", "launch"])
def test_abort(world, target, driven):
    world.plan(job("j", held("a", retries=1), step("b")), job("k", needs=["j"]), job("free"))
    driver = world.drive(until="a")
    if not driven:
        driver.kill()
    run = world.run()
    {"run": run, "job": run.job("j"), "launch": run.job("j").launch()}[target].abort()
    assert not world.held["a"].is_alive
    assert not driven or driver.wait() == "aborted"
    free = "not_started" if target == "run" else "done"
    ended = world.client.run(world.path).status()
    assert (ended.state, history(ended)) == ("aborted", [("a", "aborted")])
    assert states(ended) == {"j": "aborted", "k": "not_started", "free": free}
    assert ended.jobs[1].reason == "needs j (aborted)"
    world.release("a")
    assert run.resume(retry=["j"]).state == "done"
    assert sorted(world.log) == ["a", "a", "b", "free", "k"]


def test_a_step_that_succeeded_before_an_abort_is_not_retried(world):
    world.plan(job("j", held("a"), step("b")), job("c"))
    world.crash_in("a")
    world.release("a")
    world.run().job("j").launch().wait()
    assert world.run().abort().state == "aborted"
    assert (world.run().resume(retry=["j"]).state, world.log) == ("done", ["a", "b", "c"])


@pytest.mark.parametrize(("seconds", "state"), [(5, "exited"), (60, "running")])
def test_a_drain_starts_nothing_and_stops_nothing(world, seconds, state):
    world.plan(job("j", step("a", f"log a; sleep {seconds}"), step("b")), job("c"))
    driver, began = world.drive(until="a"), world.clock.now()
    assert world.run().drain("20s")
    assert (driver.wait(), history(world.status())) == ("interrupted", [("a", state)])
    assert world.clock.now() - began <= 20
    assert (world.run().resume().state, world.log) == ("done", ["a", "b", "c"])


def test_a_retry_waits_for_its_delay_through_a_change_of_driver(world):
    world.plan(job("j", step("a", "log a; false", retries=1, retry_delay="1h")))
    driver = world.drive(until="a")
    wait_until(lambda: world.status().jobs[0].reason == "waiting to retry", "the first failure")
    assert world.run().drain()
    assert driver.wait() == "interrupted"
    driver = world.start_driver()
    world.clock.jump(3590)
    assert driver.wait() == "parked"
    first, second = world.status().jobs[0].attempts
    assert 3600 <= second.started_at - first.ended_at < 3602


def test_a_jump_forward_fires_no_timeout_and_cuts_no_delay_or_drain_short(world):
    delayed = job("k", step("b", "log b; false", retries=1, retry_delay="30m"))
    world.plan(job("j", held("a", timeout="30m")), delayed, parallel=2)
    driver = world.drive(until="a")
    wait_until(lambda: world.run().job("k").status().reason == "waiting to retry", "a failure")
    world.clock.set_wall_time(ahead=3600)
    world.sleep(10)
    assert world.run().drain("30m")
    world.clock.set_wall_time(ahead=3600)
    world.sleep(10)
    assert world.status().state == "running"
    world.release("a")
    assert driver.wait() == "interrupted"
    assert (history(world.status()), sorted(world.log)) == ([("a", "exited")], ["a", "b"])
