"""Finds the worktrees of a state directory. It has a link to each repository that it has used."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from muxcore.errors import BadInput
from muxcore.journal import Journal, runs
from muxcore.model.keys import digest
from muxcore.model.records import JobRecord, LaunchRecord
from muxcore.system.paths import storage_errors
from muxcore.worktrees.git import Repository
from muxcore.worktrees.notes import Notes, Worktree, known


def folder(root: Path) -> Path:
    return root / "repositories"


def enrol(root: Path, repository: Repository) -> None:
    with storage_errors(), contextlib.suppress(FileExistsError):
        folder(root).mkdir(mode=0o700, exist_ok=True)
        (folder(root) / digest(str(repository.git_dir))).symlink_to(repository.git_dir)


def git_dirs(root: Path) -> list[Path]:
    return sorted(link.readlink() for link in folder(root).glob("*") if link.is_dir())


def everything(root: Path, *more: Path) -> Iterator[tuple[Worktree, Notes]]:
    """Also the worktrees that have been removed. `more` are further git directories."""
    for git_dir in dict.fromkeys([*git_dirs(root), *more]):
        noted = known(git_dir)
        with contextlib.suppress(BadInput):  # one broken repository must not hide the others
            repository = Repository.of_git_dir(git_dir)
            yield from ((Worktree(repository, notes.branch), notes) for notes in noted)


def of(journal: Journal, thing: JobRecord | LaunchRecord) -> Worktree | None:
    """The worktree that a job has or will have, or that a launch was started in."""
    if isinstance(thing, LaunchRecord):
        found = (each for each, _ in everything(journal.root) if is_within(thing.cwd, each))
        return next(found, None)
    if not (definition := runs.definition(journal, thing)) or not definition.worktree:
        return None
    with contextlib.suppress(BadInput):
        if definition.cwd:  # which a pruned job lacks
            return Worktree(Repository(definition.cwd), definition.worktree)
    return next((each for each, notes in everything(journal.root) if thing.ref in notes.refs), None)


def is_within(directory: str, worktree: Worktree) -> bool:
    return Path(os.path.realpath(directory)).is_relative_to(worktree.path)


def journal_at(state_dir: str, own: Journal) -> Journal | None:
    """The journal of a state directory that has used a worktree, if it is still there."""
    if Path(state_dir) == own.root:
        return own
    return Journal(Path(state_dir)) if Path(state_dir, "journal.db").exists() else None
