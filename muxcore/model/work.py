"""What is told about the work in a worktree."""

from typing import Literal, NamedTuple

WhyStays = Literal[
    "unfinished", "in_use", "uncommitted", "unmerged", "ignored_files", "failed"
]  # fmt: skip


class Changes(NamedTuple):
    """How many files differ from the worktree's base, and how many lines."""

    files: int
    added: int
    removed: int


class RemovedWorktree(NamedTuple):
    branch: str
    worktree: str
    ignored: tuple[str, ...] = ()  # what its jobs' commands had left there, and went with it


class KeptWorktree(NamedTuple):
    branch: str
    worktree: str
    reason: WhyStays
    detail: str  # it follows "it is kept because", and says how to go on
    files: tuple[str, ...] = ()  # all the uncommitted or ignored files that are in the way


class Cleaned(NamedTuple):
    removed: tuple[RemovedWorktree, ...]
    kept: tuple[KeptWorktree, ...]
