"""`add`, `up` and `retry`, with and without a live driver."""

import asyncio
import itertools
import json
import os
import random
import signal
import time

import pytest
from support.harness import FAULTY, FULL, PATIENCE, finish, is_alive
from support.plans import held, job, states, step

import muxcore
from muxcore import aio
from muxcore.model import graph
from muxcore.runs.lease import Lease
from muxcore.system.processes import ProcessId
from muxcore.testing import wait_until

either_way = pytest.mark.parametrize("driven", [True, False], ids=["driven", "no driver"])


def test_a_queue_takes_jobs_at_any_time_and_its_name_is_a_ref(harness):
    first = harness.cli("add", "night", "--name", "a", "--", "hold", "a")
    assert (first.returncode, first.stdout) == (0, f"{muxcore.get('night').id}:a\n")
    show = ("sh", "-c", 'log "$MUXCORE_JOB/$MUXCORE_STEP/$X/${PWD##*/}/$1"', "sh", "--")
    flags = ("--needs", "a", "--env", "X=1", "--cwd", "bin", "--verify", "log checked")
    assert harness.cli("add", "night", "--name", "b", *flags, "--", *show).returncode == 0
    assert states(muxcore.get("night").status())["b"] == "not_started"
    harness.release("a")
    assert harness.cli("wait", "night").returncode == 0
    assert harness.cli("add", "night", "--name", "c", "--wait", "--", "false").returncode == 1
    assert harness.log() == ["a", "b/main/1/bin/--", "checked"]
    assert muxcore.get("night").status().generation == 2


def test_parallel_can_be_raised_under_a_live_driver(harness):
    for name, parallel in (("a", None), ("b", None), ("c", 2)):
        added = muxcore.add("night", ["hold", name], name=name, parallel=parallel)
    harness.await_step("b")
    assert states(added.run.status()) == {"a": "running", "b": "running", "c": "not_started"}


def test_a_job_added_to_a_plans_run_outlasts_edits_of_the_plan(harness):
    plan = harness.plan(job("a", held("a")))
    added = muxcore.add(plan, ["log", "extra"], name="extra", needs=["a"])
    muxcore.up(harness.plan(job("a", held("a")), job("b")))
    harness.release("a")
    assert added.run.wait(PATIENCE).state == "done"
    assert harness.log() == ["a", "b", "extra"]


def test_a_key_makes_an_add_repeatable(harness):
    for _ in range(2):
        assert muxcore.add("night", ["log", "a"], name="a", key="k").wait(PATIENCE).state == "done"
    with pytest.raises(muxcore.Refused, match=r"belongs to a request for r.*:a"):
        muxcore.add("night", ["log", "b"], name="b", key="k")
    assert harness.log() == ["a"]


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("night --name b --needs b -- true", 2, "circular"),
        ("night --name b --needs z -- true", 2, "unknown job 'z'"),
        ("night --name a -- true", 3, "already has a job 'a'"),
        ("night --name b:c -- true", 2, "colon"),
        ("night --name b", 2, "needs a command"),
        ("night --name b --parallel 0 -- true", 2, "`parallel`"),
        ("night --name b --cwd absent -- true", 2, "does not exist"),
        ("night --name b --agent nobody --prompt hi", 2, "unknown agent"),
        ("night --name b --prompt hi -- true", 2, "needs an agent"),
        ("night --name b --worktree= -- true", 2, "`worktree` must not be empty"),
        ("night --name b --worktree fix -- true", 2, "no usable git repository"),
        ("day --name b --needs z -- true", 2, "unknown job 'z'"),
        ("a:b --name b -- true", 2, "bad queue"),
        ("absent.toml --name b -- true", 2, "cannot read the plan"),
    ],
)
def test_a_bad_add_changes_nothing(harness, words, status, cause):
    muxcore.add("night", ["true"], name="a", backend="pty").run.wait(PATIENCE)
    before = harness.dump()
    done = harness.cli("add", *words.split())
    assert (done.returncode, cause in done.stderr) == (status, True), done.stderr
    assert harness.dump() == before


def test_adding_to_an_aborted_queue_does_not_start_what_the_abort_kept_back(harness):
    for name in "ab":
        run = muxcore.add("night", ["hold", name], name=name).run
    harness.await_step("a")
    run.abort()
    muxcore.add("night", ["log", "c"], name="c")
    assert states(run.wait(PATIENCE)) == {"a": "aborted", "b": "aborted", "c": "done"}
    assert harness.log() == ["a", "c"]


def test_many_adds_at_once_while_drivers_are_killed(harness):
    names, chance = [f"j{n}" for n in range(50 if FULL else 10)], random.Random(12)
    work = 'log "+$MUXCORE_JOB"; sleep 0.2; log "-$MUXCORE_JOB"'
    adders = [
        harness.start_cli("add", "night", "--name", name, "--parallel", 3, "--", "sh", "-c", work)
        for name in names
    ]
    lease, kills = Lease(harness.sandbox.state_dir, "night"), 0
    wait_until(lambda: any(adder.poll() is not None for adder in adders), "an add", timeout=300)
    while kills < len(names) // 3 and len(harness.log()) < 2 * len(names):
        time.sleep(chance.uniform(0.1, 1.5))  # the seeded moment
        if (owner := lease.owner()) and owner.killable:
            ProcessId.parse(owner.process).signal(signal.SIGKILL)
            kills += 1
        muxcore.up("night")
    results = [finish(adder) for adder in adders]
    # An add whose own new driver was the one killed says so, and that its job is stored.
    assert [
        done.stderr for done in results if done.returncode and "stored" not in done.stderr
    ] == []
    wait_until(lambda: muxcore.up("night").state == "done", "the queue to empty", timeout=600)
    assert sorted(harness.log()) == sorted(sign + name for name in names for sign in "+-")
    assert 1 <= max(itertools.accumulate(1 if w[0] == "+" else -1 for w in harness.log())) <= 3
    assert kills


# The driver stops at a point on its way out, until ~/go exists.
LEAVING = """
import os, time
from muxcore.runs.driver import Driver
then = Driver.{point}
def pause(*args, **options):
    open(os.path.expanduser("~/paused"), "w").close()
    while not os.path.exists(os.path.expanduser("~/go")):
        time.sleep(0.01)
    return then(*args, **options)
Driver.{point} = pause
"""


@pytest.mark.parametrize(("point", "generation"), [("_save_ending", 1), ("_wind_down", 2)])
def test_a_job_added_as_the_driver_finishes_still_runs(harness, point, generation):
    driver = harness.start_cli("run", harness.plan(job("a")), preamble=LEAVING.format(point=point))
    harness.await_file("paused")
    saw_lease_taken = (
        "import os\nfrom muxcore.runs.lease import Lease\nowner = Lease.owner\n"
        "Lease.owner = lambda lease: (open('looked', 'w').close(), owner(lease))[1]"
    )
    words = ("add", harness.path, "--name", "late", "--", "log", "late")
    adder = harness.start_cli(*words, preamble=saw_lease_taken)
    harness.await_file("looked")
    if generation == 1:
        adder.wait(PATIENCE)
    harness.allow("go")
    assert (finish(adder).returncode, finish(driver).returncode) == (0, 0)
    run = harness.run().wait(PATIENCE)
    assert (run.state, run.generation, harness.log()) == ("done", generation, ["a", "late"])


def test_an_add_killed_at_each_write_adds_its_job_whole_or_not_at_all(harness):
    for number in itertools.count(0, 1 if FULL else 3):
        words = ("add", f"q{number}", "--name", "a", "--key=k", "--cwd=/", "--", "log", number)
        status = harness.start("kill_at_effect", number, *words, program=FAULTY).wait()
        assert harness.cli(*words[:-3], "--wait", *words[-3:]).returncode == 0
        assert harness.log().count(str(number)) == 1
        if status == 0:
            break
    assert number > 3


@either_way
def test_up_applies_safe_edits_and_refuses_the_others_whole(harness, driven):
    a, b = step("a"), held("b")
    run = muxcore.up(harness.plan(job("j", a, b, step("c")), job("dropped")))
    harness.await_step("b")
    if not driven:
        harness.kill_driver(run.job("j"))
    jobs = harness.sql("SELECT * FROM jobs")
    refused = harness.cli("up", harness.plan(job("new"), job("j", a, held("b", retries=1))))
    assert refused.returncode == 2
    assert "job 'j', step 'b' is already in flight" in refused.stderr
    assert harness.sql("SELECT * FROM jobs") == jobs
    muxcore.up(harness.plan(job("j", a, b, step("d")), job("new"), parallel=2))
    harness.await_step("new")
    harness.release("b")
    assert states(run.wait(PATIENCE)) == {"j": "done", "new": "done"}
    assert harness.log() == ["a", "b", "new", "d"]
    assert run.status().generation == (1 if driven else 2)


@pytest.mark.parametrize("command", ["true", "false"])
def test_up_leaves_an_ended_run_alone_until_its_plan_has_more(harness, command):
    first = job("a", step("a", [command]))
    run = muxcore.up(harness.plan(first))
    run.wait(PATIENCE)
    before = harness.dump()
    assert (harness.cli("up", harness.path).returncode, harness.dump()) == (0, before)
    assert muxcore.up(harness.plan(first, job("b"))).job("b").wait(PATIENCE).state == "done"


def test_up_refuses_to_remove_what_an_added_job_needs(harness):
    muxcore.up(harness.plan(job("a", held("a")), job("b")))
    muxcore.add(harness.path, ["true"], name="extra", needs=["b"])
    with pytest.raises(muxcore.BadInput, match="job 'extra': `needs` names the unknown job 'b'"):
        muxcore.up(harness.plan(job("a", held("a"))))


@pytest.mark.sample("no driver")
@either_way
def test_retry_takes_a_parked_an_aborted_and_a_done_job(harness, driven):
    others = [job("other", step("stay", ["await", "never"]))] if driven else []
    plan = harness.plan(job("j", step("a"), held("b")), *others, parallel=2)
    target = muxcore.up(plan).job("j")
    harness.await_step("b")
    assert harness.cli("retry", target.ref).returncode == 3
    target.abort()
    assert not is_alive(harness.pid("b"))
    for status, flags, state in [
        (1, [], "parked"),
        (0, [], "done"),
        (0, [], "done"),
        (0, ["--from", "b"], "done"),
    ]:
        harness.release("b", status)
        assert harness.cli("retry", f"{plan}:j", *flags).returncode == 0
        assert target.wait(PATIENCE).state == state
    assert harness.log() == ["a", "b", "b", "b", "a", "b", "b"]
    assert (target.run.status().generation == 1) == driven
    with pytest.raises(muxcore.BadInput, match="no step 'z'"):
        target.retry(from_step="z")


def test_retry_reads_its_job_from_the_plan_again_and_no_other(harness):
    run = muxcore.run(harness.plan(job("j", step("a", ["false"]))))
    harness.plan(job("j", step("a")), job("later"))

    async def retry():
        return await (await aio.retry(f"{harness.path}:j")).wait(PATIENCE)

    assert asyncio.run(retry()).state == "done"
    assert (states(run.wait(PATIENCE)), harness.log()) == ({"j": "done"}, ["a"])


def test_the_status_of_a_job_is_about_that_job(harness):
    run = muxcore.run(harness.plan(job("good"), job("bad", step("s", ["false"]))))
    shown = harness.cli("status", f"{harness.path}:good").stdout
    assert shown.startswith(f"job {run.id}:good done\n")
    assert "bad" not in shown.replace(run.id, "").split()
    document = json.loads(harness.cli("status", "--json", f"{run.id}:good").stdout)
    assert [each["name"] for each in document["jobs"]] == ["good"]


def test_a_job_has_the_environment_of_whoever_added_or_retried_it(each_harness):
    harness = each_harness
    show = ["sh", "-c", 'log "$MUXCORE_JOB=$FIRST$SECOND"; test "$SECOND" != wrong']
    os.environ["FIRST"] = "secret"
    run = muxcore.add("q", ["hold", "a"], name="a", parallel=2, backend=harness.backend_name).run
    harness.await_step("a")
    del os.environ["FIRST"]
    os.environ["SECOND"] = "wrong"
    assert muxcore.add("q", show, name="b").wait(PATIENCE).state == "parked"
    os.environ["SECOND"] = "right"
    assert muxcore.retry("q:b").wait(PATIENCE).state == "done"
    assert harness.log() == ["a", "b=wrong", "b=right"]
    [kept] = harness.sandbox.state_dir.glob("drivers/*.env")
    assert (kept.stat().st_mode & 0o777, "secret" in "".join(harness.dump())) == (0o600, False)
    run.abort(close=True)
    assert run.id in muxcore.prune()
    assert not kept.exists()


def test_a_plan_neither_replaces_an_added_job_nor_blocks_its_retry(harness):
    plan = harness.plan(job("a", held("a")))
    added = muxcore.add(plan, ["log", "added"], name="b")
    with pytest.raises(muxcore.BadInput, match="job 'b' has the name of one that `add` made"):
        muxcore.up(harness.plan(job("a", held("a")), job("b")))
    harness.release("a")
    added.wait(PATIENCE)
    harness.sandbox.write("plan.toml", "[half an edit")
    assert muxcore.retry(added.ref).wait(PATIENCE).state == "done"
    assert harness.log() == ["a", "added", "added"]


def test_a_second_abort_takes_a_job_that_was_retried_and_could_not_start(harness):
    run = muxcore.up(harness.plan(job("a", held("a")), job("b", needs=["a"])))
    harness.await_step("a")
    run.job("b").abort()
    run.abort()
    muxcore.retry(f"{run.id}:b")
    assert states(run.abort()) == {"a": "aborted", "b": "aborted"}


def test_finished_jobs_slow_no_later_choice_of_the_driver(harness, monkeypatch):
    real, considered = graph.startable, []

    def startable(jobs, *done):
        considered.extend([len(jobs)] * len(done))  # only the driver's own calls give `done`
        return real(jobs, *done)

    monkeypatch.setattr(graph, "startable", startable)
    jobs = [job("a"), job("b"), job("c", needs=["a"])]
    muxcore.run(harness.plan(*jobs))
    assert (considered[0], considered[-1], harness.log()) == (3, 0, ["a", "b", "c"])
