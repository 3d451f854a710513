"""What a person has typed, which Claude Code keeps for all of its sessions in one file."""

import contextlib
import json
import os
from pathlib import Path

_END = 1 << 20  # bytes
_CLEARS = ("/clear", "/new", "/reset")
_RESUMES = ("/resume", "/continue")


def was_cleared(history: Path, session: str, cwd: str, since: float) -> bool:
    """Was the last thing typed in the session a `/clear`, with no `/resume` after it?"""
    for line in reversed(_last_lines(history)):
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
            typed = json.loads(line)
            command = typed["display"].split()[0]
            is_resumed = command in _RESUMES and typed["project"] == os.path.realpath(cwd)
            if is_resumed or typed["timestamp"] < since * 1000:
                break
            if typed["sessionId"] == session:
                return command in _CLEARS
    return False


def _last_lines(path: Path) -> list[bytes]:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        file.seek(max(0, os.path.getsize(path) - _END))
        return file.read().splitlines()
    return []
