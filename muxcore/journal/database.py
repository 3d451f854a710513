"""A connection to one state directory's journal. Threads may share it."""

import contextlib
import copy
import itertools
import os
import re
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from muxcore.errors import CorruptState, MuxcoreError, Refused, StorageError
from muxcore.hints import hint
from muxcore.journal import schema
from muxcore.journal.files import Files
from muxcore.journal.schema import MIGRATIONS
from muxcore.model.records import (
    AttemptRecord,
    JobRecord,
    LaunchRecord,
    MessageRecord,
    RunRecord,
    StepRecord,
)
from muxcore.system.deadline import Deadline
from muxcore.system.locks import file_lock
from muxcore.system.paths import unwritable

SQLITE_VERSION = sqlite3.sqlite_version
BUSY_SECONDS = 10
_UNWRITABLE = ("FULL", "READONLY", "CANTOPEN", "IOERR", "PERM")
NEWEST_EVENT = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'events'"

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
        self.files = Files(root)
        self.root, self.path, self._lock = root, self.files.path, self.files.lock
        self.corrupt = self.files.corrupt
        self._guard: Callable[[], None] = lambda: None
        self._afterwards: list[Callable[[Journal], None]] = []
        self._is_open = False

    def current(self) -> "Journal":
        return self if self.files.are_current() else Journal(self.root)

    def guarded_by(self, guard: Callable[[], None]) -> Self:
        """The same journal, which calls `guard` as each transaction begins."""
        self.open()
        guarded = copy.copy(self)
        guarded._guard = guard
        return guarded

    def open(self) -> None:
        """Make the state directory, and check and migrate its journal. A first query does too."""
        with self._lock, self._translated_errors():
            if self._is_open:
                return
            connection = self.files.connection or self.files.connect(BUSY_SECONDS)
            if self._version(connection) != len(MIGRATIONS):
                self._migrate(connection)
            self._check_mark(connection)
            connection.execute("PRAGMA synchronous = NORMAL")
            # Without this, macOS leaves data in the drive's cache.
            connection.execute("PRAGMA fullfsync = ON")
            # What is deleted may be a secret, so it must not linger in free pages.
            connection.execute("PRAGMA secure_delete = ON")
            # In KiB. A driver must not grow with its journal.
            connection.execute("PRAGMA cache_size = -128")
            self.files.keep_reserve()
            self._is_open = True

    def check_pages(self) -> None:
        """Read every page, and compare the records with their indexes. Events are too many."""
        of_tables = (f"integrity_check({table.name})" for table in TABLES.values())
        for check in ("quick_check(1)", *of_tables):
            if (finding := self.query(f"PRAGMA {check}")[0][0]) != "ok":
                raise self.corrupt(finding.rpartition("\n")[2])

    def query(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        with self._lock, self._translated_errors():
            connection = self._connection
            if not connection.in_transaction:
                self.files.check_in_place()
            rows = connection.execute(sql, [_stored(value) for value in values]).fetchall()
        if bytes not in map(type, itertools.chain.from_iterable(rows)):
            return rows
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
        """All or nothing. With `synced`, this and every earlier transaction survive a power cut.

        A transaction inside another is part of the outer transaction.
        """
        with self._lock:
            if self._connection.in_transaction:
                yield
            elif synced:
                with self._synced():
                    yield
            else:
                self._afterwards.clear()  # the actions of a transaction that was rolled back
                with self._between("BEGIN IMMEDIATE"):
                    self._guard()
                    yield
                for action in self._afterwards[:]:
                    with contextlib.suppress(MuxcoreError):
                        action(self)

    def after_commit(self, action: Callable[["Journal"], None]) -> None:
        """For tidying that a rollback could not undo. `prune` tidies whatever a crash skips."""
        self._afterwards.append(action)

    def scrub(self, *, rewrite: bool) -> None:
        """Leave no copy of deleted text in SQLite's log; with `rewrite`, nor inside any page.

        If the disk is full or another process is in the way, that is left for the next time.
        """
        with self._lock:
            with contextlib.suppress(StorageError, Refused):
                if rewrite:
                    self.query("VACUUM")
            self.query("PRAGMA busy_timeout = 1000")  # writers wait for as long as this does
            with contextlib.suppress(StorageError, Refused):
                self.query("PRAGMA wal_checkpoint(TRUNCATE)")
            self.query(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[None]:
        """Reads that agree with each other, without waiting for any writer."""
        with self._lock, self._between("BEGIN"):
            yield

    def revision(self) -> tuple[int, int]:
        """Differs from an earlier value if anyone has written since."""
        with self._lock:
            return self.query("PRAGMA data_version")[0][0], self._connection.total_changes

    @property
    def _connection(self) -> sqlite3.Connection:
        if not self._is_open:
            self.open()
        assert self.files.connection
        return self.files.connection

    @contextlib.contextmanager
    def _synced(self) -> Iterator[None]:
        self.query("PRAGMA synchronous = FULL")
        try:
            with self.transaction():
                with self._translated_errors():
                    newest = self._check_mark(self._connection)
                yield
                changed = self.query(NEWEST_EVENT)[0][0]
            if changed > newest:  # with nothing written, nothing was synced
                self.files.set_mark(changed)
        finally:
            self._connection.execute("PRAGMA synchronous = NORMAL")

    def _check_mark(self, connection: sqlite3.Connection) -> int:
        mark = self.files.mark()  # first, as others may be adding to both
        newest: int = connection.execute(NEWEST_EVENT).fetchone()[0]
        if newest < mark:
            raise self.corrupt(f"its history ends at event {newest}, though it had reached {mark}")
        return newest

    @contextlib.contextmanager
    def _between(self, begin: str) -> Iterator[None]:
        try:
            self.query(begin)
            yield
            self.query("COMMIT")
        finally:
            if self._connection.in_transaction:
                self.query("ROLLBACK")

    def _version(self, connection: sqlite3.Connection) -> int:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > len(MIGRATIONS):
            self.files.leave_as_found()
            raise CorruptState(
                f"the journal {self.path} is from a newer muxcore (format {version}; this one "
                f"reads up to {len(MIGRATIONS)}). Upgrade muxcore, or set MUXCORE_STATE_DIR."
            )
        return version

    def _migrate(self, connection: sqlite3.Connection) -> None:
        # SQLite does not wait its turn when it switches to WAL, so first openers queue here.
        with file_lock(self.root / "migration.lock", Deadline().within(BUSY_SECONDS)):
            used = self.files.mark() or any(self.root.glob("launches/*"))
            if (version := self._version(connection)) <= 0 and (version or used):
                raise self.corrupt("it has lost its records of earlier launches")
            connection.execute("PRAGMA journal_mode = WAL")
            with connection:  # which commits, or rolls back
                connection.execute("BEGIN IMMEDIATE")
                schema.migrate(connection, version, self.root)

    @contextlib.contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._explain(error) from error
        except UnicodeDecodeError as error:  # in the text of SQLite's own complaint
            raise self.corrupt("its schema cannot be read") from error

    def _explain(self, error: sqlite3.Error) -> MuxcoreError:
        code = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
        if code.startswith(("BUSY", "PROTOCOL")):
            return Refused(
                f"the journal {self.path} has been busy for {BUSY_SECONDS} s. Look for a suspended "
                f"muxcore process; {hint('resume', '--takeover')} replaces a stuck driver."
            )
        if code.startswith(_UNWRITABLE) and code != "IOERR_SHORT_READ":
            return unwritable(self.path, error)
        if code.startswith(("CORRUPT", "NOTADB", "IOERR")) or self._is_damaged(error):
            return self.corrupt(str(error))
        return self.own_fault(str(error))

    def own_fault(self, cause: str) -> MuxcoreError:
        return MuxcoreError(
            f"muxcore made a mistake in using its journal: {cause}. This is a bug in muxcore, "
            f"and no sign of damage to {self.path}. Please report it."
        )

    def _is_damaged(self, error: sqlite3.Error) -> bool:
        """Damage can make any statement fail, so the journal is examined before it is blamed."""
        connection = self.files.connection
        if connection is None or isinstance(error, sqlite3.ProgrammingError):
            return False
        if str(error).startswith("Could not decode"):  # muxcore stores no such text
            return True
        try:
            is_sound = connection.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]
            return not (is_sound and schema.is_as_migrated(connection, self._version(connection)))
        except (sqlite3.DatabaseError, UnicodeDecodeError) as failure:
            return not getattr(failure, "sqlite_errorname", "").startswith("SQLITE_BUSY")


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
