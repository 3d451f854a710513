"""Finds the rollout of a Codex process.

A conversation is a thread. Whoever runs it holds a lock file named after it, and writes its rollout
from the first prompt on. With `--no-daemon` that is the process itself. Otherwise it is the shared
daemon, and no record says which thread is whose: then the time, directory and screen have to.
"""

import contextlib
import os
import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import psutil

from muxcore.agent_protocol import AgentProcess, Conversation
from muxcore.agent_toolkit import entries, option, shown
from muxcore_codex import rollouts

_LOCK = re.compile(r".*/thread-writer-locks/[0-9a-f-]{36}\.lock")
_CLOCK_ERROR = 1.0  # seconds, in a process's start time


class _Thread(NamedTuple):
    loaded_at: float
    used_at: float
    rollout: str | None = None
    cwd: str | None = None


def id_of(rollout: str) -> str:
    return Path(rollout).stem[-36:]


def loaded_by(process: AgentProcess) -> list[Path]:
    """The locks that the process holds itself. Launchers may come before it in the family."""
    for pid in process.family[:4]:
        with contextlib.suppress(psutil.Error, OSError):
            member = psutil.Process(pid)
            locks = [Path(file.path) for file in member.open_files() if _LOCK.fullmatch(file.path)]
            if locks:
                return [] if "--managed-daemon" in member.cmdline() else locks
    return []


def rollout_of(process: AgentProcess) -> str | None:
    if own := _threads(loaded_by(process)):
        return max(own, key=lambda thread: thread.used_at).rollout  # `/new` leaves the last open
    if "--no-daemon" in process.argv or "exec" in process.argv:
        return None
    locks = list((_home(process.env) / "thread-writer-locks").glob("[0-9a-f]*.lock"))
    possible = [
        thread
        for thread in _threads(locks, process.started_at - _CLOCK_ERROR)
        if thread.cwd in (None, _directory(process))
    ]
    if len(possible) == 1:
        return possible[0].rollout
    possible.sort(key=lambda thread: thread.loaded_at)
    paths = [thread.rollout for thread in possible if thread.rollout and process.screen]
    return shown(process.screen, {path: rollouts.turns(path, None) for path in paths})


def begun_with(conversation: Conversation, prompt: str, since: float) -> str | None:
    sessions = _home(conversation.env) / "sessions"
    found = [
        str(path)
        for path in sessions.glob("*/*/*/rollout-*.jsonl")
        if _created(id_of(str(path))) > since - _CLOCK_ERROR
        and _cwd(path) == os.path.realpath(conversation.cwd)
        and [turn.prompt.strip() for turn in rollouts.turns(str(path), None)[:1]]
        == [prompt.strip()]
    ]
    # Twins cannot be told apart. Their directory is no transcript, so the step parks.
    return str(sessions) if len(found) > 1 else next(iter(found), None)


def _threads(locks: list[Path], after: float = 0.0) -> list[_Thread]:
    """The threads that were loaded after a time, without sub-agents."""
    found = []
    for lock in locks:
        with contextlib.suppress(OSError, ValueError):
            if (loaded_at := lock.stat().st_mtime) < after:
                continue
            day = datetime.fromtimestamp(_created(lock.stem)).strftime("%Y/%m")
            path = next(lock.parents[1].glob(f"sessions/{day}/*/*-{lock.stem}.jsonl"), None)
            if not path:
                found.append(_Thread(loaded_at, loaded_at))
            elif cwd := _cwd(path):
                found.append(
                    _Thread(loaded_at, max(loaded_at, path.stat().st_mtime), str(path), cwd)
                )
    return found


def _cwd(rollout: Path) -> str | None:
    match next(entries(str(rollout)), None):
        case {"payload": {"cwd": str(cwd), "source": str()}}:  # a sub-agent's source is an object
            return os.path.realpath(cwd)
    return None


def _directory(process: AgentProcess) -> str:
    return os.path.realpath(os.path.join(process.cwd, option(process.argv, "-C", "--cd") or ""))


def _created(thread: str) -> float:
    """A thread's id is a UUID of version 7, which begins with the time in milliseconds."""
    start = thread.replace("-", "")[:12]
    return int(start, 16) / 1000 if re.fullmatch("[0-9a-f]{12}", start) else 0.0


def _home(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or Path(env.get("HOME") or Path.home(), ".codex"))
