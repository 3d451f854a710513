"""Keeps `prune` from a launch whose outcome someone has yet to read.

A waiter holds a shared lock on the launch's directory, which the kernel drops if the waiter dies.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterator

from muxcore.launches.folder import LaunchFolder

_until_exit = contextlib.ExitStack()


@contextlib.contextmanager
def waiting_for(folder: LaunchFolder) -> Iterator[None]:
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):  # the wait itself says if the launch has gone
            held.enter_context(_locked(folder, fcntl.LOCK_SH))
        yield


def wait_until_exit(folder: LaunchFolder) -> None:
    """For a process that is there only to start this launch and to pass its outcome on."""
    _until_exit.enter_context(waiting_for(folder))


def is_awaited(folder: LaunchFolder) -> bool:
    try:
        with _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
            return False
    except OSError as error:
        return isinstance(error, BlockingIOError)


@contextlib.contextmanager
def _locked(folder: LaunchFolder, mode: int) -> Iterator[None]:
    descriptor = os.open(folder.path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, mode)
        yield
    finally:
        os.close(descriptor)
