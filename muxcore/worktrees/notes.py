"""What muxcore remembers about a worktree.

It is kept in the repository, so it outlives `prune`, and every run and state directory shares it.
"""

import contextlib
import hashlib
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from muxcore.errors import BadInput
from muxcore.system.deadline import Deadline
from muxcore.system.locks import file_lock
from muxcore.worktrees.git import Repository


class Notes(NamedTuple):
    branch: str
    base: str | None = None  # the commit that its work starts from
    target: str | None = None  # the branch that its work is meant for
    landed: tuple[str, ...] = ()  # the commits by which muxcore merged its work
    last: str | None = None  # its branch's tip, once `clean` has begun to remove it


class Worktree:
    """The worktree that muxcore makes for a branch, whether it exists or not."""

    def __init__(self, repository: Repository, branch: str) -> None:
        self.repository, self.branch = repository, branch
        self.path = repository.home / branch
        self._file = _folder(repository) / f"{hashlib.sha256(os.fsencode(branch)).hexdigest()}.json"

    @property
    def exists(self) -> bool:
        return (self.path / ".git").exists()

    def notes(self) -> Notes:
        return _read(self._file) or Notes(self.branch)

    def note(self, **changes: Any) -> Notes:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        with file_lock(self._file.with_name("lock"), Deadline().within(60)):
            notes, draft = self.notes()._replace(**changes), self._file.with_suffix(".new")
            with draft.open("w") as file:
                json.dump(notes._asdict(), file)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._file)
        return notes

    def note_merge(self, target: str, commit: str) -> None:
        """`commit` has put the work so far on the target's first-parent line. Safe to repeat."""
        if commit not in (landed := self.notes().landed):
            self.note(base=commit, target=target, landed=(*landed, commit))


def known(repository: Repository) -> list[Notes]:
    return [notes for file in _folder(repository).glob("*.json") if (notes := _read(file))]


def _folder(repository: Repository) -> Path:
    return repository.git_dir / "muxcore" / "worktrees"


def _read(file: Path) -> Notes | None:
    try:
        with contextlib.suppress(FileNotFoundError):
            found = json.loads(file.read_bytes())
            given = {name: found[name] for name in Notes._fields if name in found}
            lists: Any = {name: tuple(v) for name, v in given.items() if isinstance(v, list)}
            return Notes(**given | lists)
    except (OSError, ValueError, TypeError) as error:
        raise BadInput(f"{file} cannot be read ({error}). Mend it, or delete it.") from None
    return None
