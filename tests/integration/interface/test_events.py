"""`events`: every change once and in order, for readers who come, go and die."""

import asyncio
import json
import random
import signal

import pytest
from support.harness import FULL, finish, until_released
from support.plans import job, step

import muxcore
from muxcore import aio
from muxcore.system import commands
from muxcore.testing import wait_until


def types(*ref, **options):
    return [event.type for event in muxcore.events(*ref, **options)]


def test_a_ref_and_only_narrow_the_history(harness):
    launch = harness.launch("sh", "-c", "read line; exit 7", name="n")
    launch.send("go")
    launch.wait(60)
    run = muxcore.run(harness.plan(job("a"), job("b", step("b", ["false"]))))
    assert types("n", only=["launch"]) == ["launch.pending", "launch.running", "launch.exited"]
    assert types("n", only="message") == ["message.queued", "message.unknown", "message.delivered"]
    assert types(f"{run.id}:a", only=["job"]) == ["job.not_started", "job.running", "job.done"]
    printed = harness.cli("events", run.id, "--json", "--only", "job.parked,run.parked").stdout
    parked, ended = map(json.loads, printed.splitlines())
    assert (parked["ref"], parked["reason"]) == (f"{run.id}:b", "step b exited with status 1")
    assert types(after=parked["seq"]) == [ended["type"]]
    assert f"launch.exited       {launch.id}  n  status 7" in harness.cli("events").stdout


@pytest.mark.parametrize(
    "words", [["--only", "job.prked"], ["--after", "9"], ["--after=x"], ["no"]]
)
def test_bad_input(harness, words):
    done = harness.cli("events", "--follow", *words)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


def test_a_follower_that_is_killed_again_and_again_sees_each_event_once(harness):
    restarts, chance, seen = 100 if FULL else 12, random.Random(11), []
    jobs = [job(f"j{n}", *(step(f"s{m}") for m in range(restarts // 4))) for n in range(4)]
    run = muxcore.run(harness.plan(*jobs, parallel=2), detach=True)
    for _ in range(restarts):
        follower = harness.start_cli("events", "--follow", "--json", "--after", len(seen))
        seen += [json.loads(follower.stdout.readline()) for _ in range(chance.randint(1, 3))]
        follower.kill()
        assert finish(follower).returncode == -signal.SIGKILL
    assert run.wait(600).state == "done"
    seen += map(
        json.loads, harness.cli("events", "--json", "--after", len(seen)).stdout.splitlines()
    )
    assert [event["seq"] for event in seen] == list(range(1, len(seen) + 1))
    assert [event["type"] for event in seen] == types()


@pytest.mark.parametrize("ending", ["launch.exited", "launch.lost"])
def test_a_follower_observes_what_nobody_else_does(harness, ending):
    launch = harness.launch(*until_released(harness.sandbox, status=3))
    followed = muxcore.events(after="now", follow=True)
    harness.allow("go") if ending == "launch.exited" else harness.sandbox.end_processes()
    assert ((event := next(followed)).type, event.ref) == (ending, launch.id)


def test_a_follower_notices_a_driver_that_died(harness):
    driven = harness.drive_job({"command": "await go"})
    followed = muxcore.events(driven.run.id, after="now", only=["run"], follow=True)
    harness.sandbox.end_processes()
    assert next(followed).type == "run.interrupted"


def test_a_reader_whose_events_were_pruned_is_told(harness):
    harness.cli("launch", "--wait", "--close", "--", "true")
    kept = harness.launch("cat")
    muxcore.prune()
    told = harness.cli("events", "--after", "1")
    assert (told.returncode, told.stdout, "pruned" in told.stderr) == (3, "", True)
    assert "pruned" in harness.cli("events").stderr
    assert types(after=3) == types(kept.id, after=1) == ["launch.pending", "launch.running"]


def test_exec_gets_json_on_its_input_and_a_failure_stops_nothing(harness):
    harness.launch("true", name="$(touch leaked)").wait(60)
    done = harness.cli("events", "--exec", "cat >> got; exit 4")
    got = list(map(json.loads, harness.sandbox.read("got").splitlines()))
    assert [event["name"] for event in got] == ["$(touch leaked)"] * 3
    assert (done.returncode, done.stderr.count("exited with status 4")) == (0, 3)
    assert not (harness.home / "leaked").exists()


def test_a_hook_that_hangs_is_stopped_with_its_children(sandbox, monkeypatch):
    monkeypatch.setattr(commands, "TIME_LIMIT", 0.3)
    assert "was stopped" in commands.run_hook(["sh", "-c", "sleep 600; sleep 600"], {})
    wait_until(lambda: not sandbox.processes(), "the hook's processes to end")


def test_the_awaitable_iterator_follows_and_can_be_cancelled(harness):
    async def follow():
        launch = await aio.launch(["true"])
        followed = aio.events(launch.id, follow=True)
        seen = [(await anext(followed)).type for _ in range(3)]
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(followed), 0.1)
        return seen

    assert asyncio.run(follow())[-1] == "launch.exited"
