"""The list of launchers at work, in `starting/`. It shows at little cost that one was killed.

Each launcher locks a file named after its launch before it makes anything else, and removes the
file last. The file holds the launcher's runtime directory.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from muxcore.errors import StorageError
from muxcore.system.paths import runtime_dir, storage_errors


@contextlib.contextmanager
def listed(root: Path, launch_id: str) -> Iterator[None]:
    path = root / "starting" / launch_id
    with contextlib.ExitStack() as held:
        with storage_errors():
            path.parent.mkdir(mode=0o700, exist_ok=True)
            while True:  # a sweep may remove it before it is locked
                descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
                held.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                if os.fstat(descriptor).st_nlink:
                    break
            held.callback(path.unlink, missing_ok=True)
        with contextlib.suppress(OSError, StorageError):
            os.write(descriptor, bytes(runtime_dir()))
        yield


def abandoned(root: Path) -> Iterator[Path]:
    """The files of killed launchers. Each is locked until the next is asked for."""
    try:
        names = os.listdir(root / "starting")
    except OSError:
        return
    for path in (root / "starting" / name for name in names):
        with contextlib.suppress(OSError), path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(file.fileno()).st_nlink:  # else its launcher has just finished
                yield path
