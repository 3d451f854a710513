"""The merge queue beside a plain shell loop, with a check that lasts a second."""

import os
import subprocess
import time
from collections.abc import Iterator

from stage import Stage, compared, run, stage

import muxcore

CHECK = "sleep 1"
LOOP = f'for branch; do git merge -q --no-ff --no-edit "$branch" && {CHECK} || exit; done'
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


def make_branches(here: Stage, count: int) -> str:
    """Finished jobs, each with a commit to merge. Gives their plan."""
    here.sandbox.write(".gitconfig", "[user]\nname = Bench\nemail = bench@example.invalid\n")
    run("git", "init", "-qb", "main", "project")
    run("git", "-C", "project", "commit", "-q", "--allow-empty", "-m", "First")
    plan = str(here.sandbox.write("plan.toml", JOBS.format(items=list(range(count)))))
    assert muxcore.run(plan).state == "done"
    return plan


def seconds_to_merge(count: int, *, by_hand: bool = False) -> float:
    with stage() as here:
        plan = make_branches(here, count)
        loop = ["sh", "-c", LOOP, "sh", *(f"j{number}" for number in range(count))]
        command = loop if by_hand else ["muxcore", "merge", plan, "--verify", CHECK]
        began = time.perf_counter()
        subprocess.run(command, cwd="project", check=True, capture_output=True)
        spent = time.perf_counter() - began
        assert run("git", "-C", "project", "rev-list", "--count", "--merges", "main") == str(count)
        return spent


def merges() -> Iterator[str]:
    ours, theirs = seconds_to_merge(USUAL), seconds_to_merge(USUAL, by_hand=True)
    yield compared(f"merging {USUAL} branches", ours, "a shell loop", theirs, "s")
    many = seconds_to_merge(10 * USUAL)
    yield compared(f"merging {10 * USUAL} branches", many, str(USUAL), ours, "s")
