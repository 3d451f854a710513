"""Whatever dies, and whenever, no step is skipped and no finished step is repeated."""

import itertools

import pytest
from support.plans import held, history, job, step
from support.simulation.world import entered_world

from muxcore.testing import wait_until


def test_a_driver_killed_at_each_effect(tmp_path):
    for number in itertools.count():
        with entered_world(tmp_path / str(number)) as world:
            world.plan(job("first", step("a", verify=["log", "check"])), job("b", needs=["first"]))
            driver = world.start_driver()
            driver.effects_left = number
            driver.wait()
            assert world.client.run(world.path).state == "done", number
            assert (world.log, world.terminals()) == (["a", "check", "b"], []), number
            if driver.status == 0:
                break
    assert number > 50, "the stand-in has stopped finding the driver's effects"


@pytest.mark.parametrize(
    ("status", "log", "state"), [(0, ["a", "verified"], "done"), (9, ["a"], "parked")]
)
def test_a_step_that_exited_meanwhile_keeps_its_status(world, status, log, state):
    world.plan(job("j", held("a", verify=["log", "verified"])))
    world.crash_in("a")
    world.release("a", status)
    world.held["a"].wait()
    assert (world.run().resume().state, world.log) == (state, log)


def test_a_dispatch_that_was_never_claimed_is_revoked_and_made_again(world):
    world.startup = "hold shell"
    world.plan(job("a"))
    world.crash_in("shell")
    world.startup = ""
    world.release("shell")
    run = world.run().resume()
    assert history(run) == [("a", "failed"), ("a", "exited")]
    assert (run.state, world.log) == ("done", ["shell", "a"])


@pytest.mark.parametrize("rebooted", [False, True])
@pytest.mark.parametrize("on_interrupt", ["restart", "park"])
def test_after_a_power_cut_only_the_step_in_flight_is_interrupted(world, on_interrupt, rebooted):
    steps = [step("a"), held("b"), step("c")]
    world.plan(job("j", *({**each, "on_interrupt": on_interrupt} for each in steps)))
    world.drive(until="b")
    world.machine.reboot() if rebooted else world.machine.cut_power()
    world.release("b")
    run = world.run().resume()
    assert history(run)[:2] == [("a", "exited"), ("b", "lost")]
    if on_interrupt == "restart":
        assert (run.state, world.log) == ("done", ["a", "b", "b", "c"])
    else:
        assert (run.state, world.log) == ("parked", ["a", "b"])
        assert "step b was interrupted" in run.jobs[0].reason


def test_after_a_reboot_a_missing_claim_does_not_prove_that_the_step_never_ran(world):
    world.plan(job("j", held("a", on_interrupt="park")))
    world.drive(until="a")
    world.machine.reboot()
    (claim,) = world.state_dir.glob("launches/*/.started")
    claim.unlink()
    assert (history(world.run().resume()), world.log) == ([("a", "lost")], ["a"])


def test_a_lost_verify_is_rerun_alone(world):
    world.plan(job("j", step("a", verify=["hold", "check"], on_interrupt="park")))
    world.drive(until="check")
    world.machine.cut_power()
    world.release("check")
    assert (world.run().resume().state, world.log) == ("done", ["a", "check", "check"])


def test_a_step_that_keeps_being_lost_parks_at_the_limit(world):
    world.plan(job("j", held("a")))
    driver = world.start_driver()
    for times in range(1, 5):
        world.await_step("a", times)
        world.held["a"].terminal.close()
    assert (driver.wait(), history(world.status())) == ("parked", [("a", "lost")] * 4)
    assert "lost 4 times" in world.status().jobs[0].reason


def test_a_step_whose_pane_always_goes_parks_its_job_in_the_end(world):
    world.startup = "hang-up"
    run = world.client.run(world.plan(job("a"))).status()
    assert (run.state, history(run)) == ("parked", [("a", "failed")] * 4)


@pytest.mark.parametrize("fresh", [False, True], ids=["resume", "fresh"])
def test_the_panes_of_revoked_launches_close(world, fresh):
    world.startup = "hold shell"
    world.plan(job("a"))
    for times in (1, 2, 3):
        driver = world.start_driver()
        world.await_step("shell", times)
        driver.kill()
    world.startup = ""
    assert (world.client.run(world.path, fresh=fresh).state, world.terminals()) == ("done", [])
    world.client.prune()
    assert world.client.index(all=True).launches == world.client.index(all=True).runs == ()


def test_with_no_driver_the_next_look_enforces_a_timeout(world):
    world.plan(job("j", held("a", timeout="1h")))
    world.crash_in("a")
    world.clock.jump(3601)
    assert world.held["a"].is_alive
    assert (history(world.status()), world.held["a"].is_alive) == ([("a", "aborted")], False)


def test_a_takeover_adopts_the_step_in_flight(world):
    world.plan(job("j", held("a"), step("b")))
    old = world.drive(until="a")
    new = world.start(lambda client: client.get(world.path).resume(takeover=True).state)
    old.wait()
    wait_until(lambda: world.status().owner == new.pid, "the new driver")
    world.release("a")
    assert (new.wait(), world.log) == ("done", ["a", "b"])
    assert [each.owner for each in world.status().jobs[0].attempts] == [old.pid, new.pid]
