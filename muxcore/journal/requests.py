"""Request keys: the one record of what each keyed request has done.

A request calls `find` and `claim` in the transaction of its effect. A repeat then finds the claim,
and reports on that effect without having another. The claim is deleted when its owner is pruned.

Typing at a pane and driving a run are effects that no transaction can hold. Such a request takes
its key's `turn` as well, so that a repeat waits until the first request has ended or died.
"""

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

from muxcore.errors import Refused, StorageError, TimedOut
from muxcore.journal.database import Journal
from muxcore.model import wire
from muxcore.model.keys import RequestKey, digest
from muxcore.system.deadline import Deadline
from muxcore.system.locks import is_locked, try_lock
from muxcore.system.paths import storage_errors
from muxcore.system.processes import ProcessId

T = TypeVar("T")

_THE_KEY = "verb = ? AND key = ? AND scope = ?"
_TURNS_KEPT_FOR = 24 * 3600


class Claim(NamedTuple):
    owner: str  # the id of a launch or a run, or RUN:JOB
    message: str | None  # the id of the message that the request sends
    outcome: str | None  # None until `finish`; then its error's text, or "" for none


def peek(journal: Journal, key: RequestKey) -> Claim | None:
    """The key's claim, whichever request made it."""
    sql = f"SELECT owner, message, outcome FROM requests WHERE {_THE_KEY}"
    return next(map(Claim._make, journal.query(sql, *key.identity)), None)


def find(journal: Journal, key: RequestKey | None) -> Claim | None:
    """The claim of the request that this one repeats. Raises `Refused` if the two differ."""
    if key is None:
        return None
    sql = f"SELECT fingerprint, owner, message, outcome FROM requests WHERE {_THE_KEY}"
    for stored, *fields in journal.query(sql, *key.identity):
        found = Claim(*fields)
        try:
            earlier = dict(json.loads(stored))
        except (ValueError, TypeError) as error:
            raise journal.corrupt(f"a key of {found.owner} cannot be read") from error
        for part, value in key.fingerprint.items():
            if earlier.get(part, value) != value:  # another version may know other parts
                raise misused(key, found.owner, part)
        return found
    return None


def misused(key: RequestKey, owner: str, part: str) -> Refused:
    return Refused(
        f"the key {key.text!r} belongs to a request for {owner}, which had another {part}. "
        "Nothing was done. Choose another key."
    )


def claim(journal: Journal, key: RequestKey | None, owner: str, message: str | None = None) -> None:
    if key:
        sql = "INSERT INTO requests VALUES (?, ?, ?, ?, ?, ?, NULL)"
        with journal.transaction():
            journal.query(sql, *key.identity, json.dumps(key.fingerprint), owner, message)


def finish(journal: Journal, key: RequestKey, error: str = "") -> None:
    with journal.transaction():
        journal.query(f"UPDATE requests SET outcome = ? WHERE {_THE_KEY}", error, *key.identity)


def release(journal: Journal, key: RequestKey) -> None:
    """For a request that is known to have had no effect."""
    with journal.transaction():
        journal.query(f"DELETE FROM requests WHERE {_THE_KEY}", *key.identity)


def scopes(journal: Journal, key: RequestKey) -> list[str]:
    """The runs in which a key that is given to several at once has been claimed."""
    sql = "SELECT scope FROM requests WHERE verb = ? AND key = ? AND scope != '' ORDER BY rowid"
    return [scope for (scope,) in journal.query(sql, *key.identity[:2])]


def forget(journal: Journal, owner: str) -> None:
    """For the writer. A run takes the keys of its jobs with it."""
    sql = "DELETE FROM requests WHERE owner = ? OR owner > ? AND owner < ?"
    journal.query(sql, owner, *((owner, owner) if ":" in owner else (f"{owner}:", f"{owner};")))


@contextlib.contextmanager
def turn(root: Path, key: RequestKey | None, deadline: Deadline) -> Iterator[None]:
    """Hold a lock that is the key's alone. Its file names the holder, and goes with the lock."""
    if key is None:
        yield
        return
    path = _turn_file(root, key)
    with storage_errors():
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(mode=0o700, exist_ok=True)
    while (descriptor := _lock_if_present(path)) is None:
        if deadline.over:
            raise TimedOut(f"an earlier request with the key {key.text!r} is still under way.")
        deadline.pause(0.02)
    try:
        with storage_errors():
            os.write(descriptor, str(ProcessId.of(os.getpid())).ljust(128).encode())
        yield
    finally:
        path.unlink(missing_ok=True)
        os.close(descriptor)


def once(
    journal: Journal,
    key: RequestKey | None,
    deadline: Deadline,
    kind: type[T],
    work: Callable[[], T],
) -> T:
    """For work that belongs to no one launch or run. A repeat gets the stored result."""
    with turn(journal.root, key, deadline):
        if (earlier := find(journal, key)) and earlier.outcome:
            stored: T = wire.from_plain(kind, json.loads(earlier.outcome))
            return stored
        result = work()
        if key:
            with journal.transaction():
                claim(journal, key, key.verb)
                finish(journal, key, json.dumps(wire.to_plain(result)))
    return result


def holder(root: Path, key: RequestKey) -> ProcessId | None:
    """The process whose turn it is."""
    with contextlib.suppress(OSError, ValueError):
        if is_locked(path := _turn_file(root, key)):
            return ProcessId.parse(path.read_text().strip())
    return None


def is_overtaken(root: Path, key: RequestKey, attempt: int) -> bool:
    """Note this attempt at a request, in its turn. True if a later attempt has arrived first."""
    path = _turn_file(root, key)
    if attempt:
        with storage_errors():
            path.with_suffix(f".{attempt}").touch()
    return any(int(each.suffix[1:]) > attempt for each in path.parent.glob(f"{path.name}.*"))


def remove_old_turns(root: Path) -> None:
    """The files that killed holders have left, and the notes of attempts."""
    for path in root.glob("turns/*"):
        with contextlib.suppress(FileNotFoundError, StorageError):
            is_old = path.stat().st_mtime < time.time() - _TURNS_KEPT_FOR
            if is_old and (descriptor := _lock_if_present(path)) is not None:
                path.unlink()
                os.close(descriptor)


def _turn_file(root: Path, key: RequestKey) -> Path:
    return root / "turns" / digest((key.verb, key.text))


def _lock_if_present(path: Path) -> int | None:
    """A lock on a file that its last holder has just deleted would keep nobody out."""
    while (descriptor := try_lock(path)) is not None and not os.fstat(descriptor).st_nlink:
        os.close(descriptor)
    return descriptor
