"""A merge, as far as it happens in the job's worktree. `targets.py` moves the target.

Every method may be cut off, and is then simply called again. git itself is never cut off with
muxcore: it runs in a session of its own, and keeps the target's lock until it has finished.
"""

import functools
import os
import tempfile
from collections.abc import Collection, Container
from pathlib import Path

from muxcore.errors import BadInput, BadPlan
from muxcore.model.keys import digest
from muxcore.model.plans import JobDefinition
from muxcore.worktrees import changes, contents, markers, targets
from muxcore.worktrees.git import Difference, Git, Repository, require
from muxcore.worktrees.making import some
from muxcore.worktrees.notes import Worktree

_OLDEST_GIT = (2, 36)  # for `git hook run`
_COMMITS_AT_MOST = 3  # a hook may reformat what it is given, and refuse it the first time
# Whatever the user's settings say, this makes a plain merge, and stashes nothing.
_PLAIN = ("--ff", "--commit", "--no-edit", "--no-squash", "--no-autostash")


class Fault(Exception):
    """Something about the work that its agent can mend. `cause` follows "the merge"."""

    def __init__(self, cause: str, advice: str) -> None:
        self.cause, self.advice = cause, advice


def check(place: str, jobs: Collection[JobDefinition], to_come: Container[str | None]) -> None:
    """Refuse a merge that could not be made. `to_come` are the branches of the run's jobs."""
    check_once = functools.cache(lambda cwd, target: check_target(Repository(cwd), target))
    for job in jobs:
        is_for_later = job.merge in to_come or not os.path.exists(job.cwd)
        try:
            if job.merge and not (job.waits_for_others and is_for_later):
                check_once(job.cwd, job.merge)
        except BadInput as error:
            raise BadPlan(f"{place}: job {job.name!r}: `merge`: {error}") from None


def check_target(repository: Repository, target: str) -> None:
    require(_OLDEST_GIT, "merging")
    if not repository.git.holds("show-ref", "--quiet", "--verify", f"refs/heads/{target}"):
        raise BadInput(
            f"the repository of {repository.cwd} has no local branch {target[:200]!r}. "
            "Make it, or name another."
        )
    if any(repository.git.run("var", f"GIT_{who}_IDENT").status for who in ("AUTHOR", "COMMITTER")):
        raise BadInput("git does not know who makes the commits. Set its user.name and user.email.")


class Merge:
    """Its methods raise `Fault`, or `BadInput` for what only a person can mend."""

    def __init__(self, worktree: Worktree, target: str, squash: bool) -> None:
        self._worktree, self._target, self._squash = worktree, target, squash
        self._branch = f"refs/heads/{worktree.branch}"
        self._keeper = f"refs/muxcore/candidates/{digest(worktree.branch)}"

    @property
    def _git(self) -> Git:
        return self._worktree.repository.git.at(self._worktree.path)

    @functools.cached_property
    def _source(self) -> Path:
        """The checkout that the worktree's ignored files came from. A bare repository has none."""
        top = self._worktree.repository.git.run("rev-parse", "--show-toplevel").output
        return Path(top or os.devnull)

    def commit_work(self, tip: str, message: str) -> str:
        """Commit all that the worktree holds on its branch, and return that commit.

        This also concludes a merge whose conflicts were edited by an agent that cannot commit.
        """
        git, refusal = self._git, None
        self._return_to_branch(tip)
        self._check_hidden_edits()
        for commits in range(_COMMITS_AT_MOST + 1):
            tree, theirs = changes.snapshot(git), git.commit("MERGE_HEAD")
            self._check_work(tip, tree, theirs)
            head, committed = git("rev-parse", "HEAD", "HEAD^{tree}").split()
            if tree == committed and not theirs:
                return head
            if tree == refusal or commits == _COMMITS_AT_MOST:
                break
            git("add", "--all")
            text = self._catching_up() if theirs else message
            result = git.run("commit", "--quiet", "--cleanup=whitespace", "--file=-", stdin=text)
            if result.status not in (0, 1):  # such as a signature that cannot be made
                raise result.failure()
            refusal = tree if result.status else None
        said = (result.errors or result.output).strip()[-4000:] or "(nothing)"
        raise Fault(
            f"was refused by a commit hook: {' '.join(said.split())[-200:]}",
            "Put that right. If it is the commit's message that was refused, commit the work "
            f"yourself, with a better one. The hook said:\n\n{said}",
        )

    def bring_in(self, tip: str, fork: str) -> None:
        """`fork` is where the two have parted. A conflict is left for `commit_work` to find."""
        git = self._git
        targets.check_has_room(git, git.differences(fork, tip))
        git("add", "--all")  # the files are all committed, but the index may differ from them
        result = git.run("merge", "--quiet", *_PLAIN, "-m", self._catching_up(), tip)
        if result.status and not git.commit("MERGE_HEAD"):
            raise result.failure()

    def update_submodules(self) -> None:
        """git's merge leaves them where they were, and the next commit would move them back."""
        git, git_dir = self._git, self._worktree.repository.git_dir
        for inner, own in contents.checked_out(git, git_dir):  # which may have unpushed commits
            inner.run("-c", "protocol.file.allow=always", "fetch", "--quiet", str(own), "HEAD")
        if commits := list(contents.check_out_submodules(git, git_dir)):
            self._worktree.note_more(submodules=commits)

    def make_candidate(self, tip: str, work: str, head: str) -> str | None:
        """The one commit that the target is to gain, or None if it would add nothing.

        It has the tree of `head`, which is `work` with the target's tip brought in.
        """
        git = self._git
        tree, before = git("rev-parse", f"{head}^{{tree}}", f"{tip}^{{tree}}").split()
        if tree == before:
            return None
        if self._squash:
            message, parents = self._squashed(tip, work), [tip]
        else:
            _run_hook(git, "pre-merge-commit")
            message = f"Merge branch '{self._worktree.branch}' into {self._target}"
            parents = [tip, work]
        with tempfile.NamedTemporaryFile() as file:
            (path := Path(file.name)).write_bytes(os.fsencode(f"{message}\n"))
            _run_hook(git, "prepare-commit-msg", file.name, "squash" if self._squash else "merge")
            _run_hook(git, "commit-msg", file.name)
            candidate = _commit(git, tree, parents, os.fsdecode(path.read_bytes()))
        git("update-ref", self._keeper, candidate)  # or git might collect it
        return candidate

    def strays_from(self, head: str) -> list[str]:
        """The files in which the worktree differs from that commit."""
        git = self._git
        return [each.path for each in git.differences(head, changes.snapshot(git))]

    def _check_hidden_edits(self) -> None:
        """The checks would see an edit that git has been told to overlook, and the commit lacks."""
        if names := changes.hidden_edits(self._git):
            raise Fault(
                f"found an edit that git has been told to overlook: {some(names)}",
                "Undo the edit, or clear the file's assume-unchanged and skip-worktree flags.",
            )

    def settle(self, head: str, landed: str) -> None:
        """Have the branch go on from what has landed, so that later work is merged by itself."""
        git = self._worktree.repository.git
        self._worktree.note_merge(self._target, landed)
        self._worktree.note_more(squashed=[head] * self._squash)
        if git.commit(self._branch) == head:
            tip = landed
            if self._squash and landed != head:  # the branch keeps its own commits
                tip = _commit(git, f"{head}^{{tree}}", [head, landed], self._catching_up())
            git("update-ref", "-m", "muxcore: merged", self._branch, tip, head)
        git("update-ref", "-d", self._keeper)

    def _return_to_branch(self, tip: str) -> None:
        """An agent may have gone on in a branch of its own, or in none."""
        git, repository, name = self._git, self._worktree.repository, self._worktree.branch
        if (what := git.under_way()) not in (None, "merge"):
            raise Fault(f"found a {what} left half done", f"Finish the {what}, or abort it.")
        if git.run("symbolic-ref", "--quiet", "HEAD").output == self._branch:
            return
        own, head = git.commit(self._branch), git("rev-parse", "HEAD")
        is_all_there = own is None or git.is_ancestor(own, head) or git.is_ancestor(own, tip)
        if not is_all_there or any(each.branch == name for each in repository.checkouts()):
            raise Fault(
                f"found that the worktree has left its branch {name}",
                f"Switch back to {name}, and bring all your work there.",
            )
        git("update-ref", "-m", "muxcore: follow the worktree", self._branch, head, own or "")
        git("symbolic-ref", "HEAD", self._branch)

    def _check_work(self, tip: str, tree: str, theirs: str | None) -> None:
        git = self._git
        if not (since := git.run("merge-base", tip, "HEAD", theirs or "HEAD").output):
            raise BadInput(f"its branch has no history in common with {self._target}")
        work = git.differences(since, tree, "--find-copies")
        self._check_conflicts(markers.added(git, since, work, is_merging=bool(theirs)), theirs)
        self._check_private_files(tip, work)
        self._check_submodules(work)

    def _check_conflicts(self, marked: list[str], theirs: str | None) -> None:
        unseen = [name for name in self._untouched_conflicts(theirs) if name not in marked]
        advice = "Edit the files so that both sides' changes are kept, and no marker is left."
        if unseen:
            advice += (
                f" git could put no markers in {some(unseen)}. Edit or delete each such file, or "
                "`touch` it to keep it as it is."
            )
        if theirs and (marked or unseen):
            raise Fault(
                f"conflicts in {some(marked + unseen)}",
                f"{self._target} has been merged into this directory, and `git status` lists the "
                f"conflicts. {advice} Do not abort the merge. You need not commit it.",
            )
        if marked or unseen:
            raise Fault(
                f"would add conflict markers to {some(marked + unseen)}",
                f"{advice} If a file must hold such lines, give it a conflict-marker-size of 32 "
                "in .gitattributes.",
            )

    def _untouched_conflicts(self, theirs: str | None) -> list[str]:
        """A binary or deleted file has no markers, so only its time shows that it was seen to."""
        git, top = self._git, self._worktree.path
        entries = git.entries("ls-files", "-z", "--unmerged") if theirs else []
        if not (names := list(dict.fromkeys(entry.partition("\t")[2] for entry in entries))):
            return []
        began = (git.records() / "MERGE_HEAD").stat().st_mtime_ns  # git writes that last
        there = (name for name in names if os.path.lexists(top / name))
        return [name for name in there if (top / name).lstat().st_ctime_ns <= began]

    def _check_private_files(self, tip: str, work: list[Difference]) -> None:
        """Those of `.worktreeinclude` may hold secrets, so not even an earlier commit has one."""
        outer, source = self._worktree.repository.git, self._source
        if not (source / contents.INCLUDE).is_file():
            return
        names = {each.path for each in work if each.status in "ACR"}
        if not self._squash:
            added = ("--format=", "--name-only", "--no-renames", "--diff-filter=A", f"{tip}..HEAD")
            names.update(self._git.entries("log", "-z", "--no-show-signature", *added))
        names = {name for name in names if os.path.lexists(source / name)}
        if names and (private := sorted(names.intersection(contents.listed(outer.at(source))))):
            raise Fault(
                f"would commit {some(private)}, which {contents.INCLUDE} keeps private",
                "Keep each such file ignored, and take it out of every commit of this branch.",
            )

    def _check_submodules(self, work: list[Difference]) -> None:
        """The checks would see files that the commit lacks."""
        git = self._git
        nested = {each.path for each in work if each.is_submodule}
        if nested and (unknown := sorted(nested - {path for _, path in contents.submodules(git)})):
            raise Fault(
                f"found a repository inside the worktree: {some(unknown)}",
                "Remove its .git, have git ignore it, or make it a submodule.",
            )
        for inner, _ in contents.checked_out(git, self._worktree.repository.git_dir):
            if inner("status", "--porcelain", "--untracked-files=normal"):
                raise Fault(
                    f"found uncommitted files in the submodule {inner.directory}",
                    "Commit them there, or undo them.",
                )

    def _catching_up(self) -> str:
        return f"Merge branch '{self._target}' into {self._worktree.branch}"

    def _squashed(self, tip: str, work: str) -> str:
        """The message of the first commit that the target lacks, and the later ones' subjects."""
        chosen = ("--ignore-missing", work, "--not", tip, *self._worktree.notes().squashed)
        log = ("log", "-z", "--no-show-signature", "--no-merges", "--reverse", "--format=%B")
        first, *later = self._git.entries(*log, *chosen) or [self._worktree.branch]
        subjects = "\n".join(f"* {message.splitlines()[0]}" for message in later if message)
        return f"{first.strip()}\n\n{subjects}".strip()


def _run_hook(git: Git, name: str, *arguments: str) -> None:
    if (result := git.run("hook", "run", "--ignore-missing", name, "--", *arguments)).status:
        raise BadInput(f"the {name} hook refused its commit, and {result.failure()}")


def _commit(git: Git, tree: str, parents: list[str], message: str) -> str:
    is_signed = git.run("config", "--bool", "commit.gpgSign").output == "true"
    options = [word for parent in parents for word in ("-p", parent)] + ["-S"] * is_signed
    return git("commit-tree", *options, tree, stdin=f"{message.strip()}\n")
