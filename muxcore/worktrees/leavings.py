"""Takes what a check has written out of a worktree, so that it is neither merged nor checked.

A person may have written some of it, so it is first saved as a commit that a reflog keeps.
"""

import contextlib
import os
import tempfile
from pathlib import Path

from muxcore.model.keys import digest
from muxcore.worktrees import changes
from muxcore.worktrees.notes import Period, Worktree


def set_aside(worktree: Worktree, before: str, check: Period) -> tuple[list[str], str]:
    """Undo what was written during `check`. Returns those files, and the commit that has them.

    `before` is the worktree's tree from before the check. Ignored files are left alone.
    """
    git, top = worktree.repository.git.at(worktree.path), worktree.path
    after = changes.snapshot(git, skip_faults=True)
    written = [
        each
        for each in git.differences(before, after)
        if not each.is_submodule and check.covers(_last_changed(top / each.path))
    ]
    if not written:
        return [], ""
    subject = f"The worktree of {worktree.branch}, as a check left it"
    saved = git("commit-tree", "-p", "HEAD", "-m", subject, after)
    ref = f"refs/muxcore/leavings/{digest(worktree.branch)}"
    git("update-ref", "--create-reflog", "-m", subject, ref, saved)
    with tempfile.TemporaryDirectory() as folder:
        git = git._replace(env={**git.env, "GIT_INDEX_FILE": f"{folder}/index"})
        git("read-tree", "--no-recurse-submodules", before)
        names = "".join(f"{each.path}\0" for each in written if each.status != "A")
        git("checkout-index", "--force", "-z", "--stdin", stdin=names)
    for path in (top / each.path for each in written if each.status == "A"):
        with contextlib.suppress(OSError):
            path.unlink()
            os.removedirs(path.parent)  # only those that are empty now
    return [each.path for each in written], saved


def _last_changed(path: Path) -> float:
    """For a deleted file, that is when its directory was."""
    return next(each for each in (path, *path.parents) if os.path.lexists(each)).lstat().st_ctime
