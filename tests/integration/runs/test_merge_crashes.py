"""Whenever the driver dies, each job lands once and green, and a person's checkout stays theirs."""

import itertools
import json
import random
import signal
import subprocess
import threading

from support.harness import FAULTY, FULL
from support.plans import commit, step
from support.project import Project

# It fails unless every job in the tree has both of its files. It also leaves a mess.
CHECK = (
    'for job in job-*; do [ -e "twin-$job" ] || exit 1; done; '
    "[ ! -e junk ] && touch junk && echo checked >> tracked"
)


class Person(threading.Thread):
    """Edits one file without a break, and commits another, once for each merge."""

    def __init__(self, project):
        super().__init__(daemon=True)
        self.project, self.stop, self.edits, self.commits = project, threading.Event(), 0, 0

    def run(self):
        chance, path = random.Random(1), self.project.path
        while not self.stop.wait(chance.uniform(0, 0.2)):
            self.edits += 1
            with open(path / "draft", "a") as draft:
                draft.write("x")
            if self.commits <= len(list(path.glob("job-*"))) and chance.random() < 0.3:
                (path / "diary").write_text(f"day {self.commits}")
                # Either command fails, harmlessly, if it meets the moment of a merge.
                words = "git add diary && git commit -qm Diary"
                done = subprocess.run(words, shell=True, cwd=path, capture_output=True)
                self.commits += done.returncode == 0


def merge_batch(project, harness, points):
    """One job for each point. Returns those of the points that no merge reached."""
    victims = {f"job-{point}": point for point in points}
    jobs = [
        project.job(name, step("s", f"touch {name} twin-{name}", verify=CHECK), squash=n % 3 == 0)
        for n, name in enumerate(victims)
    ]
    plan = harness.plan(*jobs, parallel=4, file=f"{points[0]}.toml")
    file = harness.sandbox.write("victims", json.dumps(victims))
    while status := harness.start("kill_in_merges", file, "run", plan, program=FAULTY).wait():
        assert status == -signal.SIGKILL, harness.printed()[-3000:]
    return project.jobs(), json.loads(file.read_text())


def test_a_driver_killed_at_each_write_and_around_each_call_to_git(harness):
    project, jobs = Project(harness), {}
    commit(project.path, "Begin", draft="", diary="")
    (person := Person(project)).start()
    try:
        batches = (range(first, first + 20) for first in itertools.count(0, 20))
        for points in batches if FULL else [(45, "commit-tree", "muxcore-move", "-d")]:
            merged, missed = merge_batch(project, harness, points)
            jobs |= merged
            if missed:
                break
    finally:
        person.stop.set()
        person.join()
    assert len(jobs) > 100 if FULL else not missed, "the injection has stopped finding its points"

    line = project.git("log", "--first-parent", "--format=%H %s", "main").splitlines()[:-2]
    subjects = dict(each.split(" ", 1) for each in line)
    landed = [each for each in subjects if subjects[each] != "Diary"]
    assert sorted(landed) == sorted(job.merged for job in jobs.values())
    assert len(subjects) - len(landed) == person.commits > 0
    by_commit = {job.merged: name for name, job in jobs.items()}
    for each in subjects:  # so each passes the check, and none has another's files
        own = [name, f"twin-{name}"] if (name := by_commit.get(each)) else ["diary"]
        assert project.git("diff", "--name-only", f"{each}~", each).split() == own
    assert (project.path / "draft").read_text() == "x" * person.edits
    assert set(project.git("status", "--short").split()) <= {"M", "draft", "diary"}
    assert not [*project.path.glob(".git/[Hi]*.lock"), *project.path.glob(".git/refs/**/*.lock")]
