"""Worktrees, from their making to their removal. Every call to git is made in this package."""

from muxcore.worktrees.making import check, make

__all__ = ["check", "make"]
