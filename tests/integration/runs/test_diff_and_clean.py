"""`diff` shows all the work in a worktree, and `clean` loses none of it (G2)."""

import json
import os
import shlex
import shutil
import signal
from pathlib import Path

import pexpect
import pytest
from support.harness import FULL, MUXCORE, PATIENCE, ending, finish
from support.mcp_client import connect
from support.plans import commit, git, held, job, repository, step
from support.project import IDENTITY
from support.stand_in_ssh import use_stand_in_ssh

import muxcore
from muxcore.testing import require
from muxcore.verbs.diff import Diff, diff_pages


@pytest.fixture
def repo(harness):
    require("git")
    found = repository(harness.home / "repo")
    (found / ".gitignore").write_text(".env\n*.local\ncache/\n")
    (found / ".worktreeinclude").write_text(".env\n")
    (found / ".env").write_text("TOKEN=1")
    commit(found, "Ignore")
    return found


def tree(repo, name):
    return Path(f"{repo}.worktrees/fix/{name}")


def run_jobs(harness, *names, command="true", **keys):
    each = job("{item}", step("s", command), each=names, cwd="repo", worktree="fix/{item}", **keys)
    run = muxcore.run(harness.plan(each, parallel=4, backend="pty"))
    assert run.state == "done", run.status()
    return run


def branches(repo):
    return git(repo, "branch", "--format=%(refname:short)").split()


def reasons(result):
    return {each.branch.removeprefix("fix/"): each.reason for each in result.kept}


def test_diff_has_all_the_work_and_nothing_else(harness, repo):
    target, there = run_jobs(harness, "a").job(), tree(repo, "a")
    commit(there, "Mine", committed="one\n")
    commit(repo, "Theirs", theirs="theirs\n")
    git(there, "rebase", "-q", "main")
    (there / "tracked").write_text("edited\n")
    (there / "new").write_bytes(b"caf\xe9\r\n")
    git(there, "init", "-q", "no-commit-yet")
    index = (repo / ".git/worktrees/a/index").read_bytes()
    shown = json.loads(harness.cli("diff", "a", "--json").stdout)
    assert shown["changes"] == {"files": 3, "added": 3, "removed": 1}
    assert shown["diff"] == target.diff() and "+caf\udce9\r\n" in target.diff()
    assert target.diff(stat=True).split()[:12:4] == ["committed", "new", "tracked"]
    assert (repo / ".git/worktrees/a/index").read_bytes() == index


def test_the_pages_of_a_diff_show_one_moment(harness, repo):
    target = run_jobs(harness, "a").job()
    (tree(repo, "a") / "new").write_text("é" * 300 + "\nshort\n" * 20)
    whole, pages = target.diff(), []
    for page in diff_pages(target.client, Diff(target.ref, limit=201)):
        (tree(repo, "a") / "new").write_text("changed meanwhile")
        pages.append(page.text)
    assert ("".join(pages), len(pages) > 3) == (whole, True)
    with pytest.raises(muxcore.BadInput, match="cursor"):
        target.client.call(Diff(target.ref, cursor="--output=x.y,0"))


def test_on_a_terminal_diff_uses_gits_pager_and_colours(harness, repo):
    run_jobs(harness, "a")
    (tree(repo, "a") / "new").write_text("\x1b]0;title\x07\n")
    env = {**os.environ, "GIT_PAGER": "sed s/^/paged:/", "TERM": "xterm", "NO_COLOR": ""}
    shown = pexpect.spawn(MUXCORE[0], [*MUXCORE[1:], "diff", "a"], env=env, timeout=PATIENCE).read()
    assert b"paged:\x1b[32m+" in shown and rb"\x1b]0;title\x07" in shown


def test_a_model_reads_a_diff_and_cleans_on_another_host(harness, repo):
    use_stand_in_ssh(harness.sandbox)
    with connect(harness.sandbox, "--host", "far") as server:
        keys = {"cwd": str(repo), "worktree": "fix/a", "setup": "seq 10000 > new", "name": "a"}
        server.call("launch", command=["true"], **keys)
        server.call("wait", ref="a")
        pages = [page["diff"] for page in server.follow("diff", ref="a")]
        assert len(pages) > 1 and "".join(pages).endswith("\n+9999\n+10000\n")
        assert harness.cli("--host", "far", "diff", "a").stdout == "".join(pages)
        assert server.call("clean")["kept"][0]["reason"] == "uncommitted"
        (tree(repo, "a") / "new").unlink()
        assert server.call("clean", ref="a")["removed"][0]["branch"] == "fix/a"


def test_clean_removes_what_was_merged_in_any_way_also_after_a_prune(harness, repo):
    names = ["merged", "squashed", "rebased", "edited", "idle", "half"]
    run = run_jobs(harness, *names, setup="mkdir cache; touch cache/lib", command="touch out.local")
    for name in {*names} - {"idle"}:
        commit(tree(repo, name), "One", **{name: "one\n"})
        commit(tree(repo, name), "Two", **{name: "two\n"})
    git(repo, "merge", "-q", "--no-ff", "fix/merged")
    git(repo, "cherry-pick", "fix/rebased~", "fix/rebased", "fix/half~")
    for name in ("squashed", "edited"):
        git(repo, "merge", "-q", "--squash", f"fix/{name}")
        commit(repo, name)
    commit(repo, "The same lines again", edited="three\n")
    assert run.id in muxcore.prune(close=True)
    assert muxcore.clean([f"{harness.path}:merged"]).removed[0].ignored == ("out.local",)
    result = muxcore.clean(key="k")
    assert (reasons(result), branches(repo)) == ({"half": "unmerged"}, ["fix/half", "main"])
    assert (muxcore.clean(key="k"), muxcore.clean().removed) == (result, ())
    assert [*Path(f"{repo}.worktrees").glob("*/*")] == [tree(repo, "half")]
    assert "+two" in harness.cli("diff", "fix/squashed").stdout


def test_clean_keeps_and_explains_whatever_would_be_lost(harness, repo):
    names = ["edited", "untracked", "hidden", "detached", "ignored", "env", "locked", "live"]
    run_jobs(harness, *names, setup="mkdir cache; touch cache/lib")
    git(repo, "config", "status.showUntrackedFiles", "no")
    git(tree(repo, "hidden"), "update-index", "--assume-unchanged", "tracked")
    git(tree(repo, "detached"), "switch", "-q", "--detach")
    commit(tree(repo, "detached"), "On no branch", work="work")
    git(repo, "worktree", "lock", tree(repo, "locked"))
    written = [
        "edited/tracked",
        "untracked/new",
        "hidden/tracked",
        "ignored/cache/mine",
        "env/.env",
    ]
    for name in written:
        tree(repo, name).write_text("mine")
    elsewhere = muxcore.Client(harness.home / "other-state")
    live = elsewhere.launch(["hold", "live"], cwd=repo, worktree="fix/live")
    parked = elsewhere.add("q", ["false"], name="p", cwd=repo, worktree="fix/parked")
    assert parked.wait(PATIENCE).state == "parked"
    result = muxcore.clean()
    assert reasons(result) == {
        **dict.fromkeys(["edited", "untracked", "hidden"], "uncommitted"),
        **dict.fromkeys(["ignored", "env"], "ignored_files"),
        **dict.fromkeys(["locked", "live"], "in_use"),
        "detached": "unmerged",
        "parked": "unfinished",
    }
    assert {tree(repo, name).read_text() for name in written} == {"mine"}
    said = harness.cli("clean", "ignored").stdout
    assert "kept fix/ignored: " in said and "wrote: cache/mine." in said
    os.system(said.split("`")[-2])
    harness.release("live")
    ending(live)
    assert len(muxcore.clean(["ignored", "live"]).removed) == 2


def test_clean_keeps_a_submodules_only_copy_of_a_commit(harness, repo):
    library = repository(harness.home / "library")
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", library)
    commit(repo, "Submodule")
    run_jobs(harness, "a", "b")
    commit(tree(repo, "a") / "library", "Inner", work="work")
    commit(tree(repo, "a"), "Outer")
    git(repo, "merge", "-q", "fix/a")
    assert (reasons(muxcore.clean()), branches(repo)) == ({"a": "unmerged"}, ["fix/a", "main"])


AT_A_CALL_TO_GIT = """
import itertools, os, subprocess, time
run, points = subprocess.run, itertools.count()
def point(argv):
    if argv[0] == 'git' and {}: {}
subprocess.run = lambda argv, **k: (point(argv), run(argv, **k), point(argv))[1]
"""


def test_a_clean_that_is_killed_is_finished_by_the_next(harness, repo):
    changes = "{'remove', 'update-ref', '--remove-section'} & {*argv}"
    for number in range(0, 6, 1 if FULL else 3):
        launch = muxcore.launch(["true"], cwd=repo, worktree="fix/a", backend="pty")
        ending(launch)
        condition = f"{changes} and next(points) == {number}"
        preamble = AT_A_CALL_TO_GIT.format(condition, "os.kill(os.getpid(), 9)")
        assert harness.cli("clean", preamble=preamble).returncode == -signal.SIGKILL
        assert (len(muxcore.clean().removed), branches(repo)) == (1, ["main"])
        assert not os.path.exists(f"{repo}.worktrees")
        assert len(git(repo, "worktree", "list").splitlines()) == 1


def test_a_job_that_starts_during_a_clean_gets_a_whole_worktree(harness, repo):
    plan = harness.plan(job("a", held("s"), cwd="repo", worktree="fix/a", setup="log setup"))
    harness.release("s")
    target = muxcore.run(plan).job()
    pause = "open('paused', 'w'); run('until [ -e go ]; do sleep 0.02; done', shell=True)"
    cleaner = harness.start_cli(
        "clean", preamble=AT_A_CALL_TO_GIT.format("'--ignored' in argv", pause)
    )
    harness.await_file("paused")
    target.retry()
    harness.sandbox.write("go", "")
    assert finish(cleaner).stdout == "removed fix/a\n"
    assert (target.wait(PATIENCE).state, harness.log()) == ("done", ["setup", "s"] * 2)
    assert (tree(repo, "a") / ".env").exists()


def test_a_branch_whose_directory_was_deleted_still_needs_proof(harness, repo):
    run_jobs(harness, "a", "b")
    commit(tree(repo, "a"), "Work", work="work")
    shutil.rmtree(f"{repo}.worktrees")
    assert (reasons(muxcore.clean()), branches(repo)) == ({"a": "unmerged"}, ["fix/a", "main"])


@pytest.mark.parametrize("work", ["touch new", "touch new; git add .; git commit -qm New"])
def test_clean_gives_the_command_that_merges_what_it_keeps(harness, repo, work):
    harness.sandbox.write(".gitconfig", IDENTITY)
    run_jobs(harness, "a", command=work)
    [kept] = muxcore.clean().kept
    assert harness.cli(*shlex.split(kept.detail.split("`")[1])[1:]).returncode == 0
    assert ((repo / "new").exists(), len(muxcore.clean().removed)) == (True, 1)


def test_clean_takes_a_copy_of_the_checkouts_own_file_and_leaves_a_linked_home(harness, repo):
    (home := harness.home / "big-disk").mkdir()
    Path(f"{repo}.worktrees").symlink_to(home)
    run_jobs(harness, "copied", "linked")
    for place in (repo, tree(repo, "copied")):
        (place / "a.local").write_text("the same")
    (tree(repo, "linked") / "b.local").write_text("the only one")
    (repo / "b.local").symlink_to(tree(repo, "linked") / "b.local")
    assert reasons(muxcore.clean()) == {"linked": "ignored_files"}
    (repo / "b.local").resolve().unlink()
    assert (len(muxcore.clean().removed), os.listdir(home)) == (1, [])


def test_a_name_that_two_plans_share_is_refused(harness, repo):
    other = repository(harness.home / "other")
    for place in (repo, other):
        each = job("a", step("s", "true"), cwd=str(place), worktree="fix/a")
        muxcore.run(harness.plan(each, backend="pty", file=f"{place.name}.toml"))

    def is_refused(*words):
        done = harness.cli(*words)
        return done.returncode == 2 and "Name one of" in done.stderr

    assert all(is_refused(verb, "a") for verb in ("retry", "merge", "clean"))
    assert is_refused("abort", "a/s") and is_refused("clean", "fix/a")
    muxcore.prune(close=True)
    assert is_refused("clean", "a")
    assert len(muxcore.clean([f"{harness.home}/other.toml:a"]).removed) == 1
    assert [each.worktree for each in muxcore.clean(["a"]).removed] == [str(tree(repo, "a"))]
