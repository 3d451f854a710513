"""A job's git worktree: made once, beside its repository, and never removed.

It is made locked, and unlocked once it is whole. No step runs in it before that, so a lock with
muxcore's reason marks one that a crash has left half made.
"""

import contextlib
import functools
import os
import re
import shutil
from collections.abc import Collection
from pathlib import Path

from muxcore.errors import BadInput, BadPlan, TimedOut
from muxcore.model.plans import JobDefinition
from muxcore.system.deadline import Deadline
from muxcore.worktrees import git
from muxcore.worktrees.notes import Worktree


def check(place: str, jobs: Collection[JobDefinition]) -> None:
    """Refuse a worktree that could not be made."""
    repository_of = functools.cache(Repository)
    planned: dict[Path, set[str]] = {}
    for job in jobs:
        if job.worktree is None or (job.needs and not os.path.exists(job.cwd)):
            continue  # a job that it needs may be what clones the repository
        try:
            repository = repository_of(job.cwd)
            repository.check(job.worktree, planned.setdefault(repository.git_dir, set()))
            planned[repository.git_dir].add(job.worktree)
        except BadInput as error:
            raise BadPlan(f"{place}: job {job.name!r}: `worktree`: {error}") from None


def make(cwd: str, branch: str, deadline: Deadline) -> str | None:
    """Its path, or None if the deadline passed first. Raises `BadInput` if git refuses."""
    repository = Repository(cwd)
    try:
        with repository.locked("worktrees", deadline):
            path = str(repository.make(branch))
            if not (worktree := Worktree(repository, branch)).notes().base:
                worktree.note(base=repository.tip(branch))
            return path
    except TimedOut:
        return None
    except OSError as error:
        raise BadInput(f"its worktree cannot be made: {error}. Put that right.") from None


class Repository(git.Repository):
    def check(self, branch: str, planned: Collection[str] = ()) -> None:
        path = self.home / branch
        if path in self._checkouts or self._half_made(branch):
            return
        for checkout, its_branch in self._checkouts.items():
            if its_branch == branch:
                raise BadInput(
                    f"the branch {branch} is checked out in {checkout}. Switch that to another "
                    "branch, or choose another here."
                )
        for other in (*self._branches, *planned):
            if other.startswith(f"{branch}/") or branch.startswith(f"{other}/"):
                raise BadInput(f"git cannot have both branches {other} and {branch}. Rename one.")
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise BadInput(f"{path} is in the way, and is no worktree of {self.cwd}. Move it.")
        if not self._branches:
            raise BadInput(f"the repository of {self.cwd} has no commit yet. Make one.")

    def make(self, branch: str) -> Path:
        path = self.home / branch
        if not self._finish_or_forget(branch):
            if path in self._checkouts and (path / ".git").exists():
                return path
            self.check(branch)
            if path in self._checkouts:  # someone has deleted its directory
                self._git("worktree", "remove", str(path))
            exists = branch in self._branches or self._is_on_one_remote(branch)
            where = (str(path), branch) if exists else ("-b", branch, str(path))
            self._git("worktree", "add", "--quiet", "--lock", "--reason", _reason(branch), *where)
        self._git("worktree", "unlock", str(path))
        return path

    def _finish_or_forget(self, branch: str) -> bool:
        """True if a half-made worktree was there, and is whole now."""
        path, records = self.home / branch, self._half_made(branch)
        if records is None:
            return False
        has_files = path.is_dir() and any(each.name != ".git" for each in path.iterdir())
        if not has_files:
            (path / ".git").unlink(missing_ok=True)
            shutil.rmtree(records)
        elif not (records / "index").exists():  # git writes that after the last file
            (records / "index.lock").unlink(missing_ok=True)
            self._git("-C", str(path), "reset", "--hard", "--quiet")
        return has_files

    def _half_made(self, branch: str) -> Path | None:
        """The directory in which git keeps its records of it."""
        return self._locked.get(_reason(branch))

    @functools.cached_property
    def _locked(self) -> dict[str, Path]:
        found = {}
        for lock in self.git_dir.glob("worktrees/*/locked"):
            with contextlib.suppress(FileNotFoundError):
                found[os.fsdecode(lock.read_bytes()).strip()] = lock.parent
        return found

    @functools.cached_property
    def _checkouts(self) -> dict[Path, str]:
        """Each worktree, with its branch."""
        listing = self._git("worktree", "list", "--porcelain")
        found = re.findall(r"^worktree (.*)\n(?:HEAD .*\nbranch refs/heads/(.*))?", listing, re.M)
        return {Path(path): branch for path, branch in found}

    @functools.cached_property
    def _branches(self) -> list[str]:
        return self._git("for-each-ref", "--format=%(refname:strip=2)", "refs/heads").splitlines()

    def _is_on_one_remote(self, branch: str) -> bool:
        """git then makes a branch that starts there, and tracks it."""
        remote = self._git("for-each-ref", "--format=%(refname:strip=3)", "refs/remotes")
        return remote.splitlines().count(branch) == 1

    def _git(self, *words: str) -> str:
        return self.git(*words)


def _reason(branch: str) -> str:
    return f"muxcore is making the worktree of {branch}"
