"""Finds the record of a process. Each session has a directory, named by its id.

A process can run several sessions, and its log says which is on the screen. The log can be turned
off. It also holds a file open in each session's directory, but not in one that it has just resumed.
"""

import contextlib
import os
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from muxcore.agent_protocol import AgentProcess
from muxcore.agent_toolkit import changed_since, first_line, open_files, option

_RECORD = "events.jsonl"
_HOLD = re.compile(r"(.*/session-state/[^/]+)/inuse\.\d+\.hold")
_LOG = re.compile(r".*/process-\d+-\d+\.log")
_SHOWN = re.compile(rb"(?m)^\S+ \[INFO\] Registering foreground session: (\S+)")
_END_OF_LOG = 1 << 20  # bytes
_QUIET = 5.0  # seconds by which the screen may lag behind the record, on a busy machine


def home(env: Mapping[str, str]) -> Path:
    return Path(env.get("COPILOT_HOME") or Path(env.get("HOME") or Path.home(), ".copilot"))


def record_of(process: AgentProcess) -> str | None:
    """None until the session has had its first prompt."""
    if not process.family:
        return named_by(process.argv, process.env)
    held, files = _held(process)
    if shown := [name for log in filter(_LOG.fullmatch, files) for name in _shown_in(log)]:
        return _record(shown[-1], process.env)
    if not held:
        return named_by(process.argv, process.env)
    return held[0] if len(held) == 1 and os.path.exists(held[0]) else None


def began_anew(process: AgentProcess) -> bool:
    """The log that has shown its session goes on to one that has no record."""
    own = Path(process.transcript or "").parent.name
    logs = changed_since((home(process.env) / "logs").glob("process-*.log"), process.started_at)
    last = [shown[-1] for shown in map(_shown_in, logs) if own in shown]
    return bool(last) and not any(_record(name, process.env) for name in last)


def named_by(argv: Sequence[str], env: Mapping[str, str]) -> str | None:
    return _record(option(argv, "--session-id", "-r", "--resume") or "", env)


def _record(name: str, env: Mapping[str, str]) -> str | None:
    record = _sessions(env) / name / _RECORD
    return str(record) if re.fullmatch(r"[\w-]{1,99}", name) and os.path.exists(record) else None


def candidates(process: AgentProcess, since: float) -> Iterable[str]:
    if process.family:
        return changed_since(_held(process)[0], since)
    cwd = os.path.realpath(os.path.join(process.cwd, option(process.argv, "-C") or ""))
    changed = changed_since(_sessions(process.env).glob(f"*/{_RECORD}"), since)
    return [record for record in changed if _directory_of(record) == cwd]


def is_quiet(record: str | None) -> bool:
    return not any(changed_since([record or ""], time.time() - _QUIET))


def _sessions(env: Mapping[str, str]) -> Path:
    return home(env).resolve() / "session-state"


def _held(process: AgentProcess) -> tuple[list[str], list[str]]:
    """The records of its sessions, and all the files that it has open."""
    for _, files in open_files(process):
        held = {f"{found[1]}/{_RECORD}" for found in map(_HOLD.fullmatch, files) if found}
        if held or any(map(_LOG.fullmatch, files)):
            return sorted(held), [*files]
    return [], []


def _shown_in(log: str) -> list[str]:
    with contextlib.suppress(OSError), open(log, "rb") as file:
        file.seek(max(0, os.path.getsize(log) - _END_OF_LOG))
        return [os.fsdecode(name) for name in _SHOWN.findall(file.read())]
    return []


def _directory_of(record: str) -> str | None:
    match first_line(record):
        case {"data": {"context": {"cwd": str(cwd)}}}:
            return cwd
    return None
