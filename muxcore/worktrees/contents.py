"""What a new worktree needs beside its tracked files: submodules, and some ignored files."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from muxcore.worktrees.git import Git

INCLUDE = ".worktreeinclude"


def submodules(git: Git) -> Iterator[tuple[str, str]]:
    """The name and the path of each submodule of a checkout."""
    if not Path(git.directory, ".gitmodules").is_file():
        return
    paths = git.run("config", "-z", "-f", ".gitmodules", "--get-regexp", r"^submodule\..*\.path$")
    for entry in paths.output.split("\0")[:-1]:
        key, _, path = entry.partition("\n")
        if git.run("ls-files", "--stage", "--", f":(literal){path}").output.startswith("160000"):
            yield key.removeprefix("submodule.").removesuffix(".path"), path


def check_out_submodules(git: Git, git_dir: Path) -> Iterator[str]:
    """Yields their commits. Those that `git_dir` has already are cloned from there.

    That needs no network or password, and finds a commit that has not been pushed.
    """
    for name, path in submodules(git):
        own, setting = git_dir / "modules" / name, f"submodule.{name}.url"
        inner, chosen = git.at(Path(git.directory, path)), ("--", f":(literal){path}")
        # Forced, as a clone that was cut off has the right commit and no files.
        update = ("submodule", "update", "--quiet", "--force", *chosen)
        git("submodule", "init", "--quiet", *chosen)
        if (own / "HEAD").exists():
            git.run("-c", f"{setting}={own}", "-c", "protocol.file.allow=always", *update)
            if _is_checkout(inner):
                inner.run("remote", "set-url", "origin", git("config", setting))
        git(*update)
        if _is_checkout(inner):  # the user's settings may say to leave it out
            yield inner("rev-parse", "HEAD")
            yield from check_out_submodules(inner, own)


def checked_out(git: Git, git_dir: Path) -> Iterator[tuple[Git, Path]]:
    """Each submodule that has files, at any depth, and where `git_dir` would have its own."""
    for name, path in submodules(git):
        if _is_checkout(inner := git.at(Path(git.directory, path))):
            yield inner, git_dir / "modules" / name
            yield from checked_out(inner, git_dir / "modules" / name)


def copy_included(git: Git, source: Path, *, is_new: bool) -> list[str]:
    """Copy the ignored files that `source` lists into the checkout. Returns those left out.

    Once anything has run there, `is_new` is false, and no file that it has is touched.
    """
    top, there = Path(git.directory), git.at(source)
    names = [n for n in _ignored(there, listed(there)) if is_new or not os.path.lexists(top / n)]
    names.sort(key=lambda name: (source / name).is_symlink())  # links come after their targets
    left_out = {name for name in names if not _copy(source, top, name)}
    # If the base does not ignore such a file, it would be committed, and it may hold secrets.
    exposed = {*git.entries("ls-files", "-z", "--others", "--exclude-standard")} & {*names}
    for name in exposed - left_out:
        (top / name).unlink()
    return sorted(left_out | exposed)


def listed(git: Git) -> list[str]:
    """The untracked files that a checkout's `.worktreeinclude` names."""
    return git.entries("ls-files", "-z", "--others", "--ignored", f"--exclude-from={INCLUDE}")


def _ignored(git: Git, names: list[str]) -> list[str]:
    # The ./ keeps a name that starts with a colon from being read as a pattern.
    result = git.run("check-ignore", "-z", "--stdin", stdin="".join(f"./{n}\0" for n in names))
    if result.status not in (0, 1):
        raise result.failure()
    return [name.removeprefix("./") for name in result.output.split("\0")[:-1]]


def _copy(source: Path, top: Path, name: str) -> bool:
    """False if that would reach outside either checkout, or if it is a repository of its own."""
    original, copy = _real(source / name), top / name
    if name.endswith("/") or not original.is_relative_to(source):
        return False
    if _real(copy.parent) != copy.parent or any(up.is_file() for up in copy.parents):
        return False  # the base has a link or a file where the source has a directory
    if os.path.lexists(copy):
        return True
    counterpart = top / original.relative_to(source)
    is_link = counterpart != copy and counterpart.exists()
    if not (_real(counterpart).is_relative_to(top) if is_link else original.is_file()):
        return False
    copy.parent.mkdir(parents=True, exist_ok=True)
    if is_link:
        copy.symlink_to(os.path.relpath(counterpart, copy.parent))
        return True
    draft = copy.with_name(".muxcore-copy")  # so that a crash leaves no half of a file
    draft.unlink(missing_ok=True)
    try:
        draft.touch(0o600)
        shutil.copy2(original, draft)
        draft.replace(copy)
    finally:
        draft.unlink(missing_ok=True)
    return True


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # unlike `resolve`, this accepts a loop of links


def _is_checkout(git: Git) -> bool:
    return Path(git.directory, ".git").exists()
