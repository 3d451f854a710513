"""Removes a worktree and its branch, but only with proof that no work goes with them.

The directory is first renamed, in one step, so a crash leaves either all of it or rubbish. The next
`clean` does whatever is left.
"""

import contextlib
import filecmp
import os
import shlex
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from muxcore.context import Context
from muxcore.errors import BadInput, TimedOut
from muxcore.hints import hint
from muxcore.model.work import KeptWorktree, RemovedWorktree, WhyStays
from muxcore.worktrees import changes, contents, landing, making
from muxcore.worktrees.git import Checkout, Git, Repository
from muxcore.worktrees.making import some
from muxcore.worktrees.notes import Notes, Worktree, known


class Stays(Exception):
    """Why a worktree is kept. The text follows "it is kept because", and says how to go on."""

    def __init__(self, reason: WhyStays, detail: str, files: list[str] | None = None) -> None:
        self.reason, self.detail, self.files = reason, detail, tuple(files or ())


def clean(
    context: Context, worktree: Worktree, check_unused: Callable[[Worktree], None]
) -> RemovedWorktree | KeptWorktree | None:
    """None if it had gone already. `check_unused` raises `Stays` for a job or a launch."""
    # git must not be run from the directory that goes.
    repository = Repository.of_git_dir(worktree.repository.git_dir)
    worktree = Worktree(repository, worktree.branch)
    facts = (worktree.branch, str(worktree.path))
    try:
        with repository.locked(making.LOCK, context.deadline), contextlib.ExitStack() as held:
            held.enter_context(repository.locked(making.CLEANING_LOCK, context.deadline))
            if not held.enter_context(worktree.if_unused()):
                raise Stays("in_use", "a launch or a merge is at work in it. Let that finish.")
            if not is_left(worktree):
                return None
            ignored = []
            if not worktree.notes().is_cleaned:
                check_unused(worktree)
                ignored = _remove(context, worktree)
        _empty_trash(worktree)  # that is slow, and needs no lock
        _remove_empty_folders(context, worktree)
    except Stays as why:
        return KeptWorktree(*facts, why.reason, why.detail, why.files)
    except TimedOut:
        raise
    except (BadInput, OSError) as error:
        return KeptWorktree(*facts, "failed", f"{str(error).rstrip('.')}. Put that right.")
    return RemovedWorktree(*facts, tuple(ignored))


def is_left(worktree: Worktree) -> bool:
    """Whether there is anything of it for `clean` to see to."""
    return not worktree.notes().is_cleaned or _trash(worktree).exists()


def _remove(context: Context, worktree: Worktree) -> list[str]:
    """Returns the ignored files that its jobs' commands had left."""
    repository, branch, path = worktree.repository, worktree.branch, worktree.path
    git, checkouts, tip = repository.git, repository.checkouts(), repository.tip(branch)
    own = _own_checkout(worktree, checkouts)
    is_there = own is not None and path.exists()
    if is_there:
        _check_committed(git.at(path), f"Merge them with {hint('merge', str(path))}")
    holders = [_holder(worktree, each) for each in dict.fromkeys([tip, own and own.head]) if each]
    ignored = _check_files(worktree, git.at(path)) if is_there else []
    if ignored:
        context.report(f"{branch}: deleting the ignored files of its job: {some(ignored)}")
    merged_into = next(filter(None, holders), "").partition("refs/heads/")[2]
    notes = worktree.notes()
    worktree.note(last=tip or notes.last, target=notes.target or merged_into or None)
    if is_there:
        _empty_trash(worktree)  # of an earlier crash
        path.rename(_trash(worktree))
    if own:
        git("worktree", "remove", "--force", str(path))
    if tip and not _is_trunk(worktree):
        git("update-ref", "-d", f"refs/heads/{branch}", tip)  # which fails if it has moved
        git.run("config", "--remove-section", f"branch.{branch}")
    worktree.note(is_cleaned=True)
    return ignored


def _remove_empty_folders(context: Context, worktree: Worktree) -> None:
    """Those that held it. A home that a person has made a link to is theirs, and stays."""
    repository = worktree.repository
    with repository.locked(making.LOCK, context.deadline):  # git may be about to fill one
        for folder in worktree.path.parents[: worktree.branch.count("/") + repository.owns_home]:
            with contextlib.suppress(OSError):
                folder.rmdir()


def _own_checkout(worktree: Worktree, checkouts: list[Checkout]) -> Checkout | None:
    own = next((each for each in checkouts if each.path == worktree.path), None)
    for other in checkouts:
        if other != own and other.branch == worktree.branch:
            raise Stays("in_use", f"its branch is checked out in {other.path}. Switch that away.")
        if other != own and other.path.is_relative_to(worktree.path) and other.path.exists():
            raise Stays("in_use", f"it holds another worktree, {other.path}. Remove that first.")
    if own and own.lock is not None:
        unlock = _command("git", "-C", own.path, "worktree", "unlock", own.path)
        raise Stays("in_use", f"git has it locked ({own.lock or 'for no reason'}). See {unlock}")
    if own and worktree.path.exists() and not worktree.exists:
        raise BadInput(f"{worktree.path} has lost its .git file. Try `git worktree repair`")
    return own


def _check_committed(git: Git, to_keep: str = "Commit and merge them") -> None:
    status = _command("git", "-C", git.directory, "status")
    if git.under_way():
        raise Stays("uncommitted", f"a merge or a rebase is under way in it. See {status}")
    words = ("--porcelain", "-z", "--no-renames", "--untracked-files=normal")
    changed = [entry[3:] for entry in git.entries("status", *words, "--ignore-submodules=none")]
    if changed := changed or changes.hidden_edits(git):
        advice = f"{to_keep}, or discard them. See {status}"
        raise Stays("uncommitted", f"it has uncommitted files: {some(changed)}. {advice}", changed)


def _holder(worktree: Worktree, commit: str) -> str | None:
    """The target that has the commit's work. None if there is no work."""
    git, notes, targets = worktree.repository.git, worktree.notes(), landing.targets(worktree)
    if notes.is_new and commit == notes.base and not notes.landed:
        holders = git("for-each-ref", "--format=%(refname)", "--contains", commit).splitlines()
        if set(holders) - {f"refs/heads/{worktree.branch}"}:
            return None
    for target in targets:
        if landing.has_landed(git, commit, target):
            return target
    name = targets[0].split("/", 2)[2] if targets else "another branch"
    lacking = git("rev-list", "--count", commit, "--not", *targets[:1])
    where = ("git", "-C", git.directory)
    discard = _command(*where, "worktree", "remove", worktree.path)
    delete = _command(*where, "branch", "-D", worktree.branch)
    raise Stays(
        "unmerged",
        f"it has {lacking} commit(s) whose work is not in {name}. Merge them with "
        f"{hint('merge', str(worktree.path))}. To give them up, and its ignored files too: "
        f"{discard}, then {delete}",
    )


def _check_files(worktree: Worktree, git: Git) -> list[str]:
    """Raises `Stays` for what only a person can judge. Returns what its jobs' commands left."""
    notes, of_jobs, of_others = worktree.notes(), dict[str, None](), []
    submodules = list(contents.checked_out(git, worktree.repository.git_dir))
    for inner, git_dir in submodules:
        _check_committed(inner)
        _check_submodule(inner, git_dir, notes)
    for each in (git, *(inner for inner, _ in submodules)):
        words = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
        for entry in each.entries("ls-files", *words):
            top = Path(each.directory, entry)
            for file, changed_at in _files(top):
                if any(period.covers(changed_at) for period in notes.worked):
                    of_jobs[os.path.relpath(top, worktree.path)] = None
                elif not any(period.covers(changed_at) for period in notes.prepared):
                    of_others.append(os.path.relpath(file, worktree.path))
    if names := sorted(name for name in set(of_others) if not _is_a_copy(worktree, name)):
        delete = _command("git", "-C", worktree.path, "clean", "-ffdX")
        raise Stays(
            "ignored_files",
            f"it has ignored files that no job or `setup` wrote: {some(names)}. Move them away, or "
            f"delete all its ignored files with {delete}, and clean again.",
            names,
        )
    return list(of_jobs)


def _is_a_copy(worktree: Worktree, name: str) -> bool:
    """Whether the main checkout has the same file, such as an `.env` that was copied by hand."""
    original = Path(os.path.realpath(Path(worktree.repository.cwd, name)))
    with contextlib.suppress(OSError):
        is_outside = not original.is_relative_to(worktree.repository.home)
        return is_outside and filecmp.cmp(original, worktree.path / name, shallow=False)
    return False


def _files(path: Path) -> Iterator[tuple[str, float]]:
    """Each file that would be lost, and when it was last written or moved. No copy keeps that."""
    is_folder = path.is_dir() and not path.is_symlink()
    walk = os.walk(path, onerror=_fail) if is_folder else [(str(path.parent), [], [path.name])]
    for folder, _, names in walk:
        for file in (os.path.join(folder, name) for name in names):
            # Package managers link files from their caches, and each new link changes the time.
            if (facts := os.lstat(file)).st_nlink == 1:
                yield file, facts.st_ctime


def _fail(error: OSError) -> None:
    raise error  # what cannot be read cannot be judged


def _check_submodule(git: Git, git_dir: Path, notes: Notes) -> None:
    """A submodule's own commits are stored with the worktree, and would go with it."""
    tips = ("--ignore-missing", "HEAD", "refs/stash", "--branches")
    for commit in git("rev-list", *tips, "--not", "--remotes", *notes.submodules).split():
        if not ((git_dir / "HEAD").exists() and git.at(git_dir).commit(commit)):
            detail = f"its submodule {git.directory} has commits that exist nowhere else."
            raise Stays("unmerged", f"{detail} Push them.")


def _is_trunk(worktree: Worktree) -> bool:
    """Such a branch has nothing of its own just after a merge, and is still wanted."""
    notes = worktree.notes()
    others = {each.target for each in known(worktree.repository.git_dir) if not each.is_cleaned}
    return worktree.branch in others or (not notes.is_new and worktree.branch in landing.TRUNKS)


def _trash(worktree: Worktree) -> Path:
    return worktree.repository.home / f".removing-{worktree.in_use}"


def _empty_trash(worktree: Worktree) -> None:
    trash = _trash(worktree)
    shutil.rmtree(trash, ignore_errors=True)
    for folder, inner, _ in os.walk(trash):  # some tools leave directories that are read-only
        for path in (Path(folder, name) for name in (".", *inner)):
            if not path.is_symlink():
                path.chmod(0o700)
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(trash)


def _command(*words: str | Path) -> str:
    return f"`{shlex.join(map(str, words))}`"
