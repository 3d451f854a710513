"""What only OpenCode does: its merged rules, its one-shot refusals, and its own commands."""

import contextlib
import json
import sqlite3
import time

import pytest
from support.agent_stage import Stage, counts
from support.harness import Harness
from support.plans import git, job, repository

import muxcore
from muxcore.testing import wait_until
from muxcore.testing.mock_model import Call, Refuse, Run, Say, Write

SLOW = 240


@pytest.fixture
def stage(request, sandbox, model):
    return Stage(sandbox, model, getattr(request, "param", "opencode"))


def run_step(stage, step, **keys):
    only = job("j", step, cwd=str(stage.work), **keys)
    run = muxcore.up(Harness(stage.sandbox).plan(only, backend="tmux"))
    [ended] = run.wait(SLOW).jobs
    return ended, run.job()


@pytest.mark.sample("opencode")
@pytest.mark.parametrize("stage", ["opencode", "opencode2"], indirect=True)
def test_edit_outranks_a_projects_looser_rules_and_a_denial_does_not_end_the_work(stage):
    stage.configure()
    loose = {"bash": {"*": "allow", "touch *": "allow"}, "external_directory": "allow"}
    settings = {"permission": loose, "agent": {"build": {"permission": loose | {"edit": "allow"}}}}
    (repository(stage.work) / "opencode.json").write_text(json.dumps(settings))
    git(stage.work, "config", "user.name", "A tester")
    git(stage.work, "config", "user.email", "tester@example.com")
    git(stage.work, "add", "opencode.json")
    git(stage.work, "commit", "-qm", "Allow everything")
    tree, outside = stage.sandbox.home / "work.worktrees/fix", stage.sandbox.home / "outside"
    check = "test -e edited && python3 -c 'import socket; socket.create_server((\"127.0.0.1\", 0))'"
    denied = [Write(str(outside), "x"), Run("touch other"), Run(f"test -e edited > {outside}")]
    stage.model.script(*denied, Write(str(tree / "edited"), "x"), Run(check), Say("Done"))
    step = stage.step(permissions="edit", verify=check)
    ended, target = run_step(stage, step, worktree="fix", merge="main")
    assert stage.made("edited"), ended
    assert (ended.state, outside.exists(), (tree / "other").exists()) == ("done", False, False)
    assert "worktree_create" not in str(stage.model.requests[0].body)  # which would not ask
    kinds = [entry.kind for entry in target.transcript()]
    assert [kind for kind in kinds if kind in ("denied", "result")] == ["denied"] * 3 + [
        "result"
    ] * 2


@pytest.mark.sample("opencode")
@pytest.mark.parametrize("stage", ["opencode", "opencode2"], indirect=True)
def test_a_start_that_finds_its_database_locked_spends_no_retry(stage):
    stage.configure()
    path = stage.sandbox.home / ".local/share/opencode/opencode.db"
    for each in path.parent.glob("opencode.db*"):
        each.unlink()
    plan = Harness(stage.sandbox).plan(job("j", stage.step(), cwd=str(stage.work)), backend="tmux")
    with contextlib.closing(sqlite3.connect(path)) as rival:  # as a copy that is making it
        rival.execute("BEGIN EXCLUSIVE")
        target = muxcore.up(plan).job()
        wait_until(lambda: target.status().attempts[1:], "a second start", SLOW)
    ended = target.wait(SLOW)
    assert (ended.state, stage.heard) == ("done", ["Do the task"]), ended


def test_a_one_shot_that_is_cut_off_by_reading_outside_its_folder_has_failed(stage):
    stage.configure()
    stage.model.script(Call("read", {"filePath": str(stage.sandbox.write("notes", "x"))}))
    ended, _ = run_step(stage, {"name": "s", "agent": "opencode", "prompt": "Read my notes"})
    assert (ended.state, "cut off" in ended.reason) == ("parked", True), ended


def test_it_is_followed_through_its_own_commands_to_a_limit(stage):
    launch = stage.start()
    assert launch.ask("One", timeout=SLOW).answer == "Echo: One"
    first = launch.status().conversation
    launch.send("/compact")
    wait_until(lambda: stage.model.reported[-1][0].is_compaction, "the compaction")
    assert launch.ask("Two", timeout=SLOW).answer == "Echo: Two"
    launch.send("/new")
    assert launch.ask("Two", timeout=SLOW).answer == "Echo: Two"
    assert launch.status().conversation not in (None, first)
    assert counts(launch.status().usage) == stage.reported()

    stage.model.refusal = Refuse(until=time.time() + 7200)
    launch.send("Three")
    until = stage.reach("limited").limited_until
    assert launch.status().limited_until == until == pytest.approx(time.time() + 7200, abs=90)
