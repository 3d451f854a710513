"""Launches that are repeated under a key, and launches made from inside launches."""

import json
import os

import pytest
from support.harness import HOLD, finish
from support.plans import job, step

import muxcore
from muxcore.testing import wait_until


def test_a_key_gives_the_same_launch_until_it_is_pruned(harness):
    words = ("launch", "--key", "k", "--name", "n", "--", "witness")
    racers = [harness.start_cli(*words) for _ in range(4)]
    [launch_id] = {finish(racer).stdout.strip() for racer in racers}
    assert [racer.returncode for racer in racers] == [0] * 4
    wait_until(harness.starts, "the command")
    harness.finish(launch := muxcore.get(launch_id))
    assert json.loads(harness.cli("launch", "--json", *words[1:]).stdout)["state"] == "exited"
    assert (len(harness.starts()), len(harness.panes())) == (1, 1)
    other = harness.cli("launch", "--key", "k", "--", "true")
    assert (other.returncode, launch_id in other.stderr) == (3, True)
    launch.close()
    muxcore.prune()
    assert harness.cli(*words).stdout.strip() not in ("", launch_id)


def test_a_repeat_of_a_launch_that_failed_fails_too(harness):
    harness.sandbox.use_shell("bash", HOLD)
    launcher = harness.start_cli("launch", "--key", "k", "--", "witness")
    wait_until(harness.panes, "the pane")
    launcher.kill()
    finish(launcher)
    harness.allow("go")
    with pytest.raises(muxcore.LaunchFailed, match="launcher died"):
        muxcore.launch(["witness"], key="k", cwd=harness.home)
    assert harness.starts() == []


@pytest.mark.sample("tmux-env -u MUXCORE_LAUNCH_ID", "pty-")
@pytest.mark.parametrize("hidden", ["", "env -u MUXCORE_LAUNCH_ID"])
def test_a_family_is_shown_and_ended_as_a_tree(each_harness, hidden):
    launch = f"muxcore launch --backend {each_harness.backend_name} --name"
    each_harness.sandbox.script("middle", f"{hidden} {launch} last -- sleep 600; sleep 600")
    first = each_harness.launch("sh", "-c", f"{launch} middle -- middle; sleep 600")
    stranger = each_harness.launch("sleep", "600")

    def running():
        return [each for each in muxcore.index().launches if each.state == "running"]

    wait_until(lambda: len(running()) == 4, "three generations")
    middle, last = muxcore.get("middle"), muxcore.get("last")
    assert [each.status().parent for each in (first, middle, last)] == [None, first.id, middle.id]
    rows = each_harness.cli("status").stdout.splitlines()[2:5]
    assert all(map(str.startswith, rows, (first.id, "  middle ", "    last ")))
    assert each_harness.cli("abort", first.id, "--tree", "--close").returncode == 0
    assert [each.id for each in running()] == [stranger.id]
    for ended in (first, middle, last):
        with pytest.raises(muxcore.PaneGone):
            ended.pane_handle()


def test_env_with_no_value_passes_the_callers(harness):
    os.environ["TOKEN"] = "hunter2"
    harness.sandbox.use_shell("bash", "unset TOKEN")
    assert harness.cli("launch", "--env", "TOKEN", "--", "witness").returncode == 0
    assert wait_until(harness.starts, "the command")[0]["env"]["TOKEN"] == "hunter2"


def test_every_name_that_status_prints_is_a_ref(harness):
    run = muxcore.run(harness.plan(job("j", step("a:b"), step("c")), file="odd:name.toml"))
    first, second = (attempt.launch for attempt in run.status().jobs[0].attempts)
    assert "j/c" in harness.cli("status", "--all").stdout.split()
    refs = [f"{run.id}:j:a:b", f"{harness.path}:j:c", "j/c", "j"]
    assert [muxcore.get(ref).ref for ref in refs] == [first, second, second, f"{run.id}:j"]
    with pytest.raises(muxcore.BadInput, match="has no step 'x'"):
        muxcore.get(f"{run.id}:j:x")
