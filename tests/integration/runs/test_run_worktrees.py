"""A job's worktree is made once, whatever dies, and what is in it is never lost."""

import shutil
import signal

import pytest
from support.harness import FULL, PATIENCE
from support.plans import git, held, job, repository, step

import muxcore
from muxcore.testing import require

WHERE = 'log "$PWD" && cat tracked && git status --short > ~/changes'


@pytest.fixture
def repo(harness):
    require("git")
    return repository(harness.home / "repo")


def in_worktree(*steps, branch="fix/a", **keys):
    return job("j", *steps or [step("s", WHERE)], cwd="repo", worktree=branch, **keys)


def worktrees(repo):
    return [line.split()[::2] for line in git(repo, "worktree", "list").splitlines()[1:]]


def test_each_job_gets_a_worktree_on_its_branch(harness, repo):
    git(repo, "branch", "fix/old")
    items = ["old", "--force", "$(x)", "é"]
    each = {**in_worktree(branch="fix/{item}", each=items), "name": "j{item}"}
    assert muxcore.run(harness.plan(each, parallel=4)).state == "done"
    paths = {f"{repo}.worktrees/fix/{item}": f"[fix/{item}]" for item in items}
    assert (dict(worktrees(repo)), sorted(harness.log())) == (paths, sorted(paths))
    assert git(repo, "status", "--short", "--branch") == "## main"


def test_a_branch_that_only_a_remote_has_starts_there(harness, repo):
    git(repo, "branch", "fix/a", git(repo, "commit-tree", "-m", "Theirs", "HEAD^{tree}"))
    git(harness.home, "clone", "-q", repo, "clone")
    muxcore.run(
        harness.plan({**in_worktree(step("s", "log $(git log -1 --format=%s)")), "cwd": "clone"})
    )
    assert harness.log() == ["Theirs"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"cwd": "bin"}, "is in no usable git repository"),
        ({"worktree": "main"}, "the branch main is checked out in"),
        ({"worktree": "main/sub"}, "cannot have both branches"),
        ({"worktree": "taken"}, "is in the way"),
        ({"cwd": "empty"}, "has no commit"),
    ],
)
def test_a_worktree_that_cannot_be_made_is_refused_before_anything_starts(
    harness, repo, keys, cause
):
    harness.sandbox.write("repo.worktrees/taken/notes", "mine")
    git(harness.home, "init", "-q", "empty")
    with pytest.raises(muxcore.BadInput, match=f"job 'j': `worktree`: .*{cause}"):
        muxcore.run(harness.plan(job("first"), {**in_worktree(), **keys}))
    assert muxcore.index(all=True) == muxcore.Index((), ())


def assert_resumes_into_one_whole_worktree(harness, repo, branch):
    harness.sandbox.write("log", "")
    assert muxcore.run(harness.path).state == "done", harness.status()
    path = f"{repo}.worktrees/{branch}"
    assert (harness.log(), harness.sandbox.read("changes")) == ([path], "")
    assert [each for each in worktrees(repo) if branch in str(each)] == [[path, f"[{branch}]"]]
    assert "locked" not in git(repo, "worktree", "list")


def test_a_driver_killed_before_and_after_each_call_to_git(harness, repo):
    preamble = (
        "import itertools, os, subprocess\n"
        "run, points = subprocess.run, itertools.count()\n"
        "def point(argv):\n"
        "    if argv[0] == 'git' and next(points) == {}: os.kill(os.getpid(), 9)\n"
        "subprocess.run = lambda argv, **k: (point(argv), run(argv, **k), point(argv))[1]"
    )
    for number in range(0, 99, 1 if FULL else 3):
        plan = harness.plan(in_worktree(branch=f"b{number}x"), file=f"{number}.toml", backend="pty")
        if (status := harness.cli("run", plan, preamble=preamble.format(number)).returncode) == 0:
            break
        assert status == -signal.SIGKILL
        assert_resumes_into_one_whole_worktree(harness, repo, f"b{number}x")
    assert 12 < number < 96


# git runs these in the middle of making a worktree. Each kills the driver, and perhaps git too.
INSIDE_GIT = {
    "making the branch": ("reference-transaction", '[ "$1" = committed ] || exit 0'),
    "checking out": ("smudge", "cat"),
    "after the checkout": ("post-checkout", ""),
}


@pytest.mark.sample(
    "making the branch-with git", "checking out-git lives on", "after the checkout-with git"
)
@pytest.mark.parametrize("git_too", [True, False], ids=["with git", "git lives on"])
@pytest.mark.parametrize(("hook", "first"), INSIDE_GIT.values(), ids=INSIDE_GIT)
def test_a_driver_killed_while_git_is_at_work(harness, repo, hook, first, git_too):
    kill = 'kill -9 "$(cat ~/driver)"; ' + ("kill -9 0" if git_too else "sleep 2")
    harness.sandbox.script(hook, f"{first}\nmkdir ~/once 2>/dev/null || exit 0\n{kill}")
    git(repo, "config", "core.hooksPath", harness.home / "bin")
    git(repo, "config", "filter.slow.smudge", "smudge" if hook == "smudge" else "cat")
    (repo / "a-first").write_text("a file that needs no filter")
    (repo / ".git/info/attributes").write_text("tracked filter=slow")
    (harness.home / "once").mkdir()
    git(repo, "add", "a-first")
    git(repo, "commit", "-qm", "Second")
    (harness.home / "once").rmdir()
    preamble = "import os; open('driver', 'w').write(str(os.getpid()))"
    done = harness.cli("run", harness.plan(in_worktree()), preamble=preamble)
    assert done.returncode == -signal.SIGKILL
    assert_resumes_into_one_whole_worktree(harness, repo, "fix/a")


def test_a_worktree_that_git_had_only_begun_to_register_is_made_again(harness, repo):
    """No hook runs that early, so this leaves what a kill there would."""
    path, records = harness.home / "repo.worktrees/fix/a", repo / ".git/worktrees/a"
    for directory in (path, records):
        directory.mkdir(parents=True)
    (records / "locked").write_text("muxcore is making the worktree of fix/a\n")
    (records / "gitdir").write_text(f"{path}/.git\n")
    (path / ".git").write_text(f"gitdir: {records}\n")
    harness.plan(in_worktree())
    assert_resumes_into_one_whole_worktree(harness, repo, "fix/a")


def test_uncommitted_work_survives_retry_fresh_abort_and_prune(harness, repo):
    work = step("work", "echo more >> tracked; echo more >> new")
    plan, path = (
        harness.plan(in_worktree(work, held("wait"))),
        harness.home / "repo.worktrees/fix/a",
    )
    target = muxcore.up(plan).job()
    harness.await_step("wait")
    target.abort()
    target.retry(from_step="work")
    harness.await_step("wait", 2)
    harness.kill_driver(target)
    run = muxcore.run(plan, fresh=True, detach=True)
    harness.await_step("wait", 3)
    for each in (target.run, run):
        each.abort()
        each.close()
    assert run.id in muxcore.prune()
    assert [(path / name).read_text().count("more") for name in ("tracked", "new")] == [3, 3]
    assert worktrees(repo) == [[str(path), "[fix/a]"]]


def test_a_worktree_whose_directory_was_deleted_is_made_again(harness, repo):
    target = muxcore.add("night", ["log", "a"], name="a", cwd=repo, worktree="fix")
    target.wait(PATIENCE)
    shutil.rmtree(f"{repo}.worktrees")
    target.retry()
    assert (target.wait(PATIENCE).state, len(worktrees(repo))) == ("done", 1)
