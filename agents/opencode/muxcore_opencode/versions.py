"""Tells the two versions apart. Both install a program that is called `opencode`."""

import contextlib
import functools
import os
import re
import shutil
from collections.abc import Mapping, Sequence

from muxcore.agent_protocol import AgentProcess
from muxcore.agent_toolkit import installed_version, is_program
from muxcore_opencode import commands

_STAMP = re.compile(rb"--user-agent=opencode/(?:[\w.-]+/)?(\d+\.\d+\.\d+)")
_REACH = 1 << 18  # bytes from the program's end. The stamp is at about a fifth of that


def installed(env: Mapping[str, str] = os.environ) -> str:
    """The version of `opencode`, or "". Only a wrapper, which has no stamp, is run to tell it."""
    path = shutil.which("opencode", path=env.get("PATH"))
    return _stamp(path) or installed_version(path, "opencode-ai", "@opencode/cli") if path else ""


def is_second(version: str) -> bool:
    return int(version.partition(".")[0] or 1) >= 2


def names_second(argv: Sequence[str]) -> bool:
    """Is this a command of version 2? It runs nothing."""
    return _says_so(argv) or is_second(_stamp(shutil.which(argv[0])))


def runs_second(process: AgentProcess) -> bool:
    """The program that is running may no longer be the one that is installed."""
    if _says_so(argv := commands.argv_of(process)):
        return True
    import psutil  # slow to import

    for pid in process.family:  # the first may be a wrapper
        with contextlib.suppress(psutil.Error):
            if stamp := _stamp(psutil.Process(pid).exe()):
                return is_second(stamp)
    return is_second(_stamp(shutil.which(argv[0], path=process.env.get("PATH"))))


def _says_so(argv: Sequence[str]) -> bool:
    has_own_flag = commands.STANDALONE in argv or "--server" in argv
    return has_own_flag or is_program(argv, "opencode2", "@opencode/cli")


def _stamp(path: str | None) -> str:
    """However it was installed, the program ends in the arguments that it gives its runtime."""
    with contextlib.suppress(OSError):
        return _read_stamp(path, os.stat(path).st_ctime_ns) if path else ""
    return ""


@functools.lru_cache(maxsize=64)
def _read_stamp(path: str, changed: int) -> str:
    with open(path, "rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _REACH))
        found = _STAMP.search(file.read())
    return found[1].decode() if found else ""
