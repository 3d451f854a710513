"""Finds a process's own lines in the log, which all of a user's OpenCode processes append to.

Each line has the id of the run that wrote it, though not its pid. But Linux tells where a process
last wrote in a file, and the line that ends there is its own.
"""

import contextlib
import json
import os
import re
from collections.abc import Iterator

from muxcore.agent_protocol import AgentProcess
from muxcore.agent_toolkit import open_files, time_of
from muxcore.entries import Limit
from muxcore_opencode import database

_NAME = "log/opencode.log"
_REACH = 1 << 18  # how far back to look, in bytes
_RUN = re.compile(rb"timestamp=\S+ level=\S+ run=\w+ ")
_FIELD = re.compile(r'([\w.]+)=("(?:[^"\\]|\\.)*"|\S*)')


def files_of(process: AgentProcess) -> list[tuple[str, int]]:
    """The paths and positions of the first process that has the log open."""
    for _, files in open_files(process):
        if any(path.endswith(_NAME) for path in files):
            return [*files.items()]
    return []


def last_session(files: list[tuple[str, int]]) -> str | None:
    """The session in which the process last began a step, if the log shows one."""
    for line in _own_lines(files):
        if line.get("message") == "loop":
            return line.get("session.id")
        if line.get("message") == "created" and line.get("id", "").startswith("ses_"):
            return line["id"]
    return None


def limit(process: AgentProcess) -> Limit | None:
    """OpenCode records nothing while it waits to try a request again, except here."""
    files = files_of(process)
    if any(position for _, position in files) or not process.transcript:
        lines = _own_lines(files)
    else:
        lines = _lines_of_session(process)
    for line in lines:
        is_title = line.get("small") == "true"
        if line.get("message") in ("loop", "process", "stream") and not is_title:
            break
        if line.get("message") == "stream error" and not is_title:
            text = re.sub(r"^\w*Error: ", "", line.get("error.error", ""))
            return Limit(text, time_of(line.get("timestamp")))
    return None


def _own_lines(files: list[tuple[str, int]]) -> Iterator[dict[str, str]]:
    end, path = max(((end, path) for path, end in files if path.endswith(_NAME)), default=(0, ""))
    text = _before(path, end)
    return _lines_of_run(text, text.rfind(b"\n", 0, -1) + 1)


def _lines_of_session(process: AgentProcess) -> Iterator[dict[str, str]]:
    """Where a position in a file cannot be known, the run is the last that named the session."""
    path, session = database.folder(process.env) / _NAME, str(process.transcript).rpartition("#")[2]
    with contextlib.suppress(OSError):
        text = _before(str(path), os.path.getsize(path))
        if (found := text.rfind(f" session.id={session} ".encode())) >= 0:
            yield from _lines_of_run(text, text.rfind(b"\n", 0, found) + 1)


def _before(path: str, end: int) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read(end - file.seek(max(0, end - _REACH)))
    return b""


def _lines_of_run(text: bytes, start: int) -> Iterator[dict[str, str]]:
    """The fields of each line by the run whose line begins at `start`, newest first."""
    if not (head := _RUN.match(text, start)):
        return
    run = head[0].split()[-1]
    for line in reversed(text.split(b"\n")[:-1]):
        if run in line[:80]:
            fields = _FIELD.findall(line.decode(errors="replace"))
            yield {name: _unquoted(value) for name, value in reversed(fields)}


def _unquoted(value: str) -> str:
    with contextlib.suppress(ValueError):
        return str(json.loads(value)) if value.startswith('"') else value
    return value
