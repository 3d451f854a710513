"""What `restore` needs to know of how a launch was started, in a private file of its directory."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from muxcore.agent_protocol import PermissionLevel
from muxcore.hints import hint
from muxcore.launches.folder import LaunchFolder
from muxcore.model.records import LaunchRecord
from muxcore.system.paths import storage_errors

_FILE = "recipe"


class Recipe(NamedTuple):
    argv: Sequence[str]  # the user's own command. With none, the agent's plugin builds it
    options: Mapping[str, Any]  # the fields of `LaunchOptions`
    passed: Sequence[str] = ()  # the names given to --env. Their values are never stored
    env: Mapping[str, str] = {}  # muxcore's own variables, such as a worktree's port
    args: Sequence[str] = ()
    permissions: PermissionLevel | None = None
    allow: Sequence[str] = ()


def write(folder: LaunchFolder, recipe: Recipe) -> None:
    with storage_errors():
        (folder / _FILE).touch(mode=0o600)
        (folder / _FILE).write_text(json.dumps(recipe._asdict()))


def read(root: Path, launch: LaunchRecord) -> Recipe | None:
    """None for a job's launch, and for one that version 0.1 made."""
    with contextlib.suppress(OSError, ValueError, TypeError):
        return Recipe(**json.loads((_first(root, launch) / _FILE).read_bytes()))
    return None


def is_kept(root: Path, launch: LaunchRecord) -> bool:
    """Is this an agent that was launched by itself, and so may be restored?"""
    return launch.has_agent and (_first(root, launch) / _FILE).exists()


def drop_if_useless(folder: LaunchFolder, ended: LaunchRecord) -> None:
    """Any command may turn out to run an agent. If it never did, its arguments need not stay."""
    if ended.agent is None or not ended.started_at:
        with contextlib.suppress(OSError):
            (folder / _FILE).unlink()


def advice(root: Path, launch: LaunchRecord) -> str | None:
    is_lost = launch.state == "lost" and not (launch.restored_as or launch.resumes)
    if is_lost and (launch.transcript or not launch.accounted) and is_kept(root, launch):
        return f"To bring it back, in its conversation: {hint('restore', launch.id)}"
    return None


def _first(root: Path, launch: LaunchRecord) -> LaunchFolder:
    return LaunchFolder(root, launch.first_id)
