"""The merge queue beside a plain shell loop, and at ten times the usual size."""

import contextlib
import os
from collections.abc import Iterator

from stage import Stage, compared, cost, grown, run, stage

LOOP = 'for branch; do git merge -q --no-ff --no-edit "$branch" && {} || exit; done'
USUAL = int(os.environ.get("BRANCHES", "20"))

JOBS = """parallel = 4
[[job]]
each = {items}
name = "j{{item}}"
worktree = "j{{item}}"
cwd = "project"
[[job.step]]
name = "work"
command = "date > $MUXCORE_JOB && git add . && git commit -qm $MUXCORE_JOB"
"""


def make_plan(here: Stage, count: int) -> str:
    """Of jobs that each leave a commit to merge."""
    here.sandbox.write(".gitconfig", "[user]\nname = Bench\nemail = bench@example.invalid\n")
    run("git", "init", "-qb", "main", "project")
    run("git", "-C", "project", "commit", "-q", "--allow-empty", "-m", "First")
    return str(here.sandbox.write("plan.toml", JOBS.format(items=list(range(count)))))


def costs(count: int, check: str, *, by_hand: bool = False) -> list[tuple[float, float]]:
    """Of running the jobs, and of merging them."""
    with stage() as here:
        plan = make_plan(here, count)
        running = cost("muxcore", "run", plan)
        loop = ["sh", "-c", LOOP.format(check), "sh", *(f"j{number}" for number in range(count))]
        with contextlib.chdir("project"):
            merging = cost(*(loop if by_hand else ["muxcore", "merge", plan, "--verify", check]))
        assert run("git", "-C", "project", "rev-list", "--count", "--merges", "main") == str(count)
        return [running, merging]


def merges() -> Iterator[str]:
    ours, theirs = (costs(USUAL, "sleep 1", by_hand=way)[1][0] for way in (False, True))
    yield compared(f"merging {USUAL} branches", ours, "a shell loop", theirs, "s")
    few, many = costs(USUAL, "true"), costs(10 * USUAL, "true")  # a slow check would hide growth
    for verb, usual, tenfold in zip(("running", "merging"), few, many, strict=True):
        yield grown(f"{verb} {USUAL} and {10 * USUAL} jobs in worktrees", usual, tenfold)
