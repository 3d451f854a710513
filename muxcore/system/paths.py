"""Where muxcore keeps things."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from muxcore.errors import StorageError

RUNTIME_VARIABLE = "MUXCORE_RUNTIME_DIR"


def state_dir(chosen: str | os.PathLike[str] | None = None) -> Path:
    if chosen := chosen or os.environ.get("MUXCORE_STATE_DIR"):
        return Path(os.path.abspath(os.path.expanduser(chosen)))
    base = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(os.path.abspath(base), "muxcore")


def lease_stem(root: Path, plan: str) -> Path:
    """The files that say who drives the plan begin with this. See `runs/lease.py`."""
    import hashlib  # slow to import, and most commands hash nothing

    return root / "drivers" / hashlib.sha256(os.fsencode(plan)).hexdigest()[:32]


def is_plain(path: str) -> bool:
    """Is the path short, and a single word that means itself in every shell?"""
    return len(path) <= 120 and path.isascii() and all(c.isalnum() or c in "/._-" for c in path)


def runtime_dir() -> Path:
    """A private directory for sockets and links, whose path is short and needs no quoting."""
    candidates = (
        os.environ.get(name, "") for name in (RUNTIME_VARIABLE, "XDG_RUNTIME_DIR", "TMPDIR")
    )
    usable = (c for c in candidates if len(c) <= 60 and is_plain(c) and os.access(c, os.W_OK))
    path = Path(os.path.abspath(next(usable, "/tmp")), f"muxcore-{os.getuid()}")
    with storage_errors():
        path.mkdir(mode=0o700, exist_ok=True)
    found = path.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise StorageError(f"{path} is not a private directory. Remove it, or set XDG_RUNTIME_DIR.")
    return path


@contextlib.contextmanager
def storage_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise unwritable(error.filename or state_dir(), error.strerror) from error


def unwritable(path: object, cause: object) -> StorageError:
    return StorageError(
        f"cannot write {path}: {cause}. "
        "Make room or fix its permissions, or set MUXCORE_STATE_DIR to another directory."
    )
