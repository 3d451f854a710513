"""Finds the rollouts of a Codex process.

A conversation is a thread. Whoever runs it holds a lock file named after it, and writes its rollout
from the first prompt on. With `--no-daemon` that is the process itself. Otherwise it is the shared
daemon, and no record says which thread is whose.
"""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path

import psutil

from muxcore.agent_protocol import AgentProcess
from muxcore.agent_toolkit import changed_since, first_line, option

_ID = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_LOCK = re.compile(rf".*/thread-writer-locks/{_ID}\.lock")
# Once an earlier message has been edited, the thread goes on in a file with a second id.
_ROLLOUT = re.compile(rf".*/rollout-[^/]*?({_ID})(?:_{_ID})?\.jsonl")


def id_of(rollout: str) -> str | None:
    found = _ROLLOUT.fullmatch(rollout)
    return found[1] if found else None


def held_by(process: AgentProcess) -> list[str]:
    """The files that the process has open, if it runs a thread itself."""
    for pid in process.family[:4]:  # launchers may come before it
        with contextlib.suppress(psutil.Error, OSError):
            member = psutil.Process(pid)
            paths = [file.path for file in member.open_files()]
            if any(map(_LOCK.fullmatch, paths)):
                return [] if "--managed-daemon" in member.cmdline() else paths
    return []


def rollout_of(process: AgentProcess) -> str | None:
    own = [path for path in held_by(process) if id_of(path) and _cwd(path)]
    with contextlib.suppress(OSError):
        return max(own, key=os.path.getmtime, default=None)  # `/new` leaves the last one open
    return None


def candidates(process: AgentProcess, since: float) -> Iterator[str]:
    if process.family and ("--no-daemon" in process.argv or held_by(process)):
        return iter(())
    return changed_in(process.cwd, process.argv, process.env, since)


def changed_in(
    cwd: str, argv: Sequence[str], env: Mapping[str, str], since: float
) -> Iterator[str]:
    """The rollouts of the directory in which this command works."""
    directory = os.path.realpath(os.path.join(cwd, option(argv, "-C", "--cd") or ""))
    home = env.get("CODEX_HOME") or Path(env.get("HOME") or Path.home(), ".codex")
    rollouts = Path(cwd, home).resolve().glob("sessions/*/*/*/rollout-*.jsonl")
    return (path for path in changed_since(rollouts, since) if _cwd(path) == directory)


def beside(rollout: str, thread: str) -> str | None:
    """The rollout of another thread, whose id begins with its time in milliseconds."""
    created = int(thread.replace("-", "")[:12], 16) / 1000
    for offset in (0, -86_400, 86_400):  # Codex may be in another time zone
        day = datetime.fromtimestamp(created + offset).strftime("../../../%Y/%m/%d")
        folder = Path(os.path.normpath(Path(rollout).parent / day))
        if found := next(folder.glob(f"rollout-*-{thread}.jsonl"), None):
            return str(found)
    return None


def _cwd(rollout: str) -> str | None:
    match first_line(rollout):
        case {"payload": {"cwd": str(cwd), "source": str()}}:  # a subagent's source is an object
            return os.path.realpath(cwd)
    return None
