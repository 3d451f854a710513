"""What a plan's keys and a driver's options do."""

import asyncio
import json
import os

import pytest
from support.harness import is_alive
from support.plans import held, history, job, states, step

import muxcore
from muxcore import aio
from muxcore.testing import wait_until

FAILS_ONCE = "log try; [ -e ~/tried ] || { touch ~/tried; exit 3; }"


def test_a_failing_job_parks_and_a_later_status_says_what_to_do(harness):
    failing = job("build", step("fetch"), step("make", FAILS_ONCE))
    result = harness.cli("run", harness.plan(failing, job("ship", needs=["build"]), job("other")))
    assert (result.returncode, harness.log()) == (1, ["fetch", "try", "other"])
    run = json.loads(harness.cli("status", harness.path, "--json").stdout)
    build, ship, _ = run["jobs"]
    assert (run["state"], build["state"], ship["state"]) == ("parked", "parked", "not_started")
    assert build["reason"] == "step make exited with status 3"
    assert f"muxcore retry {run['id']}:build" in build["action"]
    assert ship["reason"] == "needs build (parked)"
    later = harness.cli("status", run["id"]).stdout
    for text in (build["reason"], build["action"], ship["reason"], ship["action"]):
        assert text in result.stdout
        assert text in later
    assert harness.run().resume().state == "parked"
    assert harness.cli("resume", "--retry", "build").returncode == 0
    assert harness.log() == ["fetch", "try", "other", "try", "ship"]


def test_a_step_gets_its_jobs_directory_and_variables(harness):
    show = step("s", 'log "${PWD##*/}-$MODE"')
    muxcore.run(harness.plan(job("j", show, cwd="../bin", env={"MODE": "fast"}), file="tmp/p.toml"))
    assert harness.log() == ["bin-fast"]


def test_panes_of_successes_close_with_their_screens_saved(harness):
    run = muxcore.run(harness.plan(job("j", step("a"), step("b", "log b; false"))))
    success, failure = run.status().jobs[0].attempts
    assert harness.panes() == [failure.pane]
    assert "output of a" in muxcore.get(success.launch).capture()
    assert "output of b" in harness.cli("capture", f"{harness.path}:j").stdout


def test_a_done_run_is_only_reported_unless_it_is_started_afresh(harness):
    first = muxcore.run(harness.plan(job("a")))
    assert json.loads(harness.cli("run", harness.path, "--json").stdout)["id"] == first.id
    assert (first.resume().generation, harness.log()) == (1, ["a"])
    assert muxcore.run(harness.path, fresh=True).id != first.id
    assert (first.state, harness.log()) == ("done", ["a", "a"])


def test_fresh_aborts_the_unfinished_run(harness):
    harness.plan(job("j", held("a")))
    harness.crash_in("a")
    old = harness.run()
    assert harness.cli("run", "--fresh", harness.plan(job("b"))).returncode == 0
    assert (old.state, history(old.status())) == ("aborted", [("a", "aborted")])
    with pytest.raises(muxcore.Refused, match="replaced by a fresh run"):
        old.resume(retry=["j"])


def test_bare_resume_takes_every_interrupted_run_and_no_parked_one(harness):
    parked = muxcore.run(harness.plan(job("j", step("p", ["false"]))))
    for name in "xy":
        harness.plan(job(name, held(name), step(f"after-{name}")), file=f"{name}.toml")
        harness.crash_in(name)
    result = harness.cli("resume", "--detach", "--json")
    resumed = json.loads(result.stdout)["runs"]
    assert (result.returncode, [run["state"] for run in resumed]) == (0, ["running"] * 2)
    assert all(is_alive(run["owner"]) for run in resumed)
    harness.release("x")
    harness.release("y")
    assert harness.cli("wait", *(run["id"] for run in resumed)).returncode == 0
    assert sorted(harness.log()) == ["after-x", "after-y", "x", "y"]
    assert parked.status().generation == 1


def test_edits_apply_to_later_steps_and_are_refused_for_the_others(harness):
    a, b = step("a"), held("b")
    harness.plan(job("j", a, b, step("c")), job("dropped"))
    harness.crash_in("b")
    before = harness.dump()
    for edited, message in [
        (job("j", step("a", "other"), b), "job 'j', step 'a' is already done"),
        (job("j", step("new"), a, b), "step 'a' is already done"),
        (job("j", a, held("b", retries=1)), "step 'b' is already in flight"),
        (job("j", a), "step 'b' is already in flight"),
        (job("renamed", a, b), "job 'j'"),
    ]:
        with pytest.raises(muxcore.BadInput, match=message):
            muxcore.run(harness.plan(edited))
    assert [line for line in harness.dump() if "launches" not in line] == [
        line for line in before if "launches" not in line
    ]
    harness.release("b")
    assert muxcore.run(harness.plan(job("j", a, b, step("d")), job("added"))).state == "done"
    assert harness.log() == ["a", "b", "d", "added"]


@pytest.mark.sample("run-True", "job-False")
@pytest.mark.parametrize("driven", [True, False])
@pytest.mark.parametrize("target", ["run", "job", "launch"])
def test_abort(harness, target, driven):
    aborted = job("j", held("a", retries=1), step("b"))
    driver = harness.drive(
        "run", harness.plan(aborted, job("k", needs=["j"]), job("free")), until="a"
    )
    if not driven:
        driver.kill()
        driver.wait()
    run = harness.run()
    {"run": run, "job": run.job("j"), "launch": harness.job_launch("j")}[target].abort()
    assert not is_alive(harness.pid("a"))
    assert not driven or driver.wait() == 1
    free = "not_started" if target == "run" else "done"
    ended = muxcore.run(harness.path).status()
    assert (ended.state, history(ended)) == ("aborted", [("a", "aborted")])
    assert states(ended) == {"j": "aborted", "k": "not_started", "free": free}
    assert ended.jobs[1].reason == "needs j (aborted)"
    harness.release("a")
    assert run.resume(retry=["j"]).state == "done"
    assert sorted(harness.log()) == ["a", "a", "b", "free", "k"]


def test_a_run_aborted_while_its_shell_starts_runs_nothing(harness):
    harness.sandbox.use_shell("bash", "hold shell")
    driver = harness.start("run", harness.plan(job("a")))
    wait_until(lambda: harness.log() == ["shell"], "the pane to open")
    assert harness.cli("abort", harness.path).returncode == 0
    assert driver.wait() == 1
    assert (history(harness.status()), harness.log()) == ([("a", "aborted")], ["shell"])


def test_runs_can_be_driven_and_drained_from_asyncio_and_print_nothing(harness, capfd):
    async def drain_then_finish():
        driving = asyncio.create_task(aio.run(harness.plan(job("j", held("a"), step("b")))))
        await asyncio.to_thread(harness.await_step, "a")
        run = await aio.get(harness.path)
        assert (await run.status()).owner == os.getpid()
        assert await run.drain()
        harness.release("a")
        await driving
        assert (await run.wait()).state == "interrupted"
        return await run.resume()

    assert asyncio.run(drain_then_finish()).state == "done"
    assert (harness.log(), capfd.readouterr()) == (["a", "b"], ("", ""))


@pytest.mark.parametrize("name", ["absent.toml", "bin"])
def test_the_command_line_gives_status_2_for_an_unreadable_plan(harness, name):
    result = harness.cli("run", harness.sandbox.home / name)
    assert (result.returncode, result.stdout) == (2, "")
    assert "cannot read the plan" in result.stderr


def test_a_run_goes_on_without_its_plans_file(harness):
    harness.plan(job("j", held("a"), step("b", 'log "$MODE"'), env={"MODE": "fast"}))
    harness.crash_in("a")
    os.unlink(harness.path)
    harness.release("a")
    assert harness.cli("resume").returncode == 0
    assert harness.log() == ["a", "fast"]
