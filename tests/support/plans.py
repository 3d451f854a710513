"""Plans as Python values, and what became of them."""

import json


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
