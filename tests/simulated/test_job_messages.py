"""Messages to jobs: follow-ups, parked jobs, and drivers that die."""

import pytest
from support import plans
from support.plans import kinds

import muxcore
from muxcore.testing import wait_until

NOTE = {"continue_with": ["note", "log"]}
SLOW_EDITOR = {"command": ["editor", "start"], "interactive": True}


def install_not_yet(world):
    world.programs["not-yet"] = world.programs["note"]


def test_a_follow_up_during_verify_is_verified_again(world):
    job = world.drive_job({"command": "true", "verify": "await go", **NOTE})
    wait_until(lambda: "verify" in kinds(job), "verify")
    job.send("one more thing")
    world.release("go")
    assert job.run.wait().state == "done"
    assert kinds(job) == ["command", "verify", "follow_up", "verify"]


def test_a_live_driver_continues_a_parked_job_at_once(world):
    failing = plans.job("job", plans.step("fail", "false", **NOTE))
    world.plan(failing, plans.job("other", plans.held("stay")), parallel=2)
    world.drive(until="stay")
    job = world.run().job("job")
    assert job.wait().state == "parked"
    job.send("try again")
    wait_until(lambda: job.state == "done", "the job to finish")
    assert (world.heard, world.messages()) == (["try again"], ["delivered"])
    assert job.run.status().generation == 1


def test_a_follow_up_sent_before_a_failure_does_not_unpark_the_job(world):
    job = world.drive_job({"command": "await go; false", **NOTE})
    job.send("afterwards")
    world.release("go")
    assert job.run.wait().state == "parked"
    assert (world.heard, world.messages()) == ([], ["queued"])


def test_a_message_whose_command_cannot_start_is_kept(world):
    job = world.drive_job({"command": "await go", "continue_with": ["not-yet", "log"]})
    job.send("keep me")
    world.release("go")
    assert job.run.wait().state == "parked"
    assert world.messages() == ["queued"]
    install_not_yet(world)
    assert job.run.resume(retry=["job"]).state == "done"
    assert world.heard == ["keep me"]


def test_a_message_whose_continuation_could_not_start_is_tried_at_the_next_resume(world):
    job = world.drive_job({"command": "false", "continue_with": ["not-yet", "log"]})
    job.run.wait()
    job.send("keep me")
    assert job.run.resume().state == "parked"
    install_not_yet(world)
    assert job.run.resume().state == "done"
    assert (world.heard, kinds(job)) == (["keep me"], ["command", "continue", "continue"])


def test_a_message_does_not_replace_a_command_that_never_started(world):
    first = plans.step("s", ["not-yet", "log", "the task"], **NOTE)
    job = world.client.run(world.plan(plans.job("job", first))).job()
    install_not_yet(world)
    job.send("it is installed now")
    assert job.run.resume().state == "done"
    assert world.heard == ["the task", "it is installed now"]


def test_a_line_too_long_for_the_step_is_refused_and_blocks_nothing(world):
    job = world.drive_job({"command": ["read-line"], "interactive": True})
    with pytest.raises(muxcore.Refused, match="line mode"):
        job.send("x" * 5000)
    assert job.send("short").state == "delivered"
    assert (job.run.wait().state, world.heard) == ("done", ["short"])


def queue_four(world, job):
    job.send("follow 1", follow_up=True)
    job.send("steer 1", when_ready=True, timeout=0)
    job.send("follow 2", follow_up=True)
    job.send("steer 2", when_ready=True, timeout=0)
    assert world.messages() == ["queued"] * 4


@pytest.mark.parametrize("step_dies_too", [False, True], ids=["adopted", "lost"])
def test_messages_queued_before_a_sigkill_arrive_once_each_steering_first(world, step_dies_too):
    job = world.drive_job({**SLOW_EDITOR, **NOTE})
    queue_four(world, job)
    world.machine.cut_power() if step_dies_too else world.driver.kill()
    assert job.send("quit").deferred
    world.release("start")
    assert job.run.resume().state == "done"
    assert world.heard == ["steer 1", "steer 2", "quit", "follow 1", "follow 2"]
    assert world.messages() == ["delivered"] * 5


def test_a_lost_step_continues_with_the_first_steering_message(world):
    job = world.drive_job({**SLOW_EDITOR, **NOTE, "on_interrupt": "continue"})
    queue_four(world, job)
    world.machine.cut_power()
    assert job.run.resume().state == "done"
    assert world.heard == ["steer 1", "steer 2", "follow 1", "follow 2"]


def test_a_follow_up_that_outlives_its_driver_is_not_repeated(world):
    job = world.drive_job({"command": "await go", "continue_with": 'note log "$1"; await end'})
    job.send("once")
    world.release("go")
    wait_until(lambda: world.heard, "the follow-up")
    world.driver.kill()
    world.release("end")
    assert job.run.resume().state == "done"
    assert (world.heard, world.messages()) == (["once"], ["delivered"])


def test_a_follow_up_whose_driver_dies_before_it_starts_is_sent_again(world):
    job = world.drive_job({"command": "await go", **NOTE})
    job.send("once")
    world.startup = "forever"
    world.release("go")
    wait_until(lambda: "follow_up" in kinds(job), "the follow-up's dispatch")
    world.driver.kill()
    world.startup = ""
    assert job.run.resume().state == "done"
    assert (world.heard, world.messages()) == (["once"], ["delivered"])
