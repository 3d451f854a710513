"""Messages to jobs: steering, follow-ups, parked jobs, and drivers that die."""

import asyncio
import json
import threading

import pytest
from support.harness import finish, stored, unread
from support.plans import kinds

import muxcore
from muxcore import aio
from muxcore.model.records import LARGEST_MESSAGE
from muxcore.testing import wait_until

NOTE = {"continue_with": ["note", "log"]}
EDITOR = {"command": ["editor", "log"], "interactive": True}


def held_editor(*holds):
    return {**EDITOR, "command": ["editor", "log", *holds]}


@pytest.mark.smoke
def test_steering_is_typed_now_and_follow_ups_run_before_verify(each_harness):
    job = each_harness.drive_job({**EDITOR, **NOTE, "verify": "note log verified"})
    later = each_harness.cli("send", "plan.toml:job", "--follow-up", "later", "--json")
    assert (later.returncode, json.loads(later.stdout)["state"], later.stderr) == (0, "queued", "")
    now = each_harness.cli("send", "plan.toml", "--when-ready", "now")
    assert (now.returncode, now.stdout.split()[1]) == (0, "delivered")
    assert job.wait(60, idle=0.2).state == "running"
    assert job.send("quit").state == "delivered"
    assert job.run.wait(60).state == "done"
    assert each_harness.logged() == ["now", "quit", "later", "verified"]
    assert stored(job) == ["delivered"] * 3


def test_messages_to_a_step_that_is_not_interactive_become_arguments(harness):
    job = harness.drive_job({"command": "await go", **NOTE})
    largest = "é" * (LARGEST_MESSAGE // 2)
    texts = ["-x", "@file", "it's $(x)\n\x1b[1m", "a\0b", largest]
    sent = [job.send(text) for text in texts]
    assert {(message.state, message.kind) for message in sent} == {("queued", "follow_up")}
    harness.allow("go")
    assert job.run.wait(60).state == "done"
    assert harness.logged() == [" -x", " @file", "it's $(x)\n\x1b[1m", "a␀b", largest]


def test_a_string_continue_with_gets_the_message_as_text(harness):
    job = harness.drive_job({"command": "await go", "continue_with": "note log"})

    async def send():
        return await (await aio.get(job.ref)).send("a; $(touch leaked) 'b")

    assert asyncio.run(send()).state == "queued"
    harness.allow("go")
    job.run.wait(60)
    assert harness.logged() == ["a; $(touch leaked) 'b"]


def test_a_job_that_cannot_take_a_message_refuses_it(harness):
    job = harness.drive_job({"command": "await go"})
    with pytest.raises(muxcore.Refused, match="no `continue_with`"):
        job.send("hello")
    harness.allow("go")
    job.run.wait(60)
    done = harness.cli("send", job.ref, "hello")
    assert (done.returncode, "is done" in done.stderr) == (3, True)
    assert stored(job) == []


def test_steering_that_the_job_ends_without_is_refused(harness):
    job = harness.drive_job({"command": "await go", "interactive": True})
    sender = harness.start_cli("send", job.ref, "touch leaked", "--when-ready")
    wait_until(lambda: stored(job), "the message to be stored")
    harness.allow("go")
    assert finish(sender).returncode == 3
    assert stored(job) == []


def test_steering_that_is_not_typed_in_time_stays_queued(harness):
    job = harness.drive_job(held_editor("start"))
    result = harness.cli("send", job.ref, "hello", "--when-ready", "--timeout", "200ms")
    assert (result.returncode, result.stdout.split()[1]) == (1, "queued")
    harness.allow("start")
    assert harness.await_log(1) == ["hello"]


def test_a_message_continues_a_parked_or_done_job_with_no_driver(harness):
    job = harness.drive_job({"command": "false", **NOTE})
    job.run.wait(60)
    assert job.run.resume().state == "parked"
    sent = harness.cli("send", "plan.toml", "-try this way")
    assert (sent.returncode, sent.stdout.split()[1], sent.stderr) == (0, "queued", "")
    assert job.run.wait(60).state == "done"
    job.send("and this")
    assert job.run.wait(60).state == "done"
    assert harness.logged() == [" -try this way", "and this"]
    assert kinds(job) == ["command", "continue", "follow_up"]


def queue_four(job):
    job.send("follow 1", follow_up=True)
    job.send("steer 1", when_ready=True, timeout=0)
    job.send("follow 2", follow_up=True)
    job.send("steer 2", when_ready=True, timeout=0)
    assert stored(job) == ["queued"] * 4


@pytest.mark.sample("tmux-adopted")
@pytest.mark.parametrize("step_dies_too", [False, True], ids=["adopted", "lost"])
def test_messages_queued_before_a_sigkill_arrive_once_each_steering_first(
    each_harness, step_dies_too
):
    job = each_harness.drive_job({**held_editor("start"), **NOTE})
    queue_four(job)
    each_harness.kill_driver(job)
    if step_dies_too:
        each_harness.sandbox.end_processes()
    assert job.send("quit").deferred
    each_harness.allow("start")
    assert job.run.resume().state == "done"
    assert each_harness.logged() == ["steer 1", "steer 2", "quit", "follow 1", "follow 2"]
    assert stored(job) == ["delivered"] * 5


def test_a_message_being_typed_when_the_driver_dies_is_never_resent(harness):
    job = harness.drive_job(held_editor("read"))
    sender = harness.start_cli("send", job.ref, "in doubt", "--when-ready")
    wait_until(lambda: unread(job.launch()), "the paste")
    harness.kill_driver(job)
    result = finish(sender)
    assert (result.returncode, result.stdout.split()[1]) == (1, "unknown")
    job.send("quit")
    harness.allow("read")
    assert job.run.resume().state == "done"
    assert (harness.logged(), stored(job)) == (["quit"], ["unknown", "delivered"])


def test_ctrl_c_withdraws_a_message_that_is_not_yet_typed(harness):
    job = harness.drive_job(held_editor("start"))

    class Interrupting(threading.Event):
        def is_set(self):
            if stored(job):
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        job.send("oops", when_ready=True, cancel=Interrupting())
    assert stored(job) == []


def test_a_cancelled_awaitable_send_is_withdrawn(harness):
    job = harness.drive_job(held_editor("start"))

    async def send_and_cancel():
        sending = asyncio.create_task((await aio.get(job.ref)).send("never", when_ready=True))
        await asyncio.to_thread(wait_until, lambda: stored(job), "the message to be stored")
        sending.cancel()
        await asyncio.gather(sending, return_exceptions=True)

    asyncio.run(send_and_cancel())
    harness.allow("start")
    assert job.send("quit", when_ready=True).state == "delivered"
    assert harness.await_log(1) == ["quit"]


def test_resume_takes_over_from_the_driver_that_a_message_has_started(harness):
    job = harness.drive_job({"command": "false", **NOTE, "verify": "hold check"})
    assert job.run.wait(60).state == "parked"
    job.send("go on")
    first = job.run.status()
    resuming = harness.start("resume", job.run.id)
    wait_until(lambda: job.run.status().generation > first.generation, "the takeover")
    assert harness.cli("resume", job.run.id).returncode == 3
    harness.release("check")
    assert (finish(resuming).returncode, harness.log().count("check")) == (0, 1)
    assert stored(job) == ["delivered"]
