"""Moves a target branch by compare-and-swap, along with the checkout that a person has of it."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from muxcore.errors import BadInput
from muxcore.worktrees.git import Difference, Git, Repository, Result
from muxcore.worktrees.making import some

# The branch stays locked from before the files change until it has moved, so no commit of the
# person's can come in between. It is one script, which git runs to its end if muxcore dies.
_WITH_CHECKOUT = r"""!move() {
    ref=$1 old=$2 new=$3 why=$4 replies=$5
    {
        printf 'start\nupdate %s %s %s\nprepare\n' "$ref" "$new" "$old"
        read -r started <&3 && read -r prepared <&3 || exit
        test "$(git symbolic-ref --quiet HEAD)" = "$ref" || exit
        git update-index -q --ignore-submodules --refresh >&2
        git read-tree -m -u --no-recurse-submodules "$old" "$new" >&2 || exit
        echo commit && read -r committed <&3
    } 3<"$replies" | git update-ref -m "$why" --stdin >"$replies"
    git merge-base --is-ancestor "$new" "$ref" || exit
    git hook run --ignore-missing post-merge -- 0 || true
}; move"""
_REBASED = ("rebase-merge/head-name", "rebase-apply/head-name", "rebase-merge/update-refs")


class Obstacle(BadInput):
    """The target cannot be moved now, and nothing was changed. It may be gone in a moment."""


class Locked(Obstacle):
    """Another git command is at work, such as a commit whose message is being written."""


def move(repository: Repository, branch: str, old: str, new: str, why: str) -> bool:
    """False if the branch is no longer at `old`. The caller holds the target's lock."""
    ref, git = f"refs/heads/{branch}", _checkout_of(repository, branch)
    _release_stale_locks(repository, ref, new, git)
    if git is None:
        result = repository.git.run("update-ref", "-m", why, ref, new, old)
    else:
        _check_is_clear(git, git.differences(old, new))
        result = _move_with_checkout(git, ref, old, new, why)
    if result.status and repository.tip(branch) == old:
        where = f"in {git.directory}, " if git else ""
        raise (Locked if ".lock" in result.errors else Obstacle)(f"{where}{result.failure()}")
    return not result.status


def _move_with_checkout(git: Git, *arguments: str) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        os.mkfifo(replies := f"{folder}/replies")
        alias = ("-c", f"alias.muxcore-move={_WITH_CHECKOUT}", "muxcore-move")
        return git.run(*alias, *arguments, replies)


def _checkout_of(repository: Repository, branch: str) -> Git | None:
    # A checkout that is being rebased shows no branch, and moves its branch when it is done.
    for records in (repository.git_dir, *repository.git_dir.glob("worktrees/*")):
        for name in _REBASED:
            with contextlib.suppress(OSError):
                if f"refs/heads/{branch}" in os.fsdecode((records / name).read_bytes()).split():
                    raise Obstacle(f"a rebase of {branch} is under way. Finish or abort it")
    found = [
        each.path
        for each in repository.checkouts()
        if each.branch == branch and (each.path.exists() or each.lock is not None)
    ]
    if len(found) > 1:
        raise Obstacle(f"{branch} is checked out in both {found[0]} and {found[1]}. Switch one")
    if found and found[0] == repository.git_dir:  # as git lists a submodule's checkout
        return _main_checkout(repository)
    return repository.git.at(found[0]) if found else None


def _main_checkout(repository: Repository) -> Git:
    """For one whose git directory is elsewhere. Not every such directory knows its checkout."""
    for git in (repository.git.at(repository.git_dir), repository.git):
        top = git.run("rev-parse", "--show-toplevel").output
        if top and git.at(top).records().resolve() == repository.git_dir:
            return git.at(top)
    raise Obstacle(f"{repository.git_dir} does not know its checkout. Set git's core.worktree")


def _release_stale_locks(repository: Repository, ref: str, new: str, git: Git | None) -> None:
    """A power cut can leave them. Only muxcore writes the candidate into the branch's lock."""
    with contextlib.suppress(OSError):
        if (lock := repository.git_dir / f"{ref}.lock").read_bytes().strip() == new.encode():
            if git:
                (git.records() / "HEAD.lock").unlink(missing_ok=True)
            lock.unlink()


def _check_is_clear(git: Git, coming: list[Difference]) -> None:
    """git protects most of a person's work by itself, but not an ignored file or a deletion."""
    place = git.directory
    if what := git.under_way():
        raise Obstacle(f"a {what} is under way in {place}. Finish or abort it")
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=no", "--ignore-submodules")
    edited = {entry[3:] for entry in git.entries("status", *options) if entry[1] != " "}
    if names := [each.path for each in coming if each.path in edited]:
        raise Obstacle(f"{place} has uncommitted changes to {some(names)}. Commit or stash them")
    check_has_room(git, coming)


def check_has_room(git: Git, coming: list[Difference]) -> None:
    """Raises `Obstacle` if a new file would take the place of one that git does not track."""
    place, new = git.directory, (each for each in coming if each.status in "AT")
    if found := {name for each in new for name in _in_the_way(Path(place), each)}:
        ignores_case = git.run("config", "--bool", "core.ignoreCase").output == "true"
        fold = str.casefold if ignores_case else str
        tracked = set(map(fold, git.entries("ls-files", "-z")))
        if names := sorted(name for name in found if fold(name) not in tracked):
            raise Obstacle(f"{place} has untracked files in the way: {some(names)}. Move them")


def _in_the_way(top: Path, new: Difference) -> Iterator[str]:
    """The files that would have to go, to make room for a new file."""
    for name in (*reversed(Path(new.path).parents[:-1]), Path(new.path)):
        if (top / name).is_symlink() or ((top / name).exists() and not (top / name).is_dir()):
            yield str(name)
            return
    for folder, inner, files in () if new.is_submodule else os.walk(top / new.path):
        links = [name for name in inner if Path(folder, name).is_symlink()]
        yield from (os.path.relpath(Path(folder, name), top) for name in files + links)
