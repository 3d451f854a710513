"""What muxcore remembers about a worktree.

It is kept in the repository, so it outlives `prune`, and every run and state directory shares it.
"""

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from muxcore.errors import BadInput, TimedOut
from muxcore.model import wire
from muxcore.model.keys import digest
from muxcore.system.deadline import Deadline
from muxcore.system.locks import file_lock
from muxcore.system.paths import storage_errors
from muxcore.worktrees.git import Repository

_FILE_CLOCK_LAG = 0.02  # the kernel stamps files by a clock that ticks less often


class Period(NamedTuple):
    began: float
    ended: float

    def covers(self, moment: float) -> bool:
        return self.began - _FILE_CLOCK_LAG <= moment <= self.ended


class SetupLaunch(NamedTuple):
    command: str  # a digest
    state_dir: str
    id: str


class Notes(NamedTuple):
    branch: str
    base: str | None = None  # the commit that its work starts from
    source: str | None = None  # the branch that the base was on
    target: str | None = None  # the branch that its work is to be merged into
    landed: tuple[str, ...] = ()  # the commits by which muxcore merged its work
    squashed: tuple[str, ...] = ()  # the branch's tips that some of those commits stand for
    is_new: bool = False  # muxcore made the branch, with no work on it
    refs: tuple[str, ...] = ()  # of the runs, jobs and launches that have used it
    state_dirs: tuple[str, ...] = ()  # and where they are recorded
    has_checks: bool = False  # the last job that worked in it had a `verify`

    # These start afresh whenever its directory is made.
    port: int | None = None
    making_since: float | None = None  # None once it is whole
    submodules: tuple[str, ...] = ()  # the commits that they were checked out at
    included: str | None = None  # a digest of the `.worktreeinclude` that was last followed
    setting_up: SetupLaunch | None = None  # until it is known to have passed
    set_up: tuple[str, ...] = ()  # digests of the commands that have passed
    tree_after_setup: str | None = None
    prepared: tuple[Period, ...] = ()  # when muxcore or `setup` was writing files there
    worked: tuple[Period, ...] = ()  # when a job's commands were
    set_aside: tuple[str, ...] = ()  # the files that were written during checks, and then undone
    last: str | None = None  # its branch's tip, once `clean` has begun to remove it
    is_cleaned: bool = False

    def of_branch(self) -> "Notes":
        """Without those that start afresh."""
        lasting = (self.branch, self.base, self.source, self.target, self.landed, self.squashed)
        return Notes(*lasting, self.is_new, self.refs, self.state_dirs, self.has_checks)


class Worktree:
    """The worktree that muxcore makes for a branch, whether it exists or not."""

    def __init__(self, repository: Repository, branch: str) -> None:
        self.repository, self.branch = repository, branch
        self.path = repository.home / branch
        self.in_use = f"worktree-{digest(branch)}"  # the name of a lock that keeps `clean` away
        self._file = _folder(repository.git_dir) / f"{digest(branch)}.json"

    @property
    def exists(self) -> bool:
        return (self.path / ".git").exists()

    def env(self) -> dict[str, str]:
        """The variables that its commands get."""
        return {"MUXCORE_PORT": str(port)} if (port := self.notes().port) else {}

    def notes(self) -> Notes:
        return _read(self._file) or Notes(self.branch)

    def note(self, **changes: Any) -> None:
        self._update(lambda notes: notes._replace(**changes))

    def note_more(self, **more: Iterable[object]) -> None:
        """Add to some of the lists whatever they lack."""

        def extended(notes: Notes) -> Notes:
            lists: Any = {k: (*dict.fromkeys((*getattr(notes, k), *v)),) for k, v in more.items()}
            return notes._replace(**lists)

        self._update(extended)

    def note_merge(self, target: str, commit: str) -> None:
        """`commit` has put the work so far on the target's first-parent line. Safe to repeat."""
        if commit not in (landed := self.notes().landed):
            self.note(base=commit, target=target, landed=(*landed, commit))

    @contextlib.contextmanager
    def if_unused(self) -> Iterator[bool]:
        """Hold its `in_use` lock. False if another holder has it."""
        with contextlib.ExitStack() as held:
            is_free = False
            with contextlib.suppress(TimedOut):
                held.enter_context(self.repository.locked(self.in_use, Deadline().within(0)))
                is_free = True
            yield is_free

    @contextlib.contextmanager
    def at_work(self) -> Iterator[None]:
        """The ignored files that are written meanwhile are no person's, so `clean` may go on."""
        began = time.time()
        try:
            yield
        finally:
            self.note_more(worked=[Period(began, time.time())])

    def _update(self, change: Callable[[Notes], Notes]) -> None:
        with storage_errors():
            self._file.parent.mkdir(parents=True, exist_ok=True)
        with file_lock(self._file.with_suffix(".lock"), Deadline().within(60)):
            if (after := change(before := self.notes())) == before:
                return
            with storage_errors(), (draft := self._file.with_suffix(".new")).open("w") as file:
                json.dump(wire.to_plain(after), file)
                file.flush()
                os.fsync(file.fileno())
                draft.replace(self._file)


def known(git_dir: Path) -> list[Notes]:
    found = filter(None, map(_read, _folder(git_dir).glob("*.json")))
    return sorted(found, key=lambda notes: notes.branch)


def _folder(git_dir: Path) -> Path:
    return git_dir / "muxcore" / "worktrees"


def _read(file: Path) -> Notes | None:
    try:
        notes: Notes = wire.from_plain(Notes, json.loads(file.read_bytes()))
    except FileNotFoundError:
        return None
    except (OSError, ValueError, BadInput) as error:
        raise BadInput(f"{file} cannot be read ({error}). Mend it, or delete it.") from None
    return notes
