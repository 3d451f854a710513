"""Calls that are long, cancelled or cut off by the server's death."""

import os
import signal
import threading

import pytest
from support.harness import HOLD, PATIENCE, await_end, stored
from support.mcp_client import connect, document

import muxcore
from muxcore.testing import wait_until

STATES = "SELECT state FROM messages"


def await_queued(launch):
    wait_until(lambda: stored(launch) == ["queued"], "the message to be queued")


def test_waits_report_progress_and_hold_up_no_other_call(harness):
    launch, heard = harness.launch("await", "go"), threading.Event()

    async def progress(*_):
        heard.set()

    with connect(harness.sandbox, "--call-limit", "10m") as server:
        waits = [server.begin("wait", progress, ref=launch.id) for _ in range(50)]
        assert heard.wait(PATIENCE)
        server.call("launch", command=["true"])
        assert not any(wait.done() for wait in waits)
        server.call("launch", command=["touch", "go"])
        assert {document(wait)["launches"][0]["exit_code"] for wait in waits} == {0}


def test_a_long_wait_returns_with_how_to_go_on(harness):
    launch = harness.launch("await", "go", name="slow")
    with connect(harness.sandbox, "--call-limit", "0.5") as server:
        results = server.follow("wait", ref="slow", timeout="1h")
        first = next(results)
        assert (first["timed_out"], first["launches"][0]["state"]) == (True, "running")
        assert first["next"]["arguments"] == {"ref": [launch.id], "timeout": 3599.5}
        harness.allow("go")
        assert list(results)[-1]["launches"][0]["state"] == "exited"


def test_going_on_with_a_slow_launch_or_message_repeats_nothing(harness):
    harness.sandbox.use_shell("bash", HOLD)
    with connect(harness.sandbox, "--call-limit", "0.3") as server:
        for allowed, results in [
            ("go", server.follow("launch", command=["editor", "log", "start"], name="e")),
            ("start", server.follow("send", ref="e", text="once", when_ready=True)),
        ]:
            assert next(results)["waiting"] and "text" not in next(results)["next"]["arguments"]
            harness.allow(allowed)
            assert list(results)[-1]["state"] in ("running", "delivered")
    assert len(harness.launches()) == 1
    assert (stored(muxcore.get("e")), harness.await_log(1)) == (["delivered"], ["once"])


@pytest.mark.sample("cancel later", "disconnect")
@pytest.mark.parametrize("how", ["cancel", "cancel later", "disconnect", "terminate"])
def test_a_call_that_is_given_up_withdraws_its_message(harness, how):
    editor = harness.editor("start")
    with connect(harness.sandbox, "--call-limit", "3") as server:
        call = server.begin("send", ref=editor.id, text="never", when_ready=True, timeout="1h")
        await_queued(editor)
        if how in ("cancel later", "disconnect"):
            arguments = document(call)["next"]["arguments"]
        if how == "cancel later":
            call = server.begin("send", **arguments)
            server.call("status")  # by now the server has that call
        if how == "terminate":
            server.server.terminate()
        elif how != "disconnect":
            call.cancel()
            wait_until(lambda: harness.sql(STATES) == [("withdrawn",)], "the withdrawal")
    await_end(server.server)
    assert harness.sql(STATES) == [("withdrawn",)]
    harness.allow("start")
    editor.send("later", when_ready=True)
    assert harness.await_log(1) == ["later"]


def test_a_cancelled_launch_never_starts(harness):
    harness.sandbox.use_shell("bash", "touch ~/held; " + HOLD)
    with connect(harness.sandbox) as server:
        call = server.begin("launch", command=["log", "never"], name="slow")
        harness.await_file("held")
        call.cancel()
        assert muxcore.get("slow").wait(PATIENCE).state == "failed"
    harness.allow("go")
    harness.launch("log", "later").wait(PATIENCE)
    assert harness.log() == ["later"]


@pytest.mark.sample("tmux")
def test_killed_during_a_launch_and_a_wait_nothing_is_repeated_or_harmed(each_harness):
    harness = each_harness
    harness.sandbox.use_shell("bash", "[ -e ~/slow ] && { touch ~/held; " + HOLD + "; }")
    first = {"command": ["hold", "first"], "backend": harness.backend_name, "key": "first"}
    second = {**first, "command": ["hold", "second"], "key": "second"}
    with connect(harness.sandbox) as server:
        running = server.call("launch", **first)["id"]
        harness.allow("slow")
        server.begin("wait", ref=running)
        server.begin("launch", **second)
        harness.await_file("held")
        os.killpg(server.server.pid, signal.SIGKILL)
    harness.allow("go")
    with connect(harness.sandbox) as server:
        assert server.call("launch", **first)["id"] == running
        repeat = server.begin("launch", **second).result(PATIENCE).structured_content
        harness.release("first")
        assert server.call("wait", ref=running)["launches"][0]["exit_code"] == 0
    # The launch that was cut off either starts once, or is reported as never starting.
    wait_until(lambda: len(harness.log()) >= {"running": 2, "failed": 1}[repeat["state"]], "starts")
    assert harness.log() == ["first", "second"][: 1 + (repeat["state"] == "running")]
    assert len(harness.launches()) == 2


def test_killed_with_a_message_queued_its_repeat_arrives_once(harness):
    editor = harness.editor("start")
    arguments = {"ref": editor.id, "text": "once", "when_ready": True, "key": "k"}
    with connect(harness.sandbox) as server:
        server.begin("send", **arguments)
        await_queued(editor)
        server.server.kill()
    harness.allow("start")
    with connect(harness.sandbox) as server:
        assert server.call("send", **arguments)["state"] == "delivered"
        server.call("send", ref=editor.id, text="later")
    assert harness.await_log(2) == ["once", "later"]
