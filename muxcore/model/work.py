"""What is told about the work in a worktree."""

from typing import NamedTuple


class Changes(NamedTuple):
    """How many files differ from the worktree's base, and how many lines."""

    files: int
    added: int
    removed: int
