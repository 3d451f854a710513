"""Makes a worktree, once, beside its repository.

Its notes are written first, and say that it is being made. git makes it locked, and it is unlocked
once git has succeeded. Nothing runs in it before it is whole, so whatever is cut off is done again.
"""

import contextlib
import functools
import os
import re
import shutil
import time
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from muxcore.context import Context
from muxcore.errors import BadInput, BadPlan
from muxcore.model.keys import digest
from muxcore.model.plans import JobDefinition
from muxcore.system.locks import is_locked
from muxcore.worktrees import contents, git, ports, registry
from muxcore.worktrees.git import Checkout, Repository
from muxcore.worktrees.notes import Notes, Period, Worktree

LOCK = "worktrees"  # held while any worktree of the repository is made or removed
CLEANING_LOCK = "cleaning"  # held too, for a removal
_OLDEST_GIT = (2, 33)
_NAMED_AT_MOST = 5


class Start(NamedTuple):
    """Where a new branch starts: at the first of these that is given, or else at HEAD."""

    pinned: str | None = None  # a commit
    base: str | None = None
    target: str | None = None


def revision_to_pin(job: JobDefinition) -> str | None:
    """What is looked up when the job is added. None if that is left until the job starts."""
    if job.worktree is None or (job.base is None and job.merge):
        return None
    is_moved_by_others = job.base and job.waits_for_others and not re.match(r"HEAD\b|@", job.base)
    return None if is_moved_by_others else job.base or "HEAD"


def check(place: str, jobs: Collection[JobDefinition], others: Collection[str] = ()) -> None:
    """Refuse a worktree that could not be made. `others` are the branches of the run's jobs."""
    survey_of = functools.cache(lambda cwd: Survey(Repository(cwd)))
    planned: dict[Path, set[str]] = {}
    to_come = {*others, *(job.worktree for job in jobs)}
    for job in jobs:
        if job.worktree is None or (job.waits_for_others and not os.path.exists(job.cwd)):
            continue  # an earlier job may be what clones the repository
        key = "worktree"
        try:
            survey = survey_of(job.cwd)
            neighbours = planned.setdefault(survey.repository.git_dir, set())
            survey.check(job.worktree, job.base, neighbours)
            neighbours.add(job.worktree)
            key = "base"
            is_to_come = job.waits_for_others and job.base in to_come and job.base != job.worktree
            if job.base and not is_to_come and job.worktree not in survey.begun:
                survey.commit(job.base)
        except BadInput as error:
            raise BadPlan(f"{place}: job {job.name!r}: `{key}`: {error}") from None


def is_whole(worktree: Worktree) -> bool:
    """For a user that the journal already shows, which a later `clean` will therefore see."""
    if is_locked(worktree.repository.lock_file(CLEANING_LOCK)):
        return False
    notes = worktree.notes()
    return worktree.exists and notes.making_since is None and notes.port is not None


def make(context: Context, worktree: Worktree, start: Start, refs: Collection[str]) -> None:
    """Does only what is still to do. Raises `BadInput` if git refuses, and `TimedOut`."""
    repository, root = worktree.repository, context.journal.root
    registry.enrol(root, repository)
    with repository.locked(LOCK, context.deadline):
        try:
            _check_out(worktree, Survey(repository), start, refs)
            if worktree.notes().port is None:
                ports.allot(worktree, root, context.deadline)
            if (began := worktree.notes().making_since) is not None:
                _fill(context, worktree)
                worktree.note(making_since=None, prepared=(Period(began, time.time()),))
            else:
                _include(context, worktree, is_new=False)
        except OSError as error:
            raise BadInput(f"its worktree cannot be made: {error}. Put that right.") from None
        worktree.note_more(refs=refs, state_dirs=[str(root)])
        if start.target:
            worktree.note(target=start.target)


class Survey:
    """A repository's branches and worktrees, as they were when first asked for."""

    def __init__(self, repository: Repository) -> None:
        git.require(_OLDEST_GIT, "a worktree")
        self.repository, self._git = repository, repository.git
        self.commit = functools.cache(self._commit)

    def check(self, branch: str, base: str | None, planned: Collection[str] = ()) -> None:
        path = self.repository.home / branch
        if _reason(branch) in self.half_made or (path in self.checkouts and path.is_dir()):
            return
        for checkout in self.checkouts.values():
            if checkout.branch == branch and checkout.path != path:
                raise BadInput(_checked_out_elsewhere(checkout))
        for other in (*self.branches, *planned):
            if other.startswith(f"{branch}/") or branch.startswith(f"{other}/"):
                raise BadInput(f"git cannot have both branches {other} and {branch}. Rename one.")
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            cwd = self.repository.cwd
            raise BadInput(f"{path} is in the way, and is no worktree of {cwd}. Move it.")
        if not (base or branch in self.branches or self.on_remote(branch) or self._has_commit):
            raise BadInput(f"the repository of {self.repository.cwd} has no commit yet. Make one.")

    def on_remote(self, branch: str) -> str | None:
        """The remote branch of that name, chosen as `git switch` chooses it."""
        found = [each for each in self._remotes if f"{each}/{branch}" in self._remote_branches]
        if len(found) > 1:
            preferred = self._git.run("config", "checkout.defaultRemote").output
            if preferred not in found:
                raise BadInput(
                    f"the branch {branch} is on the remotes {' and '.join(found)}. Choose with "
                    f"a `base` of {found[0]}/{branch}, or set git's checkout.defaultRemote."
                )
            found = [preferred]
        return f"refs/remotes/{found[0]}/{branch}" if found else None

    @functools.cached_property
    def begun(self) -> set[str | None]:
        """The branches whose worktrees are there, so that their bases no longer matter."""
        return {each.branch for each in self.checkouts.values() if each.path.is_dir()}

    @functools.cached_property
    def checkouts(self) -> dict[Path, Checkout]:
        return {checkout.path: checkout for checkout in self.repository.checkouts()}

    @functools.cached_property
    def branches(self) -> list[str]:
        return self._names_under("refs/heads")

    @functools.cached_property
    def half_made(self) -> dict[str, Path]:
        """The directories of git's records, by their locks' reasons. git may not list them yet."""
        found = {}
        for lock in self.repository.git_dir.glob("worktrees/*/locked"):
            with contextlib.suppress(FileNotFoundError):
                found[os.fsdecode(lock.read_bytes()).strip()] = lock.parent
        return found

    def _commit(self, revision: str) -> str:
        if commit := self._git.commit(revision):
            return commit
        raise BadInput(
            f"the repository of {self.repository.cwd} has no commit {revision!r}. "
            "Name a branch, a tag or a commit that it has."
        )

    @functools.cached_property
    def _has_commit(self) -> bool:
        return bool(self.branches or self._git.commit("HEAD"))

    @functools.cached_property
    def _remotes(self) -> list[str]:
        return self._git("remote").split() if self._remote_branches else []

    @functools.cached_property
    def _remote_branches(self) -> set[str]:
        return set(self._names_under("refs/remotes"))

    def _names_under(self, refs: str) -> list[str]:
        return self._git("for-each-ref", "--format=%(refname:strip=2)", refs).splitlines()


def _check_out(worktree: Worktree, survey: Survey, start: Start, refs: Collection[str]) -> None:
    repository, branch, path = worktree.repository, worktree.branch, worktree.path
    records = survey.half_made.get(_reason(branch))
    if records and _finish_or_forget(worktree, records):
        repository.git("worktree", "unlock", str(path))
    elif records or not (path in survey.checkouts and worktree.exists):
        survey = Survey(repository) if records else survey
        survey.check(branch, start.base)
        notes, origin = _fresh_notes(worktree, survey, start, refs)
        worktree.note(**notes._asdict())
        if path in survey.checkouts:  # someone has deleted its directory
            with contextlib.suppress(OSError):
                path.rmdir()  # or has only emptied it
            repository.git("worktree", "remove", str(path))
        where = ("-b", branch, str(path), origin) if origin else (str(path), branch)
        repository.git("worktree", "add", "--quiet", "--lock", "--reason", _reason(branch), *where)
        repository.git("worktree", "unlock", str(path))
    if not (notes := worktree.notes()).base or notes.is_cleaned:  # something else has made it
        found = Notes(branch, _fork(survey, _commit_of(survey, start), f"refs/heads/{branch}"))
        worktree.note(**found._asdict())


def _fresh_notes(
    worktree: Worktree, survey: Survey, start: Start, refs: Collection[str]
) -> tuple[Notes, str | None]:
    """The notes for a new directory, and what to start its branch at, unless that exists."""
    repository, branch, old = worktree.repository, worktree.branch, worktree.notes()
    tip = repository.tip(branch)
    kept = old.of_branch()._replace(making_since=time.time())
    if tip and old.base and (old.base in old.landed or repository.git.is_ancestor(old.base, tip)):
        return kept, None
    is_back = not tip and old.is_cleaned and {*refs} <= {*old.refs}
    if is_back and old.target and (merged := repository.tip(old.target)):
        return kept._replace(base=merged, is_new=True), merged  # it goes on from its merged work
    notes = Notes(branch, target=start.target, making_since=kept.making_since)
    remote = None if tip or start.base else survey.on_remote(branch)
    if tip or remote:
        base = tip or survey.commit(remote or "")
        if start.base or start.target:
            base = _fork(survey, _commit_of(survey, start), base)
        return notes._replace(base=base), remote
    base = _commit_of(survey, start)
    source = start.base or repository.git.run("branch", "--show-current").output
    is_on_it = repository.git.is_ancestor(base, f"refs/heads/{source}")
    return notes._replace(base=base, source=source if is_on_it else None, is_new=True), base


def _commit_of(survey: Survey, start: Start) -> str:
    tip = start.target and f"refs/heads/{start.target}"
    return survey.commit(start.pinned or start.base or tip or "HEAD")


def _fork(survey: Survey, base: str, branch: str) -> str:
    return survey.repository.git.run("merge-base", base, branch).output or base


def _finish_or_forget(worktree: Worktree, records: Path) -> bool:
    """For a worktree that git left half made. True if git's part is done now."""
    path, outer = worktree.path, worktree.repository.git
    if not (path.is_dir() and any(each.name != ".git" for each in path.iterdir())):
        (path / ".git").unlink(missing_ok=True)
        shutil.rmtree(records)
        return False
    inner = outer.at(path)
    if not (records / "index").exists():  # git writes that after the last file
        (records / "index.lock").unlink(missing_ok=True)
        inner("reset", "--hard", "--quiet", "--no-recurse-submodules")
    # The hook comes last, and may be what failed. git looks for it from where it was called.
    hooks = Path(outer.directory, outer("rev-parse", "--git-path", "hooks"))
    if os.access(hooks / "post-checkout", os.X_OK):
        git.require((2, 36), "running the hook of a half-made worktree")
        head = inner("rev-parse", "HEAD")
        hook = ("hook", "run", "post-checkout", "--", "0" * len(head), head, "1")
        inner("-c", f"core.hooksPath={hooks}", *hook)
    return True


def _fill(context: Context, worktree: Worktree) -> None:
    repository = worktree.repository
    inner = repository.git.at(worktree.path)
    worktree.note(submodules=tuple(contents.check_out_submodules(inner, repository.git_dir)))
    _include(context, worktree, is_new=True)


def _include(context: Context, worktree: Worktree, *, is_new: bool) -> None:
    """An edited list is followed again, as people write it once a job has failed without it."""
    outer, began = worktree.repository.git, time.time()
    top = outer.run("rev-parse", "--show-toplevel").output  # a bare repository has none
    if not (top and (listing := Path(top, contents.INCLUDE)).is_file()):
        return
    version = digest(os.fsdecode(listing.read_bytes()))
    if not is_new and version == worktree.notes().included:
        return
    if names := contents.copy_included(outer.at(worktree.path), Path(top).resolve(), is_new=is_new):
        context.report(
            f"{contents.INCLUDE}: left out of {worktree.path}: {some(names)}. A file must be "
            "ignored there too, and a link must stay inside the repository"
        )
    prepared = (*worktree.notes().prepared, Period(began, time.time()))
    worktree.note(included=version, prepared=prepared)


def some(names: Collection[str]) -> str:
    more = len(names) - _NAMED_AT_MOST
    return ", ".join(list(names)[:_NAMED_AT_MOST]) + (f" and {more:,} more" if more > 0 else "")


def _checked_out_elsewhere(checkout: Checkout) -> str:
    fact = f"the branch {checkout.branch} is checked out in {checkout.path}"
    if checkout.path.exists():
        return f"{fact}. Switch that to another branch, or choose another here."
    unlock = "" if checkout.lock is None else "`git worktree unlock` it and "
    advice = f"If it is gone for good, {unlock}run `git worktree prune`."
    return f"git has on record that {fact}, which is not there. {advice}"


def _reason(branch: str) -> str:
    return f"muxcore is making the worktree of {branch}"
