"""Messages to jobs: steering, follow-ups, parked jobs, and drivers that die."""

import asyncio
import json
import threading

import pytest
from messaging_rig import finish, kinds, stored, unread

import muxcore
from muxcore import aio
from muxcore.engine.sending import LARGEST_MESSAGE
from muxcore.testing import wait_until

NOTE = {"continue_with": ["note", "log"]}
EDITOR = {"command": ["editor", "log"], "interactive": True}


def held_editor(*holds):
    return {**EDITOR, "command": ["editor", "log", *holds]}


def test_steering_is_typed_now_and_follow_ups_run_before_verify(each_rig):
    job = each_rig.drive({**EDITOR, **NOTE, "verify": "note log verified"})
    later = each_rig.cli("send", "plan.toml:job", "--follow-up", "later", "--json")
    assert (later.returncode, json.loads(later.stdout)["state"], later.stderr) == (0, "queued", "")
    now = each_rig.cli("send", "plan.toml", "--when-ready", "now")
    assert (now.returncode, now.stdout.split()[1]) == (0, "delivered")
    assert job.wait(60, idle=0.2).state == "running"
    assert job.send("quit").state == "delivered"
    assert job.run.wait(60).state == "done"
    assert each_rig.logged() == ["now", "quit", "later", "verified"]
    assert stored(job) == ["delivered"] * 3


def test_messages_to_a_step_that_is_not_interactive_become_arguments(rig):
    job = rig.drive({"command": "await go", **NOTE})
    largest = "é" * (LARGEST_MESSAGE // 2)
    texts = ["-x", "@file", "it's $(x)\n\x1b[1m", "a\0b", largest]
    sent = [job.send(text) for text in texts]
    assert {(message.state, message.kind) for message in sent} == {("queued", "follow_up")}
    rig.allow("go")
    assert job.run.wait(60).state == "done"
    assert rig.logged() == [" -x", " @file", "it's $(x)\n\x1b[1m", "a␀b", largest]


def test_a_string_continue_with_gets_the_message_as_text(rig):
    job = rig.drive({"command": "await go", "continue_with": "note log"})

    async def send():
        return await (await aio.get(job.ref)).send("a; $(touch leaked) 'b")

    assert asyncio.run(send()).state == "queued"
    rig.allow("go")
    job.run.wait(60)
    assert rig.logged() == ["a; $(touch leaked) 'b"]


def test_a_follow_up_during_verify_is_verified_again(rig):
    job = rig.drive({"command": "true", "verify": "await go", **NOTE})
    wait_until(lambda: "verify" in kinds(job), "verify")
    job.send("one more thing")
    rig.allow("go")
    assert job.run.wait(60).state == "done"
    assert kinds(job) == ["command", "verify", "follow_up", "verify"]


def test_a_job_that_cannot_take_a_message_refuses_it(rig):
    job = rig.drive({"command": "await go"})
    with pytest.raises(muxcore.Refused, match="no `continue_with`"):
        job.send("hello")
    rig.allow("go")
    job.run.wait(60)
    done = rig.cli("send", job.ref, "hello")
    assert (done.returncode, "is done" in done.stderr) == (3, True)
    assert stored(job) == []


def test_steering_that_the_job_ends_without_is_refused(rig):
    job = rig.drive({"command": "await go", "interactive": True})
    sender = rig.start("send", job.ref, "touch leaked", "--when-ready")
    wait_until(lambda: stored(job), "the message to be stored")
    rig.allow("go")
    assert finish(sender).returncode == 3
    assert stored(job) == []


def test_steering_that_is_not_typed_in_time_stays_queued(rig):
    job = rig.drive(held_editor("start"))
    result = rig.cli("send", job.ref, "hello", "--when-ready", "--timeout", "200ms")
    assert (result.returncode, result.stdout.split()[1]) == (1, "queued")
    rig.allow("start")
    assert rig.await_log(1) == ["hello"]


def test_a_line_too_long_for_the_step_is_refused_and_blocks_nothing(rig):
    job = rig.drive({"command": "head -n 1 > got", "interactive": True})
    with pytest.raises(muxcore.Refused, match="line mode"):
        job.send("x" * 5000)
    assert job.send("short").state == "delivered"
    assert job.run.wait(60).state == "done"
    assert rig.sandbox.read("got") == "short\n"


def test_a_message_continues_a_parked_job_on_resume(rig):
    job = rig.drive({"command": "false", **NOTE})
    job.run.wait(60)
    assert job.run.resume().state == "parked"
    sent = rig.cli("send", "plan.toml", "-try this way")
    assert (sent.returncode, sent.stdout.split()[1]) == (0, "queued")
    assert f"muxcore resume {job.run.id}" in sent.stderr
    job.send("and this")
    assert rig.cli("resume").returncode == 0
    assert rig.logged() == [" -try this way", "and this"]
    assert kinds(job) == ["command", "continue", "follow_up"]


def test_a_live_driver_continues_a_parked_job_at_once(rig):
    rig.write_plan({"command": "false", **NOTE})
    other = '\n[[job]]\nname = "other"\n[[job.step]]\nname = "stay"\ncommand = "await go"'
    rig.sandbox.write("plan.toml", "parallel = 2\n" + rig.sandbox.read("plan.toml") + other)
    job = muxcore.run(rig.plan, detach=True).job("job")
    assert job.wait(60).state == "parked"
    job.send("try again")
    wait_until(lambda: job.state == "done", "the job to finish")
    assert (rig.logged(), stored(job)) == (["try again"], ["delivered"])
    assert job.run.status().generation == 1


def test_a_follow_up_sent_before_a_failure_does_not_unpark_the_job(rig):
    job = rig.drive({"command": "await go; false", **NOTE})
    job.send("afterwards")
    rig.allow("go")
    assert job.run.wait(60).state == "parked"
    assert (rig.logged(), stored(job)) == ([], ["queued"])


def test_a_message_whose_command_cannot_start_is_kept(rig):
    job = rig.drive({"command": "await go", "continue_with": ["not-yet", "log"]})
    job.send("keep me")
    rig.allow("go")
    assert job.run.wait(60).state == "parked"
    assert stored(job) == ["queued"]
    (rig.home / "bin/not-yet").symlink_to("note")
    assert job.run.resume(retry=["job"]).state == "done"
    assert rig.logged() == ["keep me"]


def queue_four(job):
    job.send("follow 1", follow_up=True)
    job.send("steer 1", when_ready=True, timeout=0)
    job.send("follow 2", follow_up=True)
    job.send("steer 2", when_ready=True, timeout=0)
    assert stored(job) == ["queued"] * 4


@pytest.mark.parametrize("step_dies_too", [False, True], ids=["adopted", "lost"])
def test_messages_queued_before_a_sigkill_arrive_once_each_steering_first(each_rig, step_dies_too):
    job = each_rig.drive({**held_editor("start"), **NOTE})
    queue_four(job)
    each_rig.kill_driver(job)
    if step_dies_too:
        each_rig.sandbox.end_processes()
    assert job.send("quit").deferred
    each_rig.allow("start")
    assert job.run.resume().state == "done"
    assert each_rig.logged() == ["steer 1", "steer 2", "quit", "follow 1", "follow 2"]
    assert stored(job) == ["delivered"] * 5


def test_a_lost_step_continues_with_the_first_steering_message(rig):
    job = rig.drive({**held_editor("start"), **NOTE, "on_interrupt": "continue"})
    queue_four(job)
    rig.sandbox.end_processes()
    assert job.run.resume().state == "done"
    assert rig.logged() == ["steer 1", "steer 2", "follow 1", "follow 2"]


def test_a_message_being_typed_when_the_driver_dies_is_never_resent(rig):
    job = rig.drive(held_editor("read"))
    sender = rig.start("send", job.ref, "in doubt", "--when-ready")
    wait_until(lambda: unread(job.launch()), "the paste")
    rig.kill_driver(job)
    result = finish(sender)
    assert (result.returncode, result.stdout.split()[1]) == (1, "unknown")
    job.send("quit")
    rig.allow("read")
    assert job.run.resume().state == "done"
    assert (rig.logged(), stored(job)) == (["quit"], ["unknown", "delivered"])


def test_a_follow_up_that_outlives_its_driver_is_not_repeated(rig):
    job = rig.drive({"command": "await go", "continue_with": 'note log "$1"; await end'})
    job.send("once")
    rig.allow("go")
    rig.await_log(1)
    rig.kill_driver(job)
    rig.allow("end")
    assert job.run.resume().state == "done"
    assert (rig.logged(), stored(job)) == (["once"], ["delivered"])


def test_a_follow_up_whose_driver_dies_before_it_starts_is_sent_again(rig):
    rig.sandbox.use_shell("bash", "[ -e ~/slow ] && await never")
    job = rig.drive({"command": "await go", **NOTE})
    job.send("once")
    rig.allow("slow")
    rig.allow("go")
    wait_until(lambda: "follow_up" in kinds(job), "the follow-up's dispatch")
    rig.kill_driver(job)
    (rig.home / "slow").unlink()
    assert job.run.resume().state == "done"
    assert (rig.logged(), stored(job)) == (["once"], ["delivered"])


def test_a_message_whose_continuation_could_not_start_is_tried_at_the_next_resume(rig):
    job = rig.drive({"command": "false", "continue_with": ["not-yet", "log"]})
    job.run.wait(60)
    job.send("keep me")
    assert job.run.resume().state == "parked"
    (rig.home / "bin/not-yet").symlink_to("note")
    assert job.run.resume().state == "done"
    assert (rig.logged(), kinds(job)) == (["keep me"], ["command", "continue", "continue"])


def test_a_message_does_not_replace_a_command_that_never_started(rig):
    rig.write_plan({"command": ["not-yet", "log", "the task"], **NOTE})
    job = muxcore.run(rig.plan).job("job")
    (rig.home / "bin/not-yet").symlink_to("note")
    job.send("it is installed now")
    assert job.run.resume().state == "done"
    assert rig.logged() == ["the task", "it is installed now"]


def test_ctrl_c_withdraws_a_message_that_is_not_yet_typed(rig):
    job = rig.drive(held_editor("start"))

    class Interrupting(threading.Event):
        def is_set(self):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        job.send("oops", when_ready=True, cancel=Interrupting())
    assert stored(job) == []
