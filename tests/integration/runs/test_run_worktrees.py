"""A job's worktree is made once, whatever dies, and what is in it is never lost."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from support.harness import FULL, PATIENCE, ending
from support.plans import commit, git, held, job, kinds, repository, step

import muxcore
from muxcore.testing import require

WHERE = 'log "$PWD" && cat tracked && git status --short > ~/changes'


@pytest.fixture
def repo(harness):
    require("git")
    return repository(harness.home / "repo")


@pytest.fixture
def tree(repo):
    return Path(f"{repo}.worktrees/fix/a")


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
        ({"worktree": "gone"}, "which is not there.*git worktree prune"),
        ({"base": "nope"}, "has no commit 'nope'"),
        ({"base": "--all"}, "has no commit '--all'"),
    ],
)
def test_a_worktree_that_cannot_be_made_is_refused_before_anything_starts(
    harness, repo, keys, cause
):
    harness.sandbox.write("repo.worktrees/taken/notes", "mine")
    git(harness.home, "init", "-q", "empty")
    git(repo, "worktree", "add", "-q", harness.home / "gone")
    shutil.rmtree(harness.home / "gone")
    key = "base" if "base" in keys else "worktree"
    with pytest.raises(muxcore.BadInput, match=f"job 'j': `{key}`: .*{cause}"):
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
    for number in range(0, 199, 1 if FULL else 7):
        plan = harness.plan(in_worktree(branch=f"b{number}x"), file=f"{number}.toml", backend="pty")
        if (status := harness.cli("run", plan, preamble=preamble.format(number)).returncode) == 0:
            break
        assert status == -signal.SIGKILL
        assert_resumes_into_one_whole_worktree(harness, repo, f"b{number}x")
    assert 12 < number < 190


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
    target = muxcore.add("night", ["log", "a"], name="a", cwd=repo, worktree="fix", setup="log up")
    target.wait(PATIENCE)
    shutil.rmtree(f"{repo}.worktrees")
    target.retry()
    assert (target.wait(PATIENCE).state, len(worktrees(repo))) == ("done", 1)
    assert harness.log() == ["up", "a", "up", "a"]


def test_a_worktree_whose_hook_failed_is_not_taken_as_made(harness, repo):
    harness.sandbox.script("post-checkout", '[ -e ~/mended ] && log "$1 $PWD"')
    git(repo, "config", "core.hooksPath", "../bin")
    target = muxcore.run(harness.plan(in_worktree(step("s")))).job()
    target.retry()
    assert (target.wait(PATIENCE).state, harness.log()) == ("parked", [])
    harness.sandbox.write("mended", "")
    target.retry()
    assert target.wait(PATIENCE).state == "done"
    assert harness.log() == ["0" * 40, f"{repo}.worktrees/fix/a", "s"]


SUBJECT = "log $(git log -1 --format=%s)"


def test_a_queued_job_starts_from_the_commit_that_was_head_when_it_was_added(harness, repo):
    (repo / "sub").mkdir()
    queued = {**in_worktree(step("s", SUBJECT)), "cwd": "repo/sub"}
    run = muxcore.up(harness.plan(job("first", held("first")), queued))
    harness.await_step("first")
    git(repo, "switch", "-qc", "private")
    commit(repo, "Private")
    queued["step"] = [step("s", f"{SUBJECT}; log edited")]
    muxcore.up(harness.plan(job("first", held("first")), queued))
    harness.release("first")
    assert (run.wait(PATIENCE).state, harness.log()) == ("done", ["first", "First", "edited"])


def test_a_base_may_be_the_branch_of_an_earlier_job(harness, repo):
    work = step("s", "git -c user.name=A -c user.email=a@b.c commit -q --allow-empty -m Lower")
    upper = job("k", step("s", SUBJECT), cwd="repo", worktree="up", base="fix/a", needs=["j"])
    assert muxcore.run(harness.plan(in_worktree(work), upper)).state == "done"
    assert harness.log() == ["Lower"]


def test_a_branch_on_two_remotes_is_chosen_as_git_chooses_it(harness, repo, tree):
    for remote in ("one", "two"):
        git(repo, "remote", "add", remote, harness.home / remote)
        theirs = git(repo, "commit-tree", "-m", remote, "HEAD^{tree}")
        git(repo, "update-ref", f"refs/remotes/{remote}/fix/a", theirs)
    git(repo, "tag", "fix/a")
    plan = harness.plan(in_worktree(step("s", SUBJECT)))
    with pytest.raises(muxcore.BadPlan, match="on the remotes one and two"):
        muxcore.run(plan)
    git(repo, "config", "checkout.defaultRemote", "two")
    assert (muxcore.run(plan).state, harness.log()) == ("done", ["two"])
    assert git(tree, "rev-parse", "--symbolic-full-name", "HEAD", "@{upstream}").split() == [
        "refs/heads/fix/a",
        "refs/remotes/two/fix/a",
    ]


def test_a_detached_clone_with_no_branch_and_a_tag_of_that_name(harness, repo, tree):
    git(repo, "switch", "-q", "--detach")
    git(repo, "branch", "-D", "main")
    git(repo, "tag", "fix/a")
    assert muxcore.run(harness.plan(in_worktree())).state == "done"
    assert git(tree, "symbolic-ref", "HEAD") == "refs/heads/fix/a"


def test_submodules_are_checked_out_without_their_remotes(harness, repo, tree):
    library, inner = repository(harness.home / "library"), repository(harness.home / "inner")
    allow = ("-c", "protocol.file.allow=always", "submodule")
    for outer, path in ((library, inner), (repo, library)):
        git(outer, *allow, "add", "-q", path)
        git(outer, "commit", "-qm", "Submodule")
    git(repo, *allow, "update", "-q", "--init", "--recursive")
    shutil.rmtree(library)
    assert muxcore.run(harness.plan(in_worktree())).state == "done", harness.status()
    assert (tree / "library/inner/tracked").read_text() == "committed"
    assert harness.sandbox.read("changes") == ""
    assert git(tree / "library", "remote", "get-url", "origin") == str(library)


def test_only_listed_and_ignored_files_are_copied_and_none_from_or_to_outside(harness, repo, tree):
    outside = harness.sandbox.write("outside/secret", "secret").parent
    (repo / ".gitignore").write_text("*.env\nunlisted\n")
    (repo / "escape").symlink_to(outside)
    commit(repo, "Base")
    git(repo, "tag", "base")
    (repo / "escape").unlink()
    (repo / ".gitignore").write_text("*.env\nunlisted\nignored-later\n")
    (repo / ".worktreeinclude").write_bytes(b"\xef\xbb\xbf*.env\r\nignored-later\r\nloose\r\n")
    for name in (".env", ":a b/é.env", "unlisted", "loose", "ignored-later", "escape/out.env"):
        harness.sandbox.write(f"repo/{name}", name).chmod(0o600)
    links = {"in": ".env", "far": "unlisted", "out": outside / "secret", "dir": outside}
    for name, target in (links | {"loop": "loop.env"}).items():
        (repo / f"{name}.env").symlink_to(target)
    assert muxcore.run(harness.plan(in_worktree(base="base"))).state == "done", harness.status()
    copied = git(tree, "ls-files", "-z", "--others").split("\0")[:-1]
    assert {name: (tree / name).read_text() for name in copied} == {
        ".env": ".env",
        ":a b/é.env": ":a b/é.env",
        "in.env": ".env",
        "far.env": "unlisted",
    }
    assert (os.listdir(outside), (tree / ".env").stat().st_mode & 0o777) == (["secret"], 0o600)
    assert (tree / "in.env").resolve() == tree / ".env"


def test_each_worktree_has_ten_ports_of_its_own_and_one_setup(harness, repo):
    keys = {"cwd": str(repo), "setup": 'log "$MUXCORE_PORT" && mkdir once'}
    says = step("s", 'log "$MUXCORE_PORT"; test -d once')
    jobs = [job(name, says, worktree=name[0], **keys) for name in ("a1", "a2", "b")]
    assert muxcore.run(harness.plan(*jobs, parallel=3)).state == "done", harness.status()
    launch = muxcore.launch(["sh", "-c", says["command"]], worktree="b", **keys)
    assert ending(launch) == ("exited", 0)
    first, second = sorted(set(harness.log()), key=int)
    assert int(second) - int(first) >= 10
    assert (harness.log().count(first), harness.log().count(second)) == (3, 3)


def test_a_failed_setup_parks_with_its_output_and_a_retry_repeats_it(harness, repo):
    setup = "log setup; echo no compiler; test -e ~/mended"
    target = muxcore.run(harness.plan(in_worktree(step("s", retries=2), setup=setup))).job()
    assert target.status().reason == "its setup exited with status 1: output of setup no compiler"
    harness.sandbox.write("mended", "")
    for _ in range(2):
        target.retry()
        assert target.wait(PATIENCE).state == "done"
    assert harness.log() == ["setup", "setup", "s", "s"]
    assert "no compiler" in muxcore.get(f"{target.ref}:setup").logs().output


@pytest.mark.parametrize("fate", ["adopted", "lost", "aborted"])
def test_a_setup_that_outlives_its_driver(harness, repo, fate):
    harness.plan(in_worktree(step("s", verify="log check"), setup=["hold", "setup"]))
    harness.crash_in("setup")
    target = harness.run().job()
    if fate == "lost":
        harness.kill_pane()
        target.launch().wait(PATIENCE)
    elif fate == "aborted":
        target.abort()
    harness.release("setup")
    target.retry() if fate == "aborted" else muxcore.up(harness.path)
    assert target.wait(PATIENCE).state == "done"
    setups = ["setup"] * (1 if fate == "adopted" else 2)
    assert (harness.log(), kinds(target)) == (
        [*setups, "s", "check"],
        [*setups, "command", "verify"],
    )


def test_a_step_may_be_edited_while_setup_runs(harness, repo):
    run = muxcore.up(harness.plan(in_worktree(step("s", "log old"), setup=["hold", "setup"])))
    harness.await_step("setup")
    muxcore.up(harness.plan(in_worktree(step("s", "log new"), setup=["hold", "setup"])))
    harness.release("setup")
    assert (run.wait(PATIENCE).state, harness.log()) == ("done", ["setup", "new"])


def test_a_launch_whose_setup_fails_does_not_start(harness, repo, tree):
    words = ("launch", "--cwd", repo, "--worktree", "fix/a", "--key", "k", "--wait")
    refused = harness.cli(*words, "--base", "nope", "--", "log", "ran")
    assert (refused.returncode, tree.exists()) == (2, False)
    words += ("--setup", "log setup; echo broken; test -e ~/mended", "--", "log", "ran")
    failed = harness.cli(*words)
    assert failed.returncode == 1 and "status 1: output of setup broken" in failed.stderr
    harness.sandbox.write("mended", "")
    assert [harness.cli(*words).returncode for _ in range(2)] == [0, 0]
    assert harness.log() == ["setup", "setup", "ran"]


def test_an_edit_applies_to_the_items_that_have_not_begun(harness):
    def plan(word):
        command = ["sh", "-c", f'log {word}; hold "$MUXCORE_ITEM"']
        return harness.plan(job("j{item}", step("s", command), each=["a", "b", "c"]))

    harness.release("a")
    run = muxcore.up(plan("old"))
    harness.await_step("b")
    muxcore.up(plan("new"))
    for item in "bc":
        harness.release(item)
    assert run.wait(PATIENCE).state == muxcore.up(plan("new")).state == "done"
    assert harness.log() == ["old", "a", "old", "b", "new", "c"]
