"""File locks. The kernel drops one when its holder dies, so a held lock proves a live holder."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path

from muxcore.errors import TimedOut
from muxcore.system.deadline import Deadline
from muxcore.system.paths import storage_errors


def _try(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def try_lock(path: Path) -> int | None:
    """A descriptor that holds the lock until it is closed, or None if another holder has it."""
    with storage_errors():
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    while not _try(descriptor, fcntl.LOCK_EX):
        if not _try(descriptor, fcntl.LOCK_SH):
            os.close(descriptor)
            return None
        # Only an `is_locked` was in the way, and it lets go at once.
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        Deadline().pause(0.001)
    return descriptor


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return not _try(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


@contextlib.contextmanager
def file_lock(path: Path, deadline: float | Deadline) -> Iterator[None]:
    """Hold the lock for a block. Raises `TimedOut` if it is not free by `deadline` (monotonic)."""
    limit = deadline if isinstance(deadline, Deadline) else Deadline(deadline)
    while (descriptor := try_lock(path)) is None:
        if limit.over:
            raise TimedOut(f"another process holds {path}. End or resume it, then try again.")
        limit.pause(0.005)
    try:
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # a forked child may still share the descriptor
        os.close(descriptor)


@contextlib.contextmanager
def queued_lock(path: Path, deadline: float) -> Iterator[None]:
    """`file_lock`, first come first served, so that among slow holders no waiter starves."""
    limit = Deadline(deadline)
    ticket = path.with_name(f"{path.name}.{time.monotonic_ns():020}.{os.urandom(4).hex()}")
    with file_lock(ticket, deadline):
        try:
            for earlier in sorted(t for t in path.parent.glob(f"{path.name}.*") if t < ticket):
                while is_locked(earlier) and not limit.over:
                    limit.pause(0.005)
                earlier.unlink(missing_ok=True)  # its owner may have been killed
            with file_lock(path, deadline):
                yield
        finally:
            ticket.unlink(missing_ok=True)
