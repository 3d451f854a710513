"""The branch that a directory has checked out. It is asked often, so it runs no git."""

import contextlib
import os

_PREFIX = "ref: refs/heads/"
_IN_REFTABLE = ".invalid"  # such a repository keeps its HEAD elsewhere


def branch_at(directory: str) -> str | None:
    with contextlib.suppress(OSError, ValueError):
        parts = os.path.realpath(directory).split("/")
        for folder in ("/".join(parts[:end]) for end in range(len(parts), 0, -1)):
            if os.path.isfile(git := f"{folder}/.git"):  # a worktree or a submodule
                git = os.path.join(f"{folder}/", _first_line(git).removeprefix("gitdir: "))
            if os.path.isfile(f"{git}/HEAD"):
                _, found, branch = _first_line(f"{git}/HEAD").partition(_PREFIX)
                return branch if found and branch != _IN_REFTABLE else None
    return None


def _first_line(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.readline(5000)).rstrip("\r\n")
