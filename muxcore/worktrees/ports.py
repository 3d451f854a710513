"""Gives each worktree ten ports of its own."""

import socket
from pathlib import Path

from muxcore.errors import BadInput
from muxcore.hints import hint
from muxcore.model.keys import digest
from muxcore.system.deadline import Deadline
from muxcore.system.locks import file_lock
from muxcore.worktrees import registry
from muxcore.worktrees.notes import Worktree, known

_BLOCK = 10
_FIRSTS = range(10_000, 32_760, _BLOCK)  # below those that the kernel hands out by itself


def allot(worktree: Worktree, root: Path, deadline: Deadline) -> None:
    """Worktrees of the state directory's other repositories are avoided too."""
    with file_lock(registry.folder(root) / "ports.lock", deadline):
        taken = {
            notes.port
            for git_dir in registry.git_dirs(root)
            for notes in known(git_dir)
            if not notes.is_cleaned
        }
        start = int(digest(str(worktree.path)), 16) % len(_FIRSTS)  # so that it tends to stay
        for first in (*_FIRSTS[start:], *_FIRSTS[:start]):
            if first not in taken and all(map(_is_free, range(first, first + _BLOCK))):
                return worktree.note(port=first)
    raise BadInput(f"no ports are left for a worktree. Remove some with {hint('clean')}.")


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True
