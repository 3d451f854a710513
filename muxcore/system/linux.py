"""Facts about processes, straight from /proc, which is quick enough to poll."""

import contextlib
import functools
import os
import time
from collections.abc import Iterator

from muxcore.system.facts import UNKNOWN, UNKNOWN_GROUP, Process, Wait, as_variables, undescribed

TERMINAL_BYTES = 4096  # of input that a terminal holds
UTF8_LOCALE = "C.UTF-8"


def now() -> float:
    """Seconds on a clock that all processes share, and that setting the time does not move."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


@functools.cache
def boot_id() -> str:
    """What tells this boot from any other; "" if that cannot be told."""
    return _read("/proc/sys/kernel/random/boot_id").strip()


def describe(pid: int) -> Process | None:
    """The process, or None if it has ended."""
    name, fields = _stat(pid)
    if not fields:
        return undescribed(pid)  # /proc may hide other users' processes
    if fields[0] in "ZX" and int(fields[17]) <= 1:  # its threads may live on
        return None
    born = int(fields[19]) / os.sysconf("SC_CLK_TCK")
    return Process(pid, name, fields[0], int(fields[1]), int(fields[2]), int(fields[4]), born)


def start_of(pid: int) -> int:
    """What `ProcessId` keeps of a process's birth. Linux needs nothing: `born` is exact."""
    return 0


def is_same(process: Process, seen: float, start: int) -> bool | None:
    """Is this the process that a `ProcessId` names? None if that cannot be told."""
    return None if process.state == UNKNOWN else process.born <= seen


def foreground_group(pid: int) -> int:
    """The process group in the foreground of this process's terminal, -1, or UNKNOWN_GROUP."""
    if fields := _stat(pid)[1]:
        return int(fields[5]) or UNKNOWN_GROUP  # gVisor gives 0 for every process
    return UNKNOWN_GROUP if undescribed(pid) else -1


def everyone() -> Iterator[Process]:
    return filter(None, (describe(int(name)) for name in os.listdir("/proc") if name.isdigit()))


def children(pid: int) -> list[Process]:
    if not os.path.exists("/proc/thread-self/children"):  # a kernel option
        return [process for process in everyone() if process.parent == pid]
    listed = " ".join(_read(f"{thread}/children") for thread in _threads(pid))
    return list(filter(None, map(describe, map(int, listed.split()))))


def arguments(pid: int) -> tuple[str, ...]:
    """The process's command line. Like the next two, it is empty if that cannot be told."""
    line = _read(f"/proc/{pid}/cmdline")
    return tuple(line.removesuffix("\0").split("\0")) if line else ()


def environment(pid: int) -> dict[str, str]:
    """The environment that the process started with."""
    return as_variables(_read(f"/proc/{pid}/environ").split("\0"))


def directory(pid: int) -> str:
    return _link(f"/proc/{pid}/cwd")


def variable(pid: int, name: str) -> str | None:
    _, found, rest = f"\0{_read(f'/proc/{pid}/environ')}".rpartition(f"\0{name}=")
    return rest.partition("\0")[0] if found else None


def waiting_for(pid: int) -> Wait:
    """What kind of call the process sleeps in."""
    channel = _read(f"/proc/{pid}/wchan")
    if "futex" not in channel:
        return _kind_of_wait(channel)
    # Its main thread waits for another, as in Go and .NET, which always have one that polls.
    others = {_kind_of_wait(_read(f"{thread}/wchan")) for thread in _threads(pid)}
    if "unknown" in others:  # one of them is running
        return "other"
    return "terminal" if "terminal" in others else "unknown" if "poll" in others else "other"


def input_is_terminal(pid: int) -> bool:
    return _link(f"/proc/{pid}/fd/0").startswith(("/dev/pts/", "/dev/tty"))


def sees_same_file(pid: int, path: str) -> bool:
    """False if the process is in a container that has its own, or cannot be looked into."""
    try:
        return os.path.samefile(path, f"/proc/{pid}/root{path}")
    except OSError:
        return False


def terminal_path(device: int) -> str:
    return f"/dev/pts/{os.minor(device)}"


@contextlib.contextmanager
def watching(fifo: int, pid: int, notes: os.PathLike[str]) -> Iterator[int | None]:
    """A descriptor that turns readable by the time that a FIFO's writer has closed it, or None.

    The writer is the process `pid`, which appends to the file `notes` just before it does so.
    """
    yield fifo


def _kind_of_wait(channel: str) -> Wait:
    if channel in ("", "0"):
        return "unknown"
    if channel.startswith(("wait_woken", "n_tty_read")):
        return "terminal"
    return "poll" if "poll" in channel or "select" in channel else "other"


def _threads(pid: int) -> list[str]:
    try:
        return [f"/proc/{pid}/task/{thread}" for thread in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def _stat(pid: int) -> tuple[str, list[str]]:
    head, _, tail = _read(f"/proc/{pid}/stat").rpartition(")")
    return head.partition("(")[2], tail.split()


def _link(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


def _read(path: str) -> str:
    """A /proc file, or nothing if its process has ended."""
    try:
        with open(path, "rb", buffering=0) as file:
            return os.fsdecode(file.read())
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return ""
