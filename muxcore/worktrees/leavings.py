"""Takes what a check has written out of a worktree, so that it is neither merged nor checked.

A person may have written some of it, so it is first saved as a commit, and `remark` says where.
"""

import contextlib
import os
import shlex
import tempfile
from pathlib import Path

from muxcore.model.keys import digest
from muxcore.worktrees import changes
from muxcore.worktrees.making import some
from muxcore.worktrees.notes import Period, Worktree


def set_aside(worktree: Worktree, before: str, check: Period) -> bool:
    """Undo what was written during `check`, other than ignored files. False if that is nothing.

    `before` is the tree or the commit that the worktree held before the check.
    """
    git, top = worktree.repository.git.at(worktree.path), worktree.path
    after = changes.snapshot(git, skip_faults=True)
    written = [
        each
        for each in git.differences(before, after)
        if not each.is_submodule and check.covers(_last_changed(top / each.path))
    ]
    if not written:
        return False
    _save(worktree, before, after)
    worktree.note_more(set_aside=[each.path for each in written])
    with tempfile.TemporaryDirectory() as folder:
        git = git._replace(env={**git.env, "GIT_INDEX_FILE": f"{folder}/index"})
        git("read-tree", "--no-recurse-submodules", before)
        names = "".join(f"{each.path}\0" for each in written if each.status != "A")
        git("checkout-index", "--force", "-z", "--stdin", stdin=names)
    for path in (top / each.path for each in written if each.status == "A"):
        with contextlib.suppress(OSError):
            path.unlink()
            os.removedirs(path.parent)  # only those that are empty now
    return True


def remark(worktree: Worktree) -> str | None:
    """What has been set aside, and how a person gets it back."""
    if not (names := worktree.notes().set_aside):
        return None
    show = ("git", "-C", str(worktree.repository.git_dir), "log", "-g", "-p", _ref(worktree))
    return f"set aside {some(names)}, written during a check: see `{shlex.join(show)}`"


def _save(worktree: Worktree, before: str, after: str) -> None:
    """The commit's diff is what was written. Earlier ones are its ancestors, so none expires."""
    git, ref = worktree.repository.git, _ref(worktree)
    earlier = ("-p", last) if (last := git.commit(ref)) else ()
    write, subject = ("commit-tree", "--no-gpg-sign", "-m"), f"a check of {worktree.branch}"
    parent = git(*write, f"Before {subject}", *earlier, f"{before}^{{tree}}")
    saved = git(*write, f"Written during {subject}", "-p", parent, after)
    git("update-ref", "--create-reflog", "-m", "muxcore: set aside", ref, saved)


def _ref(worktree: Worktree) -> str:
    return f"refs/muxcore/leavings/{digest(worktree.branch)}"


def _last_changed(path: Path) -> float:
    """For a deleted file, that is when its directory was."""
    return next(each for each in (path, *path.parents) if os.path.lexists(each)).lstat().st_ctime
