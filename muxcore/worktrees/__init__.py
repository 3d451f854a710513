"""Worktrees, from their making to their removal. Every call to git is made in this package."""
