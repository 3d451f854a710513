"""The journal's files, and what guards them against damage and a full disk.

journal.db, with -wal and -shm   SQLite's own
journal.mark                     the newest event that is known to be safe on the disk
reserve                          space that is given up when the disk is full
"""

import contextlib
import os
import sqlite3
import threading
import weakref
from pathlib import Path

from muxcore.errors import CorruptState
from muxcore.hints import hint
from muxcore.system.paths import storage_errors

_RESERVE = 512 << 10
_SMALLEST_INDEX = 32 << 10  # SQLite maps its -shm file into memory in pieces of this size


class Files:
    def __init__(self, root: Path) -> None:
        self.root, self.path = root, root / "journal.db"
        self.lock = threading.RLock()  # held while the connection is used
        self.connection: sqlite3.Connection | None = None
        self._pid, self._inode = os.getpid(), 0
        self._closing: weakref.finalize[..., Files] | None = None

    def connect(self, busy_seconds: float) -> sqlite3.Connection:
        # SQLite would take a missing or empty file for a new one, and delete its log. A new
        # journal has its first page before it has a log, so the log is looked at first.
        if (_size(f"{self.path}-wal") or self.mark()) and not _size(self.path):
            raise self.corrupt("it is empty or missing")
        with storage_errors():
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Created here, for the mode. Never reopened: closing it would drop SQLite's locks.
            with contextlib.suppress(FileExistsError):
                self.path.touch(mode=0o600, exist_ok=False)
            self._inode = self.path.stat().st_ino
        self.connection = sqlite3.connect(
            self.path, timeout=busy_seconds, isolation_level=None, check_same_thread=False
        )
        self._closing = weakref.finalize(
            self, _close, self.connection, self.lock, self.root, self._pid
        )
        return self.connection

    def are_current(self) -> bool:
        """False after a fork, which no connection survives, and once the file has been replaced."""
        with contextlib.suppress(OSError):
            unopened = self.connection is None
            return self._pid == os.getpid() and (unopened or self.path.stat().st_ino == self._inode)
        return False

    def check_in_place(self) -> None:
        if not self.are_current():
            raise self.corrupt("it was deleted or replaced while in use")
        with contextlib.suppress(OSError):
            if os.stat(f"{self.path}-shm").st_size < _SMALLEST_INDEX:  # a read would be a SIGBUS
                raise self.corrupt("its index was cut while in use")

    def corrupt(self, cause: str) -> CorruptState:
        self.leave_as_found()
        return CorruptState(
            f"the journal {self.path} is damaged: {cause}. Nothing was changed. "
            f"{hint('doctor')} shows what has run. Then restore all of {self.root} from a backup, "
            "or move it aside to start afresh."
        )

    def leave_as_found(self) -> None:
        """Never close the connection: SQLite would merge its log into the file, and delete it."""
        if self._closing and self._closing.detach():
            import ctypes

            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.connection))

    def mark(self) -> int:
        """SQLite takes a log that was cut for a shorter history. The mark shows up the loss."""
        with contextlib.suppress(OSError, ValueError):
            first, second = map(int, (self.root / "journal.mark").read_bytes().split())
            return first if first == second else 0
        return 0

    def set_mark(self, seq: int) -> None:
        path, flags = self.root / "journal.mark", os.O_WRONLY | os.O_CREAT  # it needs no new block
        with contextlib.suppress(OSError), open(os.open(path, flags, 0o600), "wb") as file:
            file.write(b"%20d %20d\n" % (seq, seq))

    def keep_reserve(self) -> None:
        if not (self.root / "reserve").exists():
            _fill_reserve(self.root)

    def release_reserve(self) -> bool:
        """Free only a part, as whatever filled the disk may take it. False if nothing is left."""
        with contextlib.suppress(OSError):
            if size := _size(self.root / "reserve"):
                os.truncate(self.root / "reserve", max(0, size - _RESERVE // 8))
                return True
        return False


def _close(connection: sqlite3.Connection, lock: "threading.RLock", root: Path, pid: int) -> None:
    if pid == os.getpid() and lock.acquire(timeout=1):
        connection.close()
        lock.release()
        if (root / "reserve").exists():
            _fill_reserve(root)  # closing has freed SQLite's side files


def _fill_reserve(root: Path) -> None:
    with contextlib.suppress(OSError):
        disk = os.statvfs(root)
        missing = min(_RESERVE, disk.f_blocks * disk.f_frsize // 4) - _size(root / "reserve")
        if missing > 0:
            with (root / "reserve").open("ab", buffering=0) as file:
                file.write(os.urandom(missing))  # zeros would take no space on some disks


def _size(path: str | Path) -> int:
    try:
        return os.stat(path).st_size
    except OSError:
        return 0
