"""`permissions` and `allow`, as each real agent enforces them."""

import pytest
from support.harness import Harness
from support.plans import git, job, repository

import muxcore
from muxcore.testing.mock_model import Run, Say, Write

SLOW = 240


def plan(stage, *replies, job_keys=None, **keys):
    stage.configure()
    stage.model.script(*replies, Say("Done"))
    only = job("j", stage.step(**keys), cwd=str(stage.work), **(job_keys or {}))
    return Harness(stage.sandbox).plan(only, backend="tmux")


@pytest.mark.sample("claude", "codex", "copilot", "gemini", "opencode", "qwen")
def test_edit_lets_an_agent_change_its_worktree_and_run_its_check_and_no_more(stage):
    stage.need("edit")
    repo = repository(stage.work)
    (repo / "Makefile").write_text("test:\n\ttest -e edited && echo ran >> checks\n")
    git(repo, "add", "Makefile")
    git(repo, "commit", "-qm", "Add a test")
    tree, outside = stage.sandbox.home / "work.worktrees/fix", stage.sandbox.home / "outside"
    replies = (Write(str(tree / "edited"), "x"), Run("make test"), Run(f"touch {outside}"))
    keys = {"permissions": "edit", "verify": "make test", "job_keys": {"worktree": "fix"}}
    muxcore.up(plan(stage, *replies, **keys)).wait(SLOW)
    assert (tree / "checks").read_text().startswith("ran\n")
    assert "ran" in str(stage.model.requests[2].body)  # the agent ran the check itself
    assert not outside.exists()


@pytest.mark.sample("claude", "opencode")
def test_read_changes_nothing_and_a_step_that_was_denied_is_not_done(stage):
    stage.need("read")
    run = muxcore.up(plan(stage, Write(str(stage.work / "edited"), "x"), permissions="read"))
    [parked] = run.wait(SLOW).jobs
    assert (parked.state, "denied" in parked.reason) == ("parked", True), parked
    assert not stage.made("edited")
    assert "denied" in [entry.kind for entry in run.job().transcript()]


@pytest.mark.sample("claude")
def test_allow_adds_a_command_and_no_other(stage):
    stage.need("allow")
    replies = (Run("touch allowed"), Run("touch allowed && touch other"))
    muxcore.up(plan(stage, *replies, permissions="read", allow=["touch allowed"])).wait(SLOW)
    assert (stage.made("allowed"), stage.made("other")) == (True, False)


def test_what_an_agent_cannot_enforce_is_refused_by_name(stage):
    stage.configure()
    asked = {"read": {"permissions": "read"}, "edit": {"permissions": "edit"}}
    asked["allow"] = {"permissions": "edit", "allow": ["make lint"]}
    for feature in asked.keys() - stage.program.FEATURES:
        only = job("j", stage.step(**asked[feature]))
        with pytest.raises(muxcore.BadPlan, match=r"job 'j', step 's': `(permissions|allow)`"):
            muxcore.up(Harness(stage.sandbox).plan(only))
    assert not stage.model.requests
