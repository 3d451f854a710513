"""The one way to run the user's git, with their settings, identity and hooks."""

import contextlib
import fcntl
import functools
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, NamedTuple

from muxcore.errors import BadInput, TimedOut
from muxcore.system.deadline import Deadline
from muxcore.system.locks import try_lock
from muxcore.system.processes import server_environment

# git sets these for a hook, from which muxcore may be called.
_POINT_ELSEWHERE = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
# Looking takes no lock that could fail a person's own git, and nobody is there to be asked.
_UNATTENDED = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
_HOME = ".worktrees"  # the suffix of the directory that holds a repository's worktrees
_UNDER_WAY = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "MERGE_HEAD": "merge",
}


class GitFailed(BadInput):
    """git refused, or could not be run."""


class Result(NamedTuple):
    status: int
    output: str  # less its last newline
    errors: str

    def failure(self) -> GitFailed:
        said = " ".join((self.errors or self.output).split())[-500:]
        return GitFailed(f"git says: {said or f'status {self.status}'}")


class Difference(NamedTuple):
    """A file that differs between two trees."""

    status: str  # A, C, D, M, R or T
    path: str
    old_path: str
    mode: str  # the new one

    @property
    def is_submodule(self) -> bool:
        return self.mode == "160000"


class Git(NamedTuple):
    """git in one directory: `git("rev-parse", "HEAD")` is its output, or raises `GitFailed`."""

    directory: str | Path
    locks: tuple[int, ...] = ()  # git inherits them, so one that outlives muxcore is waited for
    env: Mapping[str, str] = {}

    def __call__(self, *words: str, stdin: str = "") -> str:
        if (result := self.run(*words, stdin=stdin)).status:
            raise result.failure()
        return result.output

    def run(self, *words: str, stdin: str = "", into: IO[bytes] | None = None) -> Result:
        """For a command that may fail. With `into`, its output goes to that file."""
        # Files, because a pipe would end git along with muxcore, and a hook could hold it open.
        with contextlib.ExitStack() as stack:
            try:
                given, output, errors = (
                    stack.enter_context(tempfile.TemporaryFile()) for _ in "012"
                )
                given.write(os.fsencode(stdin))
                given.seek(0)
                status = subprocess.run(
                    ["git", "-C", str(self.directory), *words],
                    stdin=given,
                    stdout=into or output,
                    stderr=errors,
                    env={**environment(), **_UNATTENDED, **self.env},
                    pass_fds=self.locks,
                    start_new_session=True,  # Ctrl-C drains the driver, and must spare this
                ).returncode
            except OSError as error:
                raise GitFailed(f"git cannot be run: {error.strerror}") from None
            return Result(status, _text(output), _text(errors))

    def at(self, directory: str | Path) -> "Git":
        return self._replace(directory=directory)

    def holds(self, *words: str) -> bool:
        """The answer of a command that says yes with status 0, and no with status 1."""
        if (result := self.run(*words)).status not in (0, 1):
            raise result.failure()
        return result.status == 0

    def entries(self, *words: str, stdin: str = "") -> list[str]:
        """The output of a command that was given `-z`."""
        return self(*words, stdin=stdin).split("\0")[:-1]

    def commit(self, revision: str) -> str | None:
        """The commit's id, if there is one. Name a branch in full, as a tag may have its name."""
        if "\0" in revision:
            return None
        words = ("rev-parse", "--quiet", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        result = self.run(*words)
        return result.output if result.status == 0 and result.output.isalnum() else None

    def is_ancestor(self, earlier: str, later: str) -> bool:
        """Also true of a commit and itself. False if either does not exist."""
        return self.run("merge-base", "--is-ancestor", earlier, later).status == 0

    def differences(self, old: str, new: str, *options: str) -> list[Difference]:
        words = ("diff-tree", "-r", "-z", "--ignore-submodules=none", *options, old, new)
        found, entries = [], iter(self.entries(*words) if old != new else ())
        for entry in entries:
            (_, mode, _, _, status), old_path = entry.split(), next(entries)
            path = next(entries) if status[0] in "CR" else old_path
            found.append(Difference(status[0], path, old_path, mode))
        return found

    def records(self) -> Path:
        """The directory in which git keeps this checkout's own state."""
        with contextlib.suppress(OSError):  # a worktree's .git names it, which spares a process
            link = os.fsdecode(Path(self.directory, ".git").read_bytes())
            return Path(self.directory, link.removeprefix("gitdir: ").rstrip("\r\n"))
        return Path(self("rev-parse", "--absolute-git-dir"))

    def under_way(self) -> str | None:
        """What has been left half done in this checkout, such as "rebase"."""
        records = self.records()
        return next((what for name, what in _UNDER_WAY.items() if (records / name).exists()), None)


class Checkout(NamedTuple):
    """What git has on record of a worktree, whose directory may be gone."""

    path: Path
    branch: str | None
    lock: str | None  # the reason, which may be empty
    head: str | None = None


class Repository:
    """The repository that a directory is in. Raises `BadInput` if there is none."""

    def __init__(self, cwd: str) -> None:
        cwd = _outlasting(cwd)
        self.cwd, self.git = cwd, Git(cwd)
        try:
            git_dir = self.git("rev-parse", "--git-common-dir")
        except GitFailed as error:
            advice = "Set `cwd` to one"
            raise BadInput(f"{cwd} is in no usable git repository ({error}). {advice}.") from None
        self.git_dir = Path(cwd, git_dir).resolve()  # the one that all its worktrees share
        # Named after the main checkout, so that it is the same from any worktree.
        main = self.git_dir.parent if self.git_dir.name == ".git" else self.git_dir
        if submodule_of := next((up.parent for up in main.parents if up.name == ".git"), None):
            main = Path(f"{submodule_of}-{main.name}")
        self.home = Path(f"{main}{_HOME}").resolve()  # of the worktrees that muxcore makes
        self.owns_home = not os.path.islink(f"{main}{_HOME}")

    @classmethod
    def of_git_dir(cls, git_dir: Path) -> "Repository":
        """Seen from its main checkout, which outlasts any worktree."""
        return cls(str(git_dir.parent if git_dir.name == ".git" else git_dir))

    def checkouts(self) -> list[Checkout]:
        """The main one is first."""
        found = []
        for block in self.git("worktree", "list", "--porcelain").strip("\n").split("\n\n"):
            facts = dict(line.partition(" ")[::2] for line in block.split("\n"))
            branch = facts.get("branch", "").removeprefix("refs/heads/") or None
            head = facts["HEAD"] if facts.get("HEAD", "").strip("0") else None
            found.append(Checkout(Path(facts["worktree"]), branch, facts.get("locked"), head))
        return found

    def tip(self, branch: str) -> str | None:
        return self.git.commit(f"refs/heads/{branch}")

    def lock_file(self, name: str) -> Path:
        return self.git_dir / f"muxcore-{name}.lock"

    @contextlib.contextmanager
    def locked(self, name: str, deadline: Deadline) -> Iterator[None]:
        """Hold a lock that all processes share, as does `self.git`. Raises `TimedOut`."""
        path = self.lock_file(name)
        while (lock := try_lock(path)) is None:
            if deadline.over:
                raise TimedOut(f"another process holds {path}. Try again when it has finished.")
            deadline.pause(0.05)
        before, self.git = self.git, self.git._replace(locks=(*self.git.locks, lock))
        try:
            yield
        finally:
            self.git = before
            fcntl.flock(lock, fcntl.LOCK_UN)  # a hook may have left a process that shares it
            os.close(lock)


def _outlasting(cwd: str) -> str:
    """A job may have been added from a worktree that `clean` has removed since."""
    homes = (str(up) for up in Path(cwd).parents if up.name.endswith(_HOME))
    return cwd if os.path.exists(cwd) else next(homes, cwd).removesuffix(_HOME)


def require(oldest: tuple[int, int], feature: str) -> None:
    """Refuse a feature that the user's git is too old for."""
    if (found := version()) < oldest:
        needed, has = (".".join(map(str, each)) for each in (oldest, found))
        raise BadInput(f"{feature} needs git {needed} or later, and this is {has}. Upgrade git.")


def version() -> tuple[int, ...]:
    return _version(os.environ.get("PATH"))


@functools.cache
def _version(_search_path: str | None) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", Git("/")("--version"))[:2]))


def pager() -> str:
    """The shell command through which `git diff` would show its output here."""
    git = Git(".")
    own, as_switch = (git.run("config", *kind, "pager.diff") for kind in ((), ("--bool",)))
    if own.status or as_switch.output == "true":
        return git("var", "GIT_PAGER") or "cat"
    is_off = as_switch.output == "false"
    return ("" if is_off else os.environ.get("GIT_PAGER", own.output)) or "cat"


def environment() -> dict[str, str]:
    return {k: v for k, v in server_environment().items() if k not in _POINT_ELSEWHERE}


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return os.fsdecode(file.read()).removesuffix("\n")
