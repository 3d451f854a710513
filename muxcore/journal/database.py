"""One connection per process and state directory, shared by its threads."""

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from muxcore.errors import CorruptState, MuxcoreError, Refused
from muxcore.journal.schema import MIGRATIONS
from muxcore.system.locks import file_lock
from muxcore.system.paths import state_dir, storage_errors, unwritable

BUSY_SECONDS = 10
_UNWRITABLE = ("FULL", "READONLY", "CANTOPEN", "IOERR", "PERM")

_open: dict[tuple[int, Path], "Journal"] = {}
_opening = threading.Lock()


def open_journal() -> "Journal":
    root = state_dir()
    key = (os.getpid(), root)  # a connection must not cross a fork
    with _opening:
        if key not in _open or not _open[key].is_current():
            for other in [k for k in _open if k[0] == key[0] and not _open[k].is_current()]:
                del _open[other]
            _open[key] = Journal(root)
        return _open[key]


def new_id() -> str:
    return os.urandom(5).hex()


class Journal:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.path = root / "journal.db"
        self._lock = threading.RLock()
        with storage_errors():
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Created here, for the mode. Never reopened: closing it would drop SQLite's locks.
            with contextlib.suppress(FileExistsError):
                self.path.touch(mode=0o600, exist_ok=False)
            self._inode = self.path.stat().st_ino
        with self._translated_errors():
            self._connection = sqlite3.connect(
                self.path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
        if self._version() != len(MIGRATIONS):
            self._migrate()
        self.query("PRAGMA synchronous = NORMAL")
        self.query("PRAGMA cache_size = -128")  # KiB; a driver must not grow with its journal

    def is_current(self) -> bool:
        try:
            return self.path.stat().st_ino == self._inode
        except OSError:
            return False

    def query(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        with self._lock, self._translated_errors():
            rows = self._connection.execute(sql, [_stored(value) for value in values]).fetchall()
        return [tuple(os.fsdecode(v) if isinstance(v, bytes) else v for v in row) for row in rows]

    def insert(self, table: str, fields: Mapping[str, object]) -> int:
        marks = ", ".join("?" * len(fields))
        with self._lock:
            self.query(
                f"INSERT INTO {table} ({', '.join(fields)}) VALUES ({marks})", *fields.values()
            )
            return int(self.query("SELECT last_insert_rowid()")[0][0])

    def update(self, table: str, changes: Mapping[str, object], **where: object) -> bool:
        """Whether any row matched."""
        assignments = ", ".join(f"{column} = ?" for column in changes)
        conditions = " AND ".join(f"{column} IS ?" for column in where)
        sql = f"UPDATE {table} SET {assignments} WHERE {conditions}"
        with self._lock:
            self.query(sql, *changes.values(), *where.values())
            return bool(self.query("SELECT changes()")[0][0])

    @contextlib.contextmanager
    def transaction(self, *, synced: bool = False) -> Iterator[None]:
        """All or nothing. A `synced` one, and all before it, also survives a power cut."""
        with self._lock:
            if synced:
                self.query("PRAGMA synchronous = FULL")
            try:
                with self._between("BEGIN IMMEDIATE"):
                    yield
            finally:
                if synced:
                    self.query("PRAGMA synchronous = NORMAL")

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[None]:
        """Reads that agree with each other, without waiting for any writer."""
        with self._lock, self._between("BEGIN"):
            yield

    def revision(self) -> tuple[int, int]:
        """Differs from an earlier value if anyone has written since."""
        with self._lock:
            return self.query("PRAGMA data_version")[0][0], self._connection.total_changes

    def corrupt(self, cause: str) -> CorruptState:
        return CorruptState(
            f"the journal {self.path} is damaged: {cause}. Nothing was changed. "
            f"Restore it from a backup, or move {self.root} aside to start afresh."
        )

    @contextlib.contextmanager
    def _between(self, begin: str) -> Iterator[None]:
        try:
            self.query(begin)
            yield
            self.query("COMMIT")
        finally:
            if self._connection.in_transaction:
                self.query("ROLLBACK")

    def _version(self) -> int:
        version: int = self.query("PRAGMA user_version")[0][0]
        if version > len(MIGRATIONS):
            raise CorruptState(
                f"the journal {self.path} is from a newer muxcore (format {version}; this one "
                f"reads up to {len(MIGRATIONS)}). Upgrade muxcore, or set MUXCORE_STATE_DIR."
            )
        return version

    def _migrate(self) -> None:
        # SQLite does not wait its turn when it switches to WAL, so first openers queue here.
        with file_lock(self.root / "migration.lock", time.monotonic() + BUSY_SECONDS):
            version = self._version()
            if version <= 0 and (version or any(self.root.glob("launches/*"))):
                raise self.corrupt("it has lost its records of earlier launches")
            self.query("PRAGMA journal_mode = WAL")
            with self.transaction():
                for migration in MIGRATIONS[version:]:
                    for statement in migration.split(";"):
                        self.query(statement)
                self.query(f"PRAGMA user_version = {len(MIGRATIONS)}")

    @contextlib.contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise self._explain(error) from error

    def _explain(self, error: sqlite3.DatabaseError) -> MuxcoreError:
        code = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
        if code.startswith(("BUSY", "PROTOCOL")):
            return Refused(
                f"the journal {self.path} has been busy for {BUSY_SECONDS} s. Look for a "
                "suspended muxcore process; `muxcore resume --takeover` replaces a stuck driver."
            )
        if code.startswith(_UNWRITABLE):
            return unwritable(self.path, error)
        return self.corrupt(str(error))


def _stored(value: object) -> object:
    """A path need not be UTF-8, and SQLite's text must be."""
    if isinstance(value, str) and any("\udc80" <= character <= "\udcff" for character in value):
        return os.fsencode(value)
    return value
