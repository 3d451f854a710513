"""Other processes: naming one safely, and finding its relatives. `kernel` has the plain facts."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

from muxcore.system.deadline import Deadline
from muxcore.system.facts import Process

if sys.platform == "linux":
    from muxcore.system import linux as kernel
else:
    from muxcore.system import darwin as kernel

__all__ = [
    "LAUNCH_VARIABLE",
    "ProcessId",
    "ancestors",
    "ends_within",
    "kernel",
    "server_environment",
]

# Set for a launched command alone, so that its descendants can be found after they are orphaned.
LAUNCH_VARIABLE = "MUXCORE_LAUNCH_ID"


class ProcessId(NamedTuple):
    """A pid and a moment when it was in use. A later process with that pid is not this one."""

    pid: int
    seen: float
    boot: str

    @classmethod
    def of(cls, pid: int) -> "ProcessId":
        """Identify a process that is known to be running now."""
        return cls(pid, kernel.now(), kernel.boot_id())

    @classmethod
    def parse(cls, text: str) -> "ProcessId":
        pid, seen, boot = text.split("/")
        return cls(int(pid), float(seen), boot)

    def __str__(self) -> str:
        return f"{self.pid}/{self.seen!r}/{self.boot}"

    def find(self) -> Process | None:
        found = kernel.describe(self.pid)
        return (
            found if found and found.born <= self.seen and self.boot == kernel.boot_id() else None
        )

    def signal(self, number: int) -> None:
        if self.find():
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(self.pid, number)


def ends_within(
    process: ProcessId, seconds: float, *, or_until: Callable[[Process], bool] = lambda _: False
) -> bool:
    """Wait for the process to end, or to meet `or_until`. False if time runs out."""
    limit = Deadline().within(seconds)
    return limit.until(lambda: not (found := process.find()) or or_until(found), every=0.002)


def server_environment() -> dict[str, str]:
    """The caller's environment, for a server that must outlive an `abort` of the caller."""
    env = {name: value for name, value in os.environ.items() if name != LAUNCH_VARIABLE}
    if env.get("LC_CTYPE") in ("C.UTF-8", "C.utf8", "UTF-8"):  # Python sets these in a C locale
        del env["LC_CTYPE"]
        if (inherited := kernel.variable(os.getpid(), "LC_CTYPE")) is not None:
            env["LC_CTYPE"] = inherited
    return env


def ancestors(pid: int) -> Iterator[Process]:
    """The process itself, then its parent, and so on."""
    while pid > 1 and (process := kernel.describe(pid)):
        yield process
        pid = process.parent
