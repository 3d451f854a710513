"""Tells whether a branch's work has reached its target, by a merge, a squash or a rebase."""

from muxcore.worktrees.git import Git, require
from muxcore.worktrees.notes import Worktree

TRUNKS = ("main", "master", "trunk", "develop")
_MOST_PATHS, _MOST_COMMITS = 1000, 200  # in the search of a target's history


def targets(worktree: Worktree) -> list[str]:
    """The refs that its work may be meant for, the likeliest first.

    That is the branch that it merges into. With none, it is the branch that it started from, that
    of the main checkout, or the trunk. A pull request is merged into their upstreams.
    """
    repository, notes = worktree.repository, worktree.notes()
    listing = repository.git(
        "for-each-ref", "--format=%(refname) %(upstream) %(symref)", "refs/heads", "refs/remotes"
    )
    rows = (line.split(" ") for line in listing.splitlines())
    refs = {name: upstream or symbolic for name, upstream, symbolic in rows}
    likely = [f"refs/heads/{notes.target}"]
    if not notes.target or likely[0] not in refs:
        names = (notes.source, repository.checkouts()[0].branch, *TRUNKS)
        likely = [f"refs/heads/{name}" for name in names if name]
        likely.append(refs.get("refs/remotes/origin/HEAD", ""))
    found = dict.fromkeys(each for ref in likely for each in (ref, refs.get(ref, "")))
    # Its own branch proves nothing, and neither does a copy of that which has been pushed.
    return [ref for ref in found if ref in refs and _branch_of(ref) != worktree.branch]


def _branch_of(ref: str) -> str:
    return ref.split("/", 3 if ref.startswith("refs/remotes/") else 2)[-1]


def has_landed(git: Git, commit: str, target: str) -> bool:
    """True if merging it would add nothing to the target, or would have at some earlier point."""
    if git.is_ancestor(commit, target):
        return True
    if not (fork := git.run("merge-base", commit, target).output):
        return False
    require((2, 38), "telling whether a branch was squashed or rebased")
    # A user's own merge driver may well resolve a file by dropping the branch's side.
    drivers = git.run("config", "--name-only", "--get-regexp", r"^merge\..*\.driver$").output
    plain = [word for name in drivers.splitlines() for word in ("-c", f"{name}=false")]

    def adds_nothing(to: str) -> bool:
        merged = git.run(*plain, "merge-tree", "--write-tree", to, commit)
        return merged.status == 0 and merged.output == git("rev-parse", f"{to}^{{tree}}")

    if adds_nothing(target):
        return True
    # The target may have changed the same lines again since.
    paths = git.entries("diff-tree", "-r", "-z", "--name-only", fork, commit)[:_MOST_PATHS]
    chosen = (f":(top,literal){path}" for path in paths)
    history = git("rev-list", "--reverse", f"{fork}..{target}", "--", *chosen).split()
    return any(map(adds_nothing, history[:_MOST_COMMITS]))
