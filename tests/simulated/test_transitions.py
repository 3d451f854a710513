"""Every transition of a launch, a message and a job is reached by a scenario here.

A scenario names the transitions that it reaches, and fails unless its events show them.
"""

import functools
import itertools

import pytest
from support.plans import held, job, states, step

import muxcore
from muxcore.model.transitions import TRANSITIONS
from muxcore.testing import wait_until

REACHED = set()


def reaches(noun, *history):
    """Some launch, message or job of the scenario must have exactly this history."""
    REACHED.update((noun, *pair) for pair in itertools.pairwise([None, *history]))

    def decorate(scenario):
        @functools.wraps(scenario)
        def test(world):
            scenario(world)
            found = [each for (kind, _), each in world.histories().items() if kind == noun]
            assert list(history) in found

        return test

    return decorate


@pytest.mark.parametrize("noun", ["launch", "message", "job"])
def test_the_scenarios_reach_every_transition(noun):
    allowed = {(noun, old, new) for old, later in TRANSITIONS[noun].items() for new in later}
    assert {each for each in REACHED if each[0] == noun} == allowed


def launch_until_paused(world, point, *argv):
    """The launcher's process, and the launch, whose runner is waiting at that point."""
    world.pauses.add(point)
    launcher = world.start(lambda client: client.launch(argv, name="it"))
    world.find("runner")
    world.sleep(0.1)
    return launcher, world.client.get("it")


# Launches


@reaches("launch", "pending", "running", "exited")
def test_a_command_ends_with_its_status(world):
    assert world.client.launch(["exit", "7"]).wait().exit_code == 7


@reaches("launch", "pending", "failed")
def test_a_program_that_is_not_there_fails(world):
    with pytest.raises(muxcore.LaunchFailed, match="not found"):
        world.client.launch(["absent"])


@reaches("launch", "pending", "lost")
def test_a_runner_that_dies_after_its_claim_leaves_no_outcome(world):
    launcher, _ = launch_until_paused(world, "fork", "log", "a")
    world.find("runner").kill()
    with pytest.raises(muxcore.NoOutcome):
        launcher.wait()


@reaches("launch", "pending", "aborted")
def test_a_launch_that_is_aborted_before_its_claim_never_runs(world):
    launcher, launch = launch_until_paused(world, "claim", "log", "a")
    launch.abort()
    world.pauses.clear()
    with pytest.raises(muxcore.LaunchFailed):
        launcher.wait()
    world.sleep(5)
    assert world.log == []


@reaches("launch", "pending", "running", "failed")
def test_an_exec_that_fails_after_its_runner_has_died_is_a_failure(world):
    launcher, launch = launch_until_paused(world, "exec", "absent")
    launcher.kill()
    world.find("runner").kill()
    assert launch.state == "running"
    world.pauses.clear()
    assert "not found" in launch.wait().error


@reaches("launch", "pending", "running", "lost")
def test_a_reboot_loses_a_running_command(world):
    launch = world.client.launch(["forever"])
    world.machine.reboot()
    assert launch.status().error == "the machine rebooted"


@reaches("launch", "pending", "running", "aborted")
def test_an_abort_kills_a_command_that_ignores_sigterm_after_three_seconds(world):
    launch, began = world.client.launch(["stubborn", "a"]), world.clock.now()
    launch.abort()
    assert world.held["a"].status == 137
    assert 3 <= world.clock.now() - began < 4


@reaches("launch", "pending", "running", "asleep", "woken")
def test_a_question_wakes_a_sleeping_agent(world):
    launch = world.client.launch(["robot"])
    launch.ask("one")
    assert launch.sleep().state == "asleep"
    assert (launch.ask("two").answer, world.conversations()) == ("Done", [["one", "two"]])


@reaches("launch", "pending", "running", "asleep", "aborted")
def test_an_abort_gives_up_a_sleeping_agent(world):
    launch = world.client.launch(["robot"])
    launch.ask("one")
    launch.sleep()
    launch.abort()
    with pytest.raises(muxcore.Refused, match="is aborted"):
        launch.send("two")


# Messages


@reaches("message", "queued", "unknown", "delivered")
def test_a_message_reaches_an_agent(world):
    assert world.client.launch(["robot"]).send("hello").state == "delivered"
    assert world.heard == ["hello"]


@reaches("message", "queued", "withdrawn")
def test_a_message_that_runs_out_of_time_is_never_typed(world):
    launch = world.client.launch(["editor", "start"])
    with pytest.raises(muxcore.TimedOut):
        launch.send("late", when_ready=True, timeout=2)
    world.release("start")
    world.sleep(5)
    assert "late" not in world.terminals()[0].typed


@reaches("message", "queued", "refused")
def test_a_line_that_the_terminal_would_cut_is_refused(world):
    with pytest.raises(muxcore.Refused, match="line mode"):
        world.client.launch(["read-line"]).send("x" * 5000)


@reaches("message", "queued", "unknown", "queued")
def test_a_message_whose_command_cannot_start_is_put_back(world):
    target = world.drive_job({"command": "await go", "continue_with": ["absent"]})
    target.send("keep me")
    world.release("go")
    assert world.driver.wait() == "parked"


# Jobs


@reaches("job", "not_started", "running", "done", "interrupted", "running", "parked", "done")
def test_a_done_job_gains_a_step_that_fails_and_is_edited_out_again(world):
    assert world.client.run(world.plan(job("j"))).state == "done"
    assert world.client.run(world.plan(job("j", step("j"), step("b", "false")))).state == "parked"
    assert world.client.run(world.plan(job("j"))).state == "done"
    assert world.log == ["j"]


@reaches("job", "not_started", "parked", "interrupted", "parked", "aborted")
def test_a_job_that_cannot_start_is_retried_in_vain_and_aborted(world):
    run = world.client.run(world.plan(job("j", cwd="absent")))
    assert run.resume(retry=["j"]).state == "parked"
    assert run.job("j").abort().state == "aborted"


@reaches("job", "not_started", "aborted", "interrupted", "running", "done")
def test_a_job_that_is_aborted_before_its_turn_runs_only_when_retried(world):
    world.plan(job("first", held("a")), job("j"))
    driver = world.drive(until="a")
    world.run().job("j").abort()
    world.release("a")
    assert (driver.wait(), world.log) == ("aborted", ["a"])
    assert (world.run().resume(retry=["j"]).state, world.log) == ("done", ["a", "j"])


@reaches("job", "not_started", "running", "aborted", "done")
def test_an_aborted_job_is_done_once_its_last_step_is_edited_out(world):
    failing = job("k", step("k", "false"))
    world.plan(job("j", step("a"), held("b")), failing)
    driver = world.drive(until="b")
    world.run().job("j").abort()
    assert driver.wait() == "parked"
    run = world.client.run(world.plan(job("j", step("a")), failing))
    assert states(run.status()) == {"j": "done", "k": "parked"}


@reaches("job", "not_started", "running", "interrupted", "aborted")
def test_a_job_whose_driver_has_died_can_be_aborted(world):
    world.plan(job("j", held("a")))
    world.crash_in("a")
    assert world.run().job("j").state == "interrupted"
    world.run().job("j").abort()
    assert not world.held["a"].is_alive


@reaches("job", "not_started", "running", "interrupted", "done")
def test_a_drained_job_is_done_once_its_last_step_is_edited_out(world):
    world.plan(job("j", held("a"), step("b")))
    driver = world.drive(until="a")
    world.run().drain()
    wait_until(lambda: any("draining" in line for line in world.printed), "the drain")
    world.release("a")
    assert driver.wait() == "interrupted"
    assert (world.client.run(world.plan(job("j", held("a")))).state, world.log) == ("done", ["a"])
