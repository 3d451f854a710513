"""Finds a process's session in the log, which all of a user's OpenCode processes append to.

Each line has the id of the run that wrote it, though not its pid. But Linux tells where a process
last wrote in a file, and the line that ends there is its own.
"""

import contextlib
import re
from collections.abc import Iterable

import psutil

_REACH = 1 << 18  # how far back to look, in bytes
_RUN = re.compile(rb"^timestamp=\S+ level=\S+ run=(\w+) .*\n\Z", re.MULTILINE)


def last_session(family: Iterable[int]) -> str | None:
    """The session in which these processes last began a step, if the log shows one."""
    for pid in family:
        with contextlib.suppress(psutil.Error, OSError):
            files = psutil.Process(pid).open_files()
            logs = [file for file in files if file.path.endswith("/log/opencode.log")]
            if logs:  # those further down the family would be other agents, run as its tools
                end, path = max((getattr(log, "position", 0), log.path) for log in logs)
                return _session_before(path, end)
    return None


def _session_before(path: str, end: int) -> str | None:
    with open(path, "rb") as file:
        start = file.seek(max(0, end - _REACH))
        text = file.read(end - start)
    if not (run := _RUN.match(text, text.rfind(b"\n", 0, -1) + 1)):
        return None
    step = rb" run=%b message=(?:created id|loop session\.id)=(ses_\w+)" % run[1]
    sessions: list[bytes] = re.findall(step, text)
    return sessions[-1].decode() if sessions else None
