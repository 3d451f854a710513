"""What has been done in a worktree: what was merged, and the rest, whether committed or not."""

import contextlib
import shutil
import tempfile
from pathlib import Path

from muxcore.model.work import Changes
from muxcore.worktrees.git import Git
from muxcore.worktrees.notes import Worktree


def count(worktree: Worktree, *, merged_too: bool = True) -> Changes | None:
    """None if nothing is known of the worktree. Raises `BadInput` if git fails."""
    if not (spans := _spans(worktree)):
        return None
    git, files, added, removed = worktree.repository.git, set(), 0, 0
    for span in spans if merged_too else spans[-1:]:
        entries = iter(git.entries("diff-tree", "-r", "-M", "--numstat", "-z", *span))
        for entry in entries:
            plus, minus, name = entry.split("\t", 2)
            files.add(name or [next(entries), next(entries)][1])  # a rename has two names
            if plus != "-":  # a binary file has no lines
                added, removed = added + int(plus), removed + int(minus)
    return Changes(len(files), added, removed)


def snapshot(git: Git) -> str:
    """The tree that a commit of everything in a checkout would have. Its index is left alone."""
    index = Path(git.directory, git("rev-parse", "--git-path", "index"))
    with tempfile.TemporaryDirectory() as folder:
        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(index, folder)  # git judges by its time which files to read again
        git = git._replace(env={**git.env, "GIT_INDEX_FILE": f"{folder}/index"})
        git("-c", "core.splitIndex=false", "-c", "core.safecrlf=false", "add", "--all")
        return git("write-tree")


def _spans(worktree: Worktree) -> list[tuple[str, str]]:
    """Pairs to compare: one for each merge, and then one for the work since."""
    notes, git = worktree.notes(), worktree.repository.git
    if worktree.exists:
        git = git.at(worktree.path)
    head = git.commit("HEAD" if worktree.exists else notes.last or f"refs/heads/{notes.branch}")
    if not (base := notes.base and git.commit(notes.base)):
        return []
    merged = [(f"{commit}^", commit) for commit in notes.landed]
    if not head:
        return [*merged, (base, base)] if merged else []
    if notes.target:
        base = _caught_up(git, base, head, f"refs/heads/{notes.target}", worktree.exists)
    return [*merged, (base, snapshot(git) if worktree.exists else head)]


def _caught_up(git: Git, base: str, head: str, target: str, may_be_merging: bool) -> str:
    """The base, or a later commit of the target that has been brought in: that is others' work."""
    merging = git.commit("MERGE_HEAD") if may_be_merging else None
    shared = git.run("merge-base", target, head, merging or head).output
    return shared if shared not in ("", base, head) and git.is_ancestor(base, shared) else base
