"""Erases the replies that a host has kept for its clients. One may hold a screen or an answer."""

import contextlib
import os
from pathlib import Path

from muxcore.system.locks import is_locked


def erase(record: Path) -> None:
    """The request's other files stay, so that a late copy of it is still not performed again."""
    with contextlib.suppress(OSError):
        os.truncate(record.with_suffix(".reply"), 0)


def erase_all(root: Path, written_by: float) -> None:
    """Those that no client came back for."""
    for path in root.glob("requests/*.reply"):
        with contextlib.suppress(OSError):
            if path.stat().st_mtime <= written_by and not is_locked(path.with_suffix(".lock")):
                erase(path)
