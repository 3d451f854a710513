"""The environment of whoever added or retried a job, from which its panes start.

A driver outlives its starter and serves later callers, so its own would give them the first one's
secrets. `journal/environments.py` stores each, and erases it when its job stops.
"""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

from muxcore.errors import Refused
from muxcore.journal import Journal, environments, runs
from muxcore.model.runs import JobRecord
from muxcore.system.installed import declared
from muxcore.system.processes import server_environment


def passed_on(env: Mapping[str, str]) -> list[str]:
    """The variables that only pass on the caller's own values, as `--env NAME` does."""
    return [name for name in env if name.isidentifier() and os.environ.get(name) == env[name]]


def remember(journal: Journal, job: JobRecord) -> None:
    if missing := [name for name in job.passed.split() if name not in os.environ]:
        raise Refused(
            f"job {job.ref} was added with variables from its caller's environment, which are "
            f"erased when a job stops. Nothing was changed. Set {', '.join(missing)} in your "
            "environment, then try again."
        )
    env = server_environment()
    env.pop("MUXCORE_ITEM", None)  # the caller may be a step of another run
    env |= {name: os.environ[name] for name in job.passed.split()}
    environments.write(journal.root, job.run, job.name, env)


def stand_in_for_adder(journal: Journal, job: JobRecord) -> None:
    """An added job that is set going again gets this caller's environment, if its own is gone."""
    if not environments.path_of(journal.root, job.run, job.name).exists():
        definition = runs.definition(journal, job)
        if definition and definition.added:
            remember(journal, job)


def recall(root: Path, run: str, job: str) -> dict[str, str] | None:
    """None if there is none, or it cannot be read. The driver's own then serves."""
    if (stored := environments.read(root, run, job)) is None:
        return None
    # It is the driver that talks to the multiplexer, so it says where that is.
    own = {*declared("pane_variables"), *declared("socket_directories"), "XDG_RUNTIME_DIR"}
    theirs = {name: value for name, value in stored.items() if name not in own}
    return theirs | {name: os.environ[name] for name in own & os.environ.keys()}


def forget(root: Path, run: str, job: str) -> None:
    with contextlib.suppress(OSError):
        environments.path_of(root, run, job).unlink()
