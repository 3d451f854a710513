"""What has been done in a worktree: what was merged, and the rest, whether committed or not."""

import contextlib
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from muxcore.model.work import Changes
from muxcore.worktrees import landing
from muxcore.worktrees.git import Git
from muxcore.worktrees.notes import Worktree

Span = tuple[str, str]  # the ids of two commits or trees to compare


def count(worktree: Worktree) -> Changes | None:
    """None if nothing is known of the worktree. Raises `BadInput` if git fails."""
    found = spans(worktree)
    return total(worktree, found) if found else None


def is_untouched(worktree: Worktree) -> bool:
    """Whether it has no work since its last merge. What `setup` changed is no work."""
    found = spans(worktree)[-1:]
    if len(found) == 1 and found[0][1] == worktree.notes().tree_after_setup:
        return True
    return not total(worktree, found).files


def spans(worktree: Worktree) -> list[Span]:
    """One for each merge, and then one for the work since. Empty if nothing is known."""
    notes, git = worktree.notes(), _git_of(worktree)
    if not (base := notes.base and git.commit(notes.base)):
        return []
    merged = [(parent, each) for each in notes.landed if (parent := git.commit(f"{each}^"))]
    if not worktree.exists:
        head = git.commit(notes.last or f"refs/heads/{notes.branch}")
        if not head:  # git has since collected it
            return [*merged, (base, base)] if merged else []
        return [*merged, (_caught_up(worktree, base, head), head)]
    if head := git.commit("HEAD"):
        base = _caught_up(worktree, base, head, git.commit("MERGE_HEAD"))
    return [*merged, (base, snapshot(git, skip_faults=True))]


def total(worktree: Worktree, compared: Sequence[Span]) -> Changes:
    files, added, removed = set(), 0, 0
    for span in compared:
        entries = iter(_git_of(worktree).entries("diff-tree", "-r", "-M", "--numstat", "-z", *span))
        for entry in entries:
            plus, minus, name = entry.split("\t", 2)
            files.add(name or [next(entries), next(entries)][1])  # a rename has two names
            if plus != "-":  # a binary file has no lines
                added, removed = added + int(plus), removed + int(minus)
    return Changes(len(files), added, removed)


def write_diff(
    worktree: Worktree, compared: Sequence[Span], into: IO[bytes], *, stat: bool, to_terminal: bool
) -> None:
    """As the user has set `git diff` up, but with no external program, which may be interactive."""
    git = _git_of(worktree)
    is_coloured = to_terminal and git("config", "--get-colorbool", "color.diff", "true") == "true"
    options = ["--color" if is_coloured else "--no-color", *(["--stat"] if stat else [])]
    for span in compared:
        result = git.run("diff", "--no-ext-diff", "--no-relative", *options, *span, "--", into=into)
        if result.status:
            raise result.failure()


def snapshot(git: Git, *, skip_faults: bool = False) -> str:
    """The tree that a commit of everything in a checkout would have. Its index is left alone.

    `skip_faults` leaves out what git cannot add, such as a file that cannot be read.
    """
    index = git.records() / "index"
    with tempfile.TemporaryDirectory() as folder:
        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(index, folder)  # git judges by its time which files to read again
        git = git._replace(env={**git.env, "GIT_INDEX_FILE": f"{folder}/index"})
        settings = ("-c", "core.splitIndex=false", "-c", "core.safecrlf=false")
        result = git.run(*settings, "add", "--all", "--ignore-errors")
        if result.status > skip_faults:
            raise result.failure()
        return git(*settings, "write-tree")


def hidden_edits(git: Git) -> list[str]:
    """The edited files that git has been told to overlook, as with `--assume-unchanged`."""
    found = []
    for entry in git.entries("ls-files", "-z", "-v", "--stage"):
        facts, _, name = entry.partition("\t")
        (tag, _, blob, _), path = facts.split(), Path(git.directory, name)
        if (tag == "S" or tag.islower()) and path.is_file() and not path.is_symlink():
            found += [name] if git("hash-object", "--", name) != blob else []
    return found


def _git_of(worktree: Worktree) -> Git:
    git = worktree.repository.git
    return git.at(worktree.path) if worktree.exists else git


def _caught_up(worktree: Worktree, base: str, head: str, merging: str | None = None) -> str:
    """The base, or a later commit of the target that has been brought in: that is others' work."""
    git = worktree.repository.git
    for target in landing.targets(worktree)[:1] if merging or head != base else ():
        shared = git.run("merge-base", target, head, merging or head).output
        if shared not in ("", base, head) and git.is_ancestor(base, shared):
            return shared
    return base
