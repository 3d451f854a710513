"""Plans as Python values, and what became of them."""

import json
import subprocess


def step(name, command=None, **keys):
    """By default, it logs its name."""
    return {"name": name, "command": command or ["log", name], **keys}


def held(name, **keys):
    """It logs its name, and runs until it is released."""
    return step(name, ["hold", name], **keys)


def job(name, *steps, **keys):
    return {"name": name, **keys, "step": steps or [step(name)]}


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value)


def states(run):
    return {job.name: job.state for job in run.jobs}


def history(run):
    """Each attempt of the first job, as its step or kind and what became of its launch."""
    return [
        (attempt.step if attempt.kind == "command" else attempt.kind, attempt.state)
        for attempt in run.jobs[0].attempts
    ]


def kinds(job):
    return [attempt.kind for attempt in job.status().attempts]


def git(directory, *words):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    argv = ["git", "-C", directory, *identity, *words]
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.strip()


def repository(directory):
    """With one commit, of a file `tracked`, on the branch `main`."""
    directory.mkdir(exist_ok=True)
    (directory / "tracked").write_text("committed")
    for words in (["init", "-qb", "main"], ["add", "tracked"], ["commit", "-qm", "First"]):
        git(directory, *words)
    return directory


def commit(directory, subject, **files):
    """Of everything there, after writing those files."""
    for name, text in files.items():
        (directory / name).write_text(text)
    git(directory, "add", "--all")
    git(directory, "commit", "-q", "--allow-empty", "-m", subject)
