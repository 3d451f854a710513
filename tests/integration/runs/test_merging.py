"""The merge queue, with real git. `scribe` is a stand-in for an agent."""

import json
import subprocess
import tomllib
from pathlib import Path

import pytest
from support.harness import FULL
from support.plans import commit, git, held, job, repository, step
from support.project import Project
from support.stand_in_ssh import use_stand_in_ssh

import muxcore
from muxcore.testing import wait_until
from muxcore.verbs.diff import Diff

# It passes at once in its step. In the merge, it waits for the test the first time.
HELD_IN_MERGE = "log check; [ $(grep -c check ~/log) != 2 ] || hold merging"
MOVE_MAIN = "echo theirs > ~/project/tracked; git -C ~/project commit -qam Theirs"
CLASH = f"echo ours > tracked; {MOVE_MAIN}"


@pytest.fixture
def project(harness):
    return Project(harness)


def hold_in_merge(project, command="echo new > new", **keys):
    plan = project.harness.plan(project.job("j", step("s", command, verify=HELD_IN_MERGE, **keys)))
    return project.harness.drive("run", plan, until="merging")


def test_a_job_is_done_once_its_target_has_gained_one_checked_commit(project, harness):
    (project.path / "tracked").write_text("the person's edit")
    first = project.job("first", step("s", "echo 1 > one", verify="git ls-files >> ~/log"))
    later = project.job("later", "cp one two", needs=["first"], squash=True)
    jobs = project.run(first, later)
    assert project.subjects() == ["First", "Merge branch 'first' into main", "Work on later"]
    assert [job.merged for job in jobs.values()] == project.git(
        "rev-parse", "main~", "main"
    ).split()
    assert len(project.git("log", "-1", "--format=%P").split()) == 1
    assert harness.log() == ["tracked", "one", "tracked"]  # in its step, and then as committed
    assert (jobs["first"].reason, "unchecked" in jobs["later"].reason) == (None, True)
    assert project.git("status", "--short") == "M tracked"
    assert (project.path / "two").read_text() == "1\n"
    told = [(e.type, e.merged) for e in muxcore.events(project.ref("first"), only=["job"])]
    assert told[-2:] == [("job.merged", jobs["first"].merged), ("job.done", jobs["first"].merged)]
    assert len(muxcore.clean().removed) == 2
    assert project.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"


def test_two_branches_that_pass_alone_and_fail_together_never_both_land(project):
    check = "! [ -e a -a -e b ]"
    jobs = [project.job(n, step("s", f"touch {n}", verify=check), base="main") for n in "ab"]
    done, parked = sorted(project.run(*jobs, parallel=2).values(), key=lambda job: job.state)
    assert (done.state, parked.state, parked.merged) == ("done", "parked", None)
    assert f"failed the check `{check}`" in parked.reason
    assert project.files() == [done.name, "tracked"]


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_a_check_that_passes_by_an_edit_that_git_overlooks_lands_nothing(project, flag):
    edit = f"git update-index {flag} tracked; echo mended > tracked; touch new"
    [parked] = project.run(project.job("j", step("s", edit, verify="grep mended tracked"))).values()
    assert (parked.state, "overlook: tracked" in parked.reason) == ("parked", True)
    assert project.files() == ["tracked"]


def test_several_state_directories_take_turns_at_one_target(project, harness):
    check = '[ -z "$(git status --short)" ] || exit 0; mkdir ~/turn && sleep 0.3 && rmdir ~/turn'
    drivers = []
    for name in "abc":
        job = project.job(name, step("s", f"touch {name}", verify=check))
        plan = harness.plan(job, file=f"{name}.toml")
        drivers.append(harness.start("--state-dir", harness.home / name, "run", plan))
    assert [driver.wait() for driver in drivers] == [0, 0, 0], harness.printed()
    assert (project.files(), len(project.subjects())) == (["a", "b", "c", "tracked"], 4)
    assert harness.printed().count("(merge check): started") == 3


def test_a_commit_by_a_person_causes_a_new_round_and_spends_no_retry(project, harness):
    driver = hold_in_merge(project)
    job = project.jobs()["j"]
    assert (job.state, job.step, job.reason) == ("running", "merge", "merging into main")
    commit(project.path, "Meanwhile", theirs="x")
    harness.release("merging")
    assert driver.wait() == 0
    assert project.subjects() == ["First", "Meanwhile", "Merge branch 'j' into main"]
    assert (harness.log().count("check"), project.files()) == (3, ["new", "theirs", "tracked"])


def test_what_a_check_writes_is_neither_merged_nor_seen_by_the_next_check(project, harness):
    messy = (
        "[ ! -e junk ] && grep -q committed tracked && mkdir junk && date > junk/x && rm tracked"
    )
    steps = [step(n, f"touch {n}", verify=f"{messy} # {n}") for n in "ab"]
    assert project.run(project.job("j", *steps))["j"].state == "done"
    assert project.files() == ["a", "b", "tracked"]
    assert len(muxcore.clean().removed) == 1
    assert "+++ b/junk/x" in set_aside(project.jobs()["j"].reason)


def set_aside(reason):
    """What the command in a job's reason prints."""
    return subprocess.check_output(reason.split("`")[1], shell=True, text=True)


def test_a_person_is_told_where_an_edit_from_during_a_check_has_gone(project, harness):
    (project.path / "new").write_text("in the way")
    driver = hold_in_merge(project)
    (project.worktree("j") / "tracked").write_text("my own edit\n")
    harness.release("merging")
    assert driver.wait() == 1
    [parked] = muxcore.report().jobs
    assert "set aside tracked" in parked.reason
    (project.path / "new").unlink()
    shown = set_aside(project.then("retry", "j").reason)
    assert "+my own edit" in shown and "b/new" not in shown


def test_a_file_that_is_listed_after_a_job_failed_without_it_comes_with_the_retry(project):
    commit(project.path, "Ignore", **{".gitignore": "*.env"})
    for name in ("a.env", "b.env"):
        (project.path / name).write_text("theirs")
    job = project.job("j", step("s", "echo own > b.env; touch new", verify="cat a.env"))
    assert project.run(job)["j"].state == "parked"
    (project.path / ".worktreeinclude").write_text("*.env")
    assert project.then("retry", "j", "--check").state == "done"
    assert (project.worktree("j") / "b.env").read_text() == "own\n"
    (project.path / "a.env").write_text("changed since")
    assert len(muxcore.clean().removed) == 1


def test_a_conflict_goes_back_to_its_conversation_while_others_merge(project, harness):
    turns = (CLASH, "hold lazy", "echo both > tracked")
    clashing = project.agent_job("clash", *turns, then=[step("later")], retries=2)
    plan = harness.plan(clashing, project.job("other", "await go; touch other"), parallel=2)
    driver = harness.drive("run", plan, until="lazy")
    harness.allow("go")
    wait_until(lambda: project.jobs()["other"].state == "done", "the other job to be merged")
    harness.release("lazy")
    assert driver.wait() == 0, harness.printed()
    _, *told = project.scribe.prompts("clash")
    assert ["conflicts in tracked" in prompt for prompt in told] == [True, True]
    assert project.git("show", "main:tracked") == "both"
    assert (harness.log(), len(project.subjects())) == (["later", "lazy"], 4)


def test_a_usage_limit_in_a_conflict_holds_no_other_job_up(project, harness):
    limited = project.agent_job("j", CLASH, "echo limit", "echo both > tracked", retries=1)
    driver = harness.start("run", harness.plan(limited, project.job("other", "touch other")))
    wait_until(lambda: "other" in project.files(), "the other job to be merged")
    assert (project.jobs()["j"].state, project.jobs()["j"].activity) == ("running", "limited")
    if FULL:  # the shortest wait is 15 seconds
        assert (driver.wait(), project.git("show", "main:tracked")) == (0, "both")
        assert len(project.scribe.prompts("j")) == 3


def test_a_check_that_fails_only_when_merged_goes_back_with_its_output(project):
    first = f"touch new; {MOVE_MAIN}"
    check = "! grep theirs tracked || [ -e adapted ]"
    job = project.agent_job("j", first, "touch adapted", verify=check, retries=1)
    assert project.run(job)["j"].state == "done"
    assert project.scribe.prompts("j")[1].endswith("The end of its output:\n\ntheirs")


@pytest.mark.parametrize(
    ("turn", "cause"),
    [
        ("git commit -qam Markers", "would add conflict markers to tracked"),
        ("sed -i.bak '/^[<>]/d' tracked; rm *.bak", "conflicts in tracked"),
        ("git merge --abort; git rebase main", "found a rebase left half done"),
        ("git merge --abort; git checkout -q --detach HEAD~", None),
        ("git checkout --theirs tracked", "its agent has undone all its work"),
    ],
    ids=["committed", "divider", "rebase", "left", "undone"],
)
@pytest.mark.sample("committed", "divider", "undone")
def test_a_botched_resolution_is_never_merged(project, turn, cause):
    job = project.run(project.agent_job("j", CLASH, turn, retries=1))["j"]
    assert (job.state, project.subjects()) == ("parked", ["First", "Theirs"])
    assert (cause or "has left its branch j") in job.reason


def test_a_conflict_with_no_markers_needs_a_sign_that_it_was_seen_to(project):
    turns = (f"rm tracked; touch new; {MOVE_MAIN}", "true", "touch tracked")
    assert project.run(project.agent_job("j", *turns, retries=2))["j"].state == "done"
    assert "git could put no markers in tracked" in project.scribe.prompts("j")[2]


def test_lines_that_only_look_like_markers_are_no_obstacle(project):
    sample = "<<<<<<< HEAD\na\n=======\nb\n>>>>>>> other\n"
    commit(project.path, "Guide", guide=sample + "text\n" * 20, **{".gitattributes": ""})
    edit = "git mv guide manual; printf 'Install\\n=======\\n' >> manual; cp manual fixture"
    job = project.job("j", f"{edit}; echo 'fixture conflict-marker-size=32' > .gitattributes")
    assert project.run(job)["j"].state == "done"


def test_a_person_resolves_the_conflict_of_a_job_with_no_agent(project, harness):
    job = project.run(project.job("j", step("s", f"log s; {CLASH}", retries=3)))["j"]
    assert job.reason == f"its merge into main conflicts in tracked. See {project.worktree('j')}"
    (project.worktree("j") / "tracked").write_text("both")
    assert project.then("retry", "j").state == "done"
    assert (project.git("show", "main:tracked"), harness.log()) == ("both", ["s"])


def test_an_agent_may_commit_and_switch_branches_by_itself(project):
    turn = "git switch -qc own; touch a; git add a; git commit -qm 'Add a'; touch b"
    job = project.agent_job("j", turn, job_keys={"squash": True})
    assert project.run(job)["j"].state == "done"
    assert project.git("log", "-1", "--format=%B") == "Add a\n\n* Do j"


def leave_rebase(path):
    commit(path, "Second", other="x")
    subprocess.run(["git", "-C", path, "rebase", "-q", "--exec", "false", "HEAD~"])


def leave_merge(path):
    side = git(path, "commit-tree", "-p", "HEAD", "-m", "Side", "HEAD^{tree}")
    git(path, "merge", "--no-commit", "--no-ff", side)


def ignore(name):
    def write(path):
        (path / ".git/info/exclude").write_text(name)
        (path / name).write_text("mine")

    return write


def stage_edit(path):
    (path / "tracked").write_text("mine")
    git(path, "add", "tracked")


OBSTACLES = {
    "edit": (lambda path: (path / "tracked").write_text("mine"), "uncommitted changes to tracked"),
    "deletion": (lambda path: (path / "tracked").unlink(), "uncommitted changes to tracked"),
    "staged": (stage_edit, "tracked"),
    "untracked": (lambda path: (path / "new").write_text("mine"), "in the way: new"),
    "ignored": (ignore("new"), "in the way: new"),
    "ignored-parent": (ignore("folder"), "in the way: folder"),
    "rebase": (leave_rebase, "a rebase of main is under way"),
    "merge": (leave_merge, "a merge is under way"),
}


@pytest.mark.sample("edit", "ignored", "rebase")
@pytest.mark.parametrize("kind", OBSTACLES)
def test_the_job_parks_and_nothing_of_the_persons_changes(project, kind):
    def everything():
        files = {each.name: each.read_bytes() for each in project.path.iterdir() if each.is_file()}
        return files, project.git("status"), project.git("rev-parse", "main", "HEAD")

    (obstruct, cause), work = OBSTACLES[kind], "mkdir folder; date | tee tracked new folder/new"
    obstruct(project.path)
    before = everything()
    job = project.run(project.job("j", f"{work}; git add -f ."))["j"]
    assert (job.state, everything()) == ("parked", before)
    assert cause in job.reason
    assert not list(project.path.glob(".git/[A-Zir]*.lock")) + list(
        project.path.glob(".git/refs/**/*.lock")
    )
    if kind == "edit":
        project.git("checkout", "tracked")
        assert project.then("retry", "j").merged == project.git("rev-parse", "main")


def test_a_target_that_is_not_checked_out_is_moved_alone(project):
    project.git("switch", "-qc", "mine")
    assert project.run(project.job("j", "touch new"))["j"].state == "done"
    assert (project.files(), project.files("mine")) == (["new", "tracked"], ["tracked"])
    assert project.git("status", "--short") == ""


@pytest.mark.sample("forced")
@pytest.mark.parametrize(
    "turn",
    [
        "git add -f .env; git commit -qm A; git rm -q --cached .env; git commit -qm B",
        "rm .gitignore",
    ],
    ids=["forced", "exposed"],
)
def test_a_file_of_worktreeinclude_is_never_merged(project, turn):
    commit(project.path, "Ignore", **{".gitignore": ".env", ".worktreeinclude": ".env"})
    (project.path / ".env").write_text("secret")
    job = project.run(project.job("j", f"touch new; {turn}"))["j"]
    assert "would commit .env" in job.reason
    assert project.git("log", "--format=%s", "main", "--", ".env") == ""


def test_the_users_identity_signing_and_hooks_are_used(project, harness):
    signer = "cat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo stand-in signature"
    project.git("config", "gpg.program", str(harness.sandbox.script("signer", signer)))
    project.git("config", "commit.gpgSign", "true")
    project.git("config", "merge.ff", "only")
    project.hook("pre-commit", "[ ! -e bad ] || { echo remove bad; exit 1; }")
    project.hook("commit-msg", 'printf "\\nHooked: yes\\n" >> "$1"')
    project.hook("post-merge", "pwd >> ~/log")
    job = project.agent_job("j", f"touch new bad; {MOVE_MAIN}", "rm bad", retries=1)
    assert project.run(job)["j"].state == "done"
    assert project.scribe.prompts("j")[1].endswith("remove bad")
    for made in (project.git("cat-file", "-p", each) for each in ("main", "main^2")):
        assert all(text in made for text in ("committer Person", "stand-in signature", "Hooked"))
    assert harness.log().count(str(project.path)) == 1


def test_a_submodule_that_the_target_has_moved_is_not_moved_back(project, harness):
    library = repository(harness.home / "library")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library), "lib")
    commit(project.path, "Add lib")
    bump = f"git -C ~/project/lib commit -q --allow-empty -m Newer; {MOVE_MAIN}"
    assert project.run(project.job("j", f"touch new; {bump}"))["j"].state == "done"
    assert project.git("diff", "--name-only", "main~", "main") == "new"


def test_an_aborted_merge_lands_nothing_and_a_retry_repeats_no_step(project, harness):
    driver = hold_in_merge(project, "log s; touch new")
    muxcore.get(project.ref("j")).abort()
    assert (driver.wait(), project.subjects()) == (1, ["First"])
    assert project.then("retry", "j").state == "done"
    assert (harness.log().count("s"), len(project.subjects())) == (1, 2)


def test_a_drain_lands_what_has_passed_and_begins_no_other_merge(project, harness):
    first = project.job("a", step("s", "touch a", verify=HELD_IN_MERGE))
    plan = harness.plan(first, project.job("b", "await go; touch b"), parallel=2)
    driver = harness.drive("run", plan, until="merging")
    harness.allow("go")
    wait_until(lambda: project.jobs()["b"].reason == "waiting to merge into main", "b to queue")
    harness.run().drain()
    harness.await_printed("draining")
    harness.release("merging")
    assert (driver.wait(), project.files()) == (75, ["a", "tracked"])
    assert harness.run().resume().state == "done"


def test_the_locks_of_a_power_cut_in_mid_move_are_released(project, harness):
    driver = hold_in_merge(project)
    driver.kill()
    driver.wait()
    candidate = project.git("for-each-ref", "--format=%(objectname)", "refs/muxcore")
    project.git("read-tree", "-m", "-u", "main", candidate)
    (project.path / ".git/refs/heads/main.lock").write_text(f"{candidate}\n")
    (project.path / ".git/HEAD.lock").touch()
    harness.release("merging")
    assert harness.run().resume().jobs[0].merged == candidate
    commit(project.path, "The checkout works")
    assert project.git("diff", "main~", "main") == ""


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"merge": "mian"}, "`merge`: the repository of .* has no local branch 'mian'"),
        ({"worktree": None}, "`merge` needs a branch to merge from"),
        ({"merge": "j"}, "`merge` names the job's own branch"),
        ({"merge": None, "squash": True}, "`squash` says how to merge"),
        ({}, "`merge`: merging needs git 2.36"),
    ],
)
def test_a_merge_that_cannot_be_made_is_refused_at_once(project, harness, monkeypatch, keys, cause):
    if not keys:
        monkeypatch.setattr("muxcore.worktrees.git.version", lambda: (2, 35))
    with pytest.raises(muxcore.BadPlan, match=f"job 'j': {cause}"):
        muxcore.run(harness.plan(project.job("j", "log s", **keys)))
    assert not project.worktree("j").exists()


# Done means done, and sending back


def test_a_job_that_changed_nothing_parks_and_one_send_gets_it_merged(project, harness):
    lazy = project.agent_job("j", "echo May I edit", "touch new", then=[step("later")])
    review = project.agent_job("review", job_keys={"merge": None, "changes": False})
    jobs = project.run(lazy, review)
    assert (jobs["j"].state, jobs["review"].state) == ("parked", "done")
    assert jobs["j"].reason.endswith('Its answer was "May I edit". It was denied: edit')
    assert jobs["j"].action.endswith(":j MESSAGE`")
    assert project.then("send", "j", "Yes").merged == project.git("rev-parse", "main")
    assert (project.scribe.prompts("j"), harness.log()) == (["Do j", "Yes"], ["later"] * 2)


@pytest.mark.parametrize(("squash", "is_cleaned"), [(True, False), (False, True)])
def test_a_merged_job_is_sent_back_and_merged_again(project, harness, squash, is_cleaned):
    turns = ("echo 1 > new", "echo bad > new", "echo 2 > new")
    keys = {"then": [step("later")], "job_keys": {"squash": squash}, "retries": 1}
    first = project.run(project.agent_job("j", *turns, verify="! grep bad new", **keys))["j"]
    if is_cleaned:
        assert muxcore.clean().removed
    again = project.then("send", "j", "Make it 2")
    assert [first.merged, again.merged] == project.git("rev-parse", "main~", "main").split()
    assert (again.state, project.git("show", "main:new")) == ("done", "2")
    assert [each[:9] for each in project.scribe.prompts("j")] == ["Do j", "Make it 2", "The check"]
    assert "*" not in project.git("log", "-1", "--format=%B")
    assert project.then("send", "j", "Why?").merged == again.merged


def test_an_earlier_runs_merge_does_not_hide_that_a_job_changed_nothing(project, harness):
    assert project.run(project.agent_job("j", "touch new"))["j"].state == "done"
    assert harness.cli("run", "--fresh", harness.path).returncode == 1
    assert "changed nothing" in project.jobs()["j"].reason


def test_a_message_holds_a_merge_back(project, harness):
    job = project.agent_job("j", "touch wrong", "mv wrong right", verify=HELD_IN_MERGE)
    driver = harness.drive("run", harness.plan(job), until="merging")
    assert harness.cli("send", project.ref("j"), "Rename it").returncode == 0
    harness.release("merging")
    assert driver.wait() == 0
    assert (project.files(), len(project.subjects())) == (["right", "tracked"], 2)


def test_retry_takes_several_jobs_and_can_repeat_the_check_alone(project, harness):
    def plan(check):
        return [project.job(n, step("s", f"log {n}; touch {n}", verify=check)) for n in "ab"]

    assert {job.state for job in project.run(*plan("false")).values()} == {"parked"}
    harness.plan(*plan("true"))
    assert harness.cli("retry", project.ref("a"), project.ref("nobody")).returncode == 2
    assert project.then("retry", "a", project.ref("b"), "--check").state == "done"
    assert (harness.log(), project.files()) == (["a", "b"], ["a", "b", "tracked"])


# The verb


def test_reviewed_jobs_are_merged_in_the_order_given_and_once(project, harness):
    steps = {n: step("s", f"echo {n} > tracked", verify=f"log {n}") for n in "ab"}
    project.run(*(project.job(n, steps[n], merge=None) for n in "ab"), parallel=2)
    words = (project.ref("b"), project.ref("a"), "--verify", "log extra", "--key", "k")
    for _ in range(2):
        status, (b, a) = project.merge(*words)
        assert (status, b["merged"], a["state"]) == (1, project.git("rev-parse", "main"), "parked")
        assert harness.log()[2:] == ["extra", "b"]
    (project.worktree("a") / "tracked").write_text("both")
    status, jobs = project.merge(harness.path)
    assert (status, len(project.subjects())) == (0, 3)
    assert jobs[1]["reason"] == "main already has all of its work"
    assert [tuple(each.changes) for each in muxcore.report().jobs] == [(1, 1, 1)] * 2


def test_reviewed_work_that_is_sent_back_waits_for_another_review(project):
    project.run(project.agent_job("j", "touch a", "touch b", job_keys={"merge": None}))
    assert project.merge(project.ref("j"))[0] == 0
    job = project.then("send", "j", "More")
    assert (job.merged, job.reason) == (None, "its latest work is not merged")
    assert project.files() == ["a", "tracked"]
    assert ": 1 done" in project.harness.cli("report").stdout
    assert project.merge(project.ref("j"))[1][0]["merged"] == project.git("rev-parse", "main")
    told = [each.type for each in muxcore.events(project.ref("j"), only=["job"])]
    assert told.count("job.merged") == 2


def test_a_pruned_jobs_work_is_not_merged_without_a_check(project, harness):
    project.run(project.job("j", step("s", "touch new", verify="true"), merge=None))
    assert harness.cli("prune", harness.path).returncode == 0
    assert (project.merge(project.ref("j"))[0], project.files()) == (3, ["tracked"])
    assert project.merge(project.ref("j"), "--verify", "test -e new")[0] == 0
    assert project.merge(project.ref("j"))[0] == 0  # there is nothing left to check


def test_a_job_outlives_the_worktree_that_it_was_added_from(project, harness):
    harness.launch("true", name="first", worktree="first", cwd=project.path).wait()
    keys = {"cwd": str(project.worktree("first")), "merge": None}
    project.run(project.job("j", "touch new", **keys))
    assert [each.branch for each in muxcore.clean().removed] == ["first"]
    assert muxcore.Client().call(Diff(project.ref("j"))).target == "first"
    assert project.merge(project.ref("j"), "--into", "main")[0] == 0
    assert project.files() == ["new", "tracked"]


@pytest.mark.parametrize("knows_its_checkout", [True, False])  # a submodule's does
def test_a_checkout_whose_git_directory_is_elsewhere_is_protected(project, knows_its_checkout):
    project.git("init", "-q", "--separate-git-dir", str(project.path.with_name("records")))
    if knows_its_checkout:
        project.git("config", "core.worktree", str(project.path))
    commit(project.path, "Ignore", **{".gitignore": "mine\n"})
    (project.path / "mine").write_text("the person's")
    job = project.run(project.job("j", "echo new > mine; git add -f mine"))["j"]
    assert (project.path / "mine").read_text() == "the person's"
    assert "in the way: mine" in job.reason
    (project.path / "mine").unlink()
    assert project.then("retry", "j").state == "done"
    assert (project.path / "mine").read_text() == "new\n"


def test_a_launchs_worktree_is_merged_where_it_started(project, harness):
    project.git("switch", "-qc", "release")
    harness.launch("touch", "new", name="fix", worktree="fix/it", cwd=project.path).wait()
    assert project.merge("fix", "--into", "nowhere")[0] == 2
    assert project.merge("fix", "--verify", "false")[0] == 1
    done = harness.cli("merge", "fix", "--verify", "test -e new", "--squash")
    assert done.returncode == 0, done
    assert project.git("rev-parse", "release")[:10] in done.stdout
    assert (project.files("release"), project.files()) == (["new", "tracked"], ["tracked"])
    assert muxcore.clean().removed
    assert [job.state for job in muxcore.merge("fix")] == ["done"]


def test_a_job_of_an_aborted_or_pruned_run_is_merged_and_starts_no_other(project, harness):
    finished = [project.job(name, f"touch {name}", merge=None) for name in "ab"]
    harness.plan(*finished, job("held", held("held")), job("never"))
    harness.drive(until="held")
    harness.run().abort()
    assert project.merge(project.ref("a"))[0] == 0
    harness.run().wait(60)
    assert harness.cli("prune", "--close", harness.path).returncode == 0
    assert project.merge(project.ref("b"))[0] == 0
    assert (project.files(), harness.log()) == (["a", "b", "tracked"], ["held"])


def test_a_job_with_steps_left_is_not_merged(project, harness):
    project.run(project.job("j", "touch new; false", "true", merge=None))
    launch = harness.launch("true", cwd=project.worktree("j"))
    for ref in (project.ref("j"), str(project.worktree("j")), launch.id):
        status, error = project.merge(ref)
        assert (status, "has steps left" in error) == (3, True)


def test_merge_works_on_another_host(project, harness):
    use_stand_in_ssh(harness.sandbox)
    project.run(project.job("j", "touch new", merge=None))
    there = ("--host", "far", "--state-dir", harness.sandbox.state_dir)
    status, [merged] = project.merge(*there, project.ref("j"))
    assert (status, merged["merged"]) == (0, project.git("rev-parse", "main"))


def test_add_merges_too(project, harness):
    words = ("--name", "j", "--cwd", project.path, "--worktree", "j", "--merge", "main", "--squash")
    done = harness.cli("add", "night", *words, "--wait", "--json", "--", "touch", "new")
    assert json.loads(done.stdout)["jobs"][0]["merged"] == project.git("rev-parse", "main")


@pytest.mark.parametrize("opener", ["j", "night"])
def test_the_manuals_step_opens_one_pull_request_however_often_it_runs(project, harness, opener):
    manual = (Path(__file__).parents[3] / "docs/merging.md").read_text()
    [opening] = tomllib.loads(manual.split("```toml")[-1].split("```")[0])["job"]["step"]
    # A stand-in for GitHub's `gh`.
    harness.sandbox.script("gh", 'case $2 in list) cat ~/log;; create) log "$4";; esac')
    harness.sandbox.write("log", "")
    git(harness.home, "init", "-q", "--bare", "origin")
    project.git("remote", "add", "origin", str(harness.home / "origin"))
    if opener == "j":
        project.run(project.job("j", "touch new", opening, merge=None))
    else:
        project.git("branch", "night")
        last = project.job("night", opening, merge=None, after=["j*"])
        project.run(project.job("j", "touch new", merge="night"), last)
    assert project.then("retry", opener).state == "done"
    assert (harness.log(), project.files(f"origin/{opener}")) == ([opener], ["new", "tracked"])
