"""The branch that a directory has checked out. It is asked often, so it runs no git."""

import contextlib
import os
from pathlib import Path

_PREFIX = "ref: refs/heads/"
_IN_REFTABLE = ".invalid"  # such a repository keeps its HEAD elsewhere


def branch_at(directory: str) -> str | None:
    with contextlib.suppress(OSError, ValueError):
        for folder in (path := Path(os.path.realpath(directory)), *path.parents):
            if (git := folder / ".git").is_file():  # a worktree or a submodule
                git = folder / _first_line(git).removeprefix("gitdir: ")
            if (git / "HEAD").is_file():
                _, found, branch = _first_line(git / "HEAD").partition(_PREFIX)
                return branch if found and branch != _IN_REFTABLE else None
    return None


def _first_line(path: Path) -> str:
    with path.open("rb") as file:
        return os.fsdecode(file.readline(5000)).rstrip("\r\n")
