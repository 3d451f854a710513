"""A connection to one state directory's journal. Threads may share it."""

import contextlib
import copy
import os
import re
import sqlite3
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from muxcore.errors import CorruptState, MuxcoreError, Refused
from muxcore.journal.schema import MIGRATIONS
from muxcore.model.launches import LaunchRecord
from muxcore.model.messages import MessageRecord
from muxcore.model.runs import AttemptRecord, JobRecord, RunRecord, StepRecord
from muxcore.system.deadline import Deadline
from muxcore.system.locks import file_lock
from muxcore.system.paths import storage_errors, unwritable

BUSY_SECONDS = 10
_UNWRITABLE = ("FULL", "READONLY", "CANTOPEN", "IOERR", "PERM")

Row = TypeVar("Row", bound=NamedTuple)


class Table(NamedTuple):
    noun: str
    name: str
    key: tuple[str, ...]


TABLES: dict[type, Table] = {
    LaunchRecord: Table("launch", "launches", ("id",)),
    MessageRecord: Table("message", "messages", ("id",)),
    RunRecord: Table("run", "runs", ("id",)),
    JobRecord: Table("job", "jobs", ("run", "name")),
    StepRecord: Table("step", "steps", ("run", "job", "position")),
    AttemptRecord: Table("attempt", "attempts", ("launch",)),
}


def new_id() -> str:
    return os.urandom(5).hex()


class Journal:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.path = root / "journal.db"
        self._lock = threading.RLock()
        self._guard: Callable[[], None] = lambda: None
        self._opened: sqlite3.Connection | None = None
        self._identity = (os.getpid(), 0)

    def current(self) -> "Journal":
        """Itself; or another after a fork, which no connection survives, or with a new file."""
        with contextlib.suppress(OSError):
            if self._identity == (os.getpid(), self.path.stat().st_ino if self._opened else 0):
                return self
        return Journal(self.root)

    def guarded_by(self, guard: Callable[[], None]) -> Self:
        """The same journal, which calls `guard` as each transaction begins."""
        guarded = copy.copy(self)
        guarded._opened, guarded._guard = self._connection, guard
        return guarded

    def query(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        with self._lock, self._translated_errors():
            rows = self._connection.execute(sql, [_stored(value) for value in values]).fetchall()
        return [tuple(os.fsdecode(v) if isinstance(v, bytes) else v for v in row) for row in rows]

    def select(self, kind: type[Row], clause: str, *values: object) -> list[Row]:
        sql = f"SELECT {', '.join(kind._fields)} FROM {TABLES[kind].name} {clause}"
        return list(map(kind._make, self.query(sql, *values)))

    def reread(self, record: Row) -> Row | None:
        return next(iter(self.select(type(record), *_where(record))), None)

    def insert(self, record: NamedTuple) -> int:
        """This and `update` are for the writer, inside its transaction."""
        columns, marks = ", ".join(record._fields), ", ".join("?" * len(record))
        self.query(f"INSERT INTO {TABLES[type(record)].name} ({columns}) VALUES ({marks})", *record)
        return int(self.query("SELECT last_insert_rowid()")[0][0])

    def update(self, before: Row, after: Row) -> None:
        changes = {k: v for k, v in after._asdict().items() if v != getattr(before, k)}
        assignments, (where, *key) = ", ".join(f"{k} = ?" for k in changes), _where(before)
        sql = f"UPDATE {TABLES[type(before)].name} SET {assignments} {where}"
        self.query(sql, *changes.values(), *key)

    @contextlib.contextmanager
    def transaction(self, *, synced: bool = False) -> Iterator[None]:
        """All or nothing. A `synced` one, and all before it, also survives a power cut.

        Inside another, it is part of that one.
        """
        with self._lock, contextlib.ExitStack() as stack:
            if not self._connection.in_transaction:
                if synced:
                    self.query("PRAGMA synchronous = FULL")
                    stack.callback(self.query, "PRAGMA synchronous = NORMAL")
                stack.enter_context(self._between("BEGIN IMMEDIATE"))
                self._guard()
            yield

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

    @property
    def _connection(self) -> sqlite3.Connection:
        return self._opened or self.open()

    def open(self) -> sqlite3.Connection:
        """Make the state directory, and migrate its journal. The first query does this too."""
        with self._lock:
            if self._opened is None:
                try:
                    return self._open()
                except BaseException:
                    self._opened = None
                    raise
            return self._opened

    def _open(self) -> sqlite3.Connection:
        with storage_errors():
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Created here, for the mode. Never reopened: closing it would drop SQLite's locks.
            with contextlib.suppress(FileExistsError):
                self.path.touch(mode=0o600, exist_ok=False)
            self._identity = (os.getpid(), self.path.stat().st_ino)
        with self._translated_errors():
            self._opened = sqlite3.connect(
                self.path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
        if self._version() != len(MIGRATIONS):
            self._migrate()
        self.query("PRAGMA synchronous = NORMAL")
        self.query("PRAGMA fullfsync = ON")  # where fsync alone leaves data in the drive's cache
        self.query("PRAGMA cache_size = -128")  # KiB; a driver must not grow with its journal
        return self._opened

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
        with file_lock(self.root / "migration.lock", Deadline().within(BUSY_SECONDS)):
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


def _where(record: NamedTuple) -> tuple[Any, ...]:
    """A clause that finds the record, and its values."""
    key = TABLES[type(record)].key
    clause = "WHERE " + " AND ".join(f"{column} = ?" for column in key)
    return clause, *(getattr(record, column) for column in key)


def _stored(value: object) -> object:
    """A path need not be UTF-8, and SQLite's text must be."""
    if isinstance(value, str) and not value.isascii() and re.search("[\udc80-\udcff]", value):
        return os.fsencode(value)
    return value
