"""A repository with `main` checked out, and plans whose jobs merge into it."""

import json

from support.plans import git, job, repository, step
from support.scribe import Scribe

IDENTITY = "[user]\nname = Person\nemail = person@example.invalid\n"


class Project:
    def __init__(self, harness):
        self.harness, self.path = harness, repository(harness.home / "project")
        self.scribe = Scribe(harness.sandbox)
        harness.sandbox.write(".gitconfig", IDENTITY)

    def git(self, *words):
        return git(self.path, *words)

    def job(self, name, *steps, **keys):
        """A step that is given as a text is a shell command."""
        steps = [step(f"s{n}", s) if isinstance(s, str) else s for n, s in enumerate(steps)]
        keys = {"cwd": str(self.path), "worktree": name, "merge": "main", **keys}
        return job(name, *steps, **{key: value for key, value in keys.items() if value is not None})

    def agent_job(self, name, *turns, then=(), job_keys=(), **keys):
        return self.job(name, self.scribe.step(name, *turns, **keys), *then, **dict(job_keys))

    def run(self, *jobs, **keys):
        done = self.harness.cli("run", self.harness.plan(*jobs, **keys))
        assert done.returncode in (0, 1), done.stderr
        assert "Traceback" not in done.stderr
        return self.jobs()

    def jobs(self):
        return {each.name: each for each in self.harness.status().jobs}

    def ref(self, name):
        return f"{self.harness.path}:{name}"

    def then(self, verb, name, *words):
        """A command that sets the job going. Returns the job once its run has ended."""
        done = self.harness.cli(verb, self.ref(name), *words)
        assert done.returncode == 0, done.stderr
        self.harness.run().wait(60)
        return self.jobs()[name]

    def merge(self, *words):
        """The exit status, and the jobs or the error."""
        done = self.harness.cli("merge", "--json", *words)
        found = json.loads(done.stdout)
        jobs = [each for run in found.get("runs", ()) for each in run["jobs"]]
        return done.returncode, jobs or found["error"]

    def worktree(self, name):
        return self.path.with_name("project.worktrees") / name

    def subjects(self, branch="main"):
        """Those of its first-parent line, oldest first."""
        return self.git("log", "--first-parent", "--reverse", "--format=%s", branch).splitlines()

    def files(self, branch="main"):
        return self.git("ls-tree", "-r", "--name-only", branch).split()

    def hook(self, name, source):
        (path := self.path / ".git/hooks" / name).write_text(f"#!/bin/sh\n{source}\n")
        path.chmod(0o755)
