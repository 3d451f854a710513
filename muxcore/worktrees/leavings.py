"""Takes what is written during a check out of a worktree, so that it is neither merged nor checked.

Nothing tells a check's writes from a person's at the time, so all of them are saved as a commit.
A check writes the same files each time that it runs. Whatever was not written again may therefore
be a person's, and is put back when the job stops.
"""

import contextlib
import functools
import os
import shlex
import tempfile
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from muxcore.model.keys import digest
from muxcore.worktrees import changes
from muxcore.worktrees.git import Git
from muxcore.worktrees.making import some
from muxcore.worktrees.notes import Leavings, Period, Worktree


def set_aside(worktree: Worktree, before: str, check: Period) -> bool:
    """Undo what was written during `check`, other than ignored files. False if that is nothing.

    `before` is the tree or the commit that the worktree held before the check.
    """
    git, top = worktree.repository.git.at(worktree.path), worktree.path
    after = changes.snapshot(git, skip_faults=True)
    written = {
        each.path: each.status
        for each in git.differences(before, after)
        if not each.is_submodule and check.covers(_last_changed(top / each.path))
    }
    notes, edits = worktree.notes(), {name for name in written if written[name] in "MT"}
    has_stopped = check.began < (notes.stopped_at or 0)  # so a person may rely on these edits
    # An edit that stayed may be a failed check's half-written file, which this check has mended.
    kept = edits if has_stopped else edits.intersection(notes.kept)
    worktree.note(kept=tuple(sorted({*notes.kept, *kept})) if has_stopped else ())
    written = {name: status for name, status in written.items() if name not in kept}
    if not written:
        return False
    _save(worktree, before, after)
    worktree.note_more(leavings=[Leavings(check.began, before, after, tuple(written))])
    _check_out(git, before, [name for name in written if written[name] != "A"])
    for path in (top / name for name in written if written[name] == "A"):
        with contextlib.suppress(OSError):
            path.unlink()
            os.removedirs(path.parent)  # only those that are empty now
    return True


def put_back(worktree: Worktree, *, with_new_files: bool) -> list[str]:
    """For a job that stops. Returns the files, which are uncommitted now.

    A file that has changed again since it was set aside is left as it is.
    """
    git, noted = worktree.repository.git.at(worktree.path), worktree.notes().leavings
    if not (noted and worktree.exists):
        return []
    writes = defaultdict[str, dict[float, Leavings]](dict)
    for each in noted:
        for name in each.names:
            writes[name][each.began] = each

    @functools.cache
    def changed(old: str, new: str) -> dict[str, str]:
        return {each.path: each.status for each in git.differences(old, new)}

    now = changes.snapshot(git, skip_faults=True)
    by_tree = defaultdict[str, list[str]](list)
    for name, of_checks in writes.items():
        *earlier, last = of_checks.values()
        if (status := changed(last.before, last.after)[name]) == "A":
            is_due = with_new_files and not earlier and not os.path.lexists(worktree.path / name)
        else:  # a person may save a file during several checks, but hardly with the same text
            is_due = not earlier or name in changed(earlier[-1].after, last.after)
        if is_due and status != "D" and name not in changed(last.before, now):
            by_tree[last.after].append(name)
    for tree, names in by_tree.items():
        _check_out(git, tree, names)
    back = {name for names in by_tree.values() for name in names}
    left = (each._replace(names=tuple(n for n in each.names if n not in back)) for each in noted)
    worktree.note(leavings=tuple(each for each in left if each.names))
    worktree.note_more(kept=sorted(back))
    return sorted(back)


def remark(worktree: Worktree, back: Collection[str] = ()) -> str | None:
    """What has been put `back`, what is still set aside, and where a person finds that."""
    names = dict.fromkeys(name for each in worktree.notes().leavings for name in each.names)
    show = ("git", "-C", str(worktree.repository.git_dir), "log", "-g", "-p", _ref(worktree))
    remarks = [f"left {some(back)} unmerged in its worktree"] if back else []
    remarks += [f"set aside {some(names)}"] if names else []
    see = f": see `{shlex.join(show)}`" if names else ""
    return f"{' and '.join(remarks)}, written during a check{see}" if remarks else None


def _check_out(git: Git, tree: str, names: list[str]) -> None:
    """Make these files as they are in the tree, and leave the index alone."""
    with tempfile.TemporaryDirectory() as folder:
        git = git._replace(env={**git.env, "GIT_INDEX_FILE": f"{folder}/index"})
        git("read-tree", "--no-recurse-submodules", tree)
        git("checkout-index", "--force", "-z", "--stdin", stdin="".join(f"{n}\0" for n in names))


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
