"""What every operating system says about a process."""

import os
from collections.abc import Iterable
from typing import Literal, NamedTuple

Wait = Literal["terminal", "poll", "other", "unknown"]

UNKNOWN = "?"  # the state of a process that is there, and of which nothing more can be told
UNKNOWN_GROUP = 0  # a foreground group that cannot be told; -1 means that there is none


class Process(NamedTuple):
    pid: int
    name: str
    state: str  # "S" sleeping, "T" stopped, UNKNOWN, anything else busy
    parent: int
    group: int
    terminal: int  # device number of the controlling terminal, or 0
    born: float  # on the clock of `kernel.now()`; on macOS, an estimate
    start: int = 0  # on macOS, the kernel's own record of its birth, which never changes


def undescribed(pid: int) -> Process | None:
    """A process that the kernel will not describe. None only if the kernel says that it is gone."""
    try:
        group = os.getpgid(pid) if pid > 0 else None
    except (ProcessLookupError, OverflowError):
        return None
    except OSError:
        group = 0
    return None if group is None else Process(pid, "", UNKNOWN, 0, group, 0, 0.0)


def as_variables(entries: Iterable[str]) -> dict[str, str]:
    parts = (entry.partition("=") for entry in entries)
    return {name: value for name, equals, value in parts if equals}
