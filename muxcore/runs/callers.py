"""The environment of whoever added or retried a job, from which its panes start.

A driver outlives its starter and serves later callers, so its own would give them the first one's
secrets. Each is a private file, outside the journal, that goes when its job is done.
"""

import contextlib
import hashlib
import json
import os
from pathlib import Path

from muxcore.system.installed import declared
from muxcore.system.paths import storage_errors
from muxcore.system.processes import server_environment


def remember(root: Path, run: str, job: str) -> None:
    env = server_environment()
    env.pop("MUXCORE_ITEM", None)  # the caller may be a step of another run
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    with storage_errors(), open(os.open(_path(root, run, job), flags, 0o600), "w") as file:
        json.dump(env, file)


def recall(root: Path, run: str, job: str) -> dict[str, str] | None:
    """None if there is none, or it cannot be read. The driver's own then serves."""
    with contextlib.suppress(OSError, ValueError, AttributeError):
        stored = json.loads(_path(root, run, job).read_bytes()).items()
        # It is the driver that talks to the multiplexer, so it says where that is.
        own = {*declared("pane_variables"), *declared("socket_directories"), "XDG_RUNTIME_DIR"}
        theirs = {name: str(value) for name, value in stored if name not in own}
        return theirs | {name: os.environ[name] for name in own & os.environ.keys()}
    return None


def forget(root: Path, run: str, job: str) -> None:
    with contextlib.suppress(OSError):
        _path(root, run, job).unlink()


def _path(root: Path, run: str, job: str) -> Path:
    return root / "drivers" / f"{run}.{hashlib.sha256(os.fsencode(job)).hexdigest()[:16]}.env"
