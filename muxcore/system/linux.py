"""Facts about processes, straight from /proc, which is quick enough to poll."""

import functools
import os
import time
from collections.abc import Iterator

from muxcore.system.facts import Process, Wait

TERMINAL_BYTES = 4096  # of input that a terminal holds
UTF8_LOCALE = "C.UTF-8"


def now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


@functools.cache
def boot_id() -> str:
    return _read("/proc/sys/kernel/random/boot_id").strip()


def describe(pid: int) -> Process | None:
    """The process, or None if it has ended."""
    name, fields = _stat(pid)
    if not fields or (fields[0] in "ZX" and fields[17] == "1"):  # its threads may live on
        return None
    born = int(fields[19]) / os.sysconf("SC_CLK_TCK")
    return Process(pid, name, fields[0], int(fields[1]), int(fields[2]), int(fields[4]), born)


def foreground_group(pid: int) -> int:
    """The process group in the foreground of this process's terminal, or -1."""
    fields = _stat(pid)[1]
    return int(fields[5]) if fields else -1


def everyone() -> Iterator[Process]:
    return filter(None, (describe(int(name)) for name in os.listdir("/proc") if name.isdigit()))


def children(pid: int) -> list[Process]:
    if not os.path.exists("/proc/thread-self/children"):  # a kernel option
        return [process for process in everyone() if process.parent == pid]
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []
    listed = " ".join(_read(f"/proc/{pid}/task/{thread}/children") for thread in threads)
    return list(filter(None, map(describe, map(int, listed.split()))))


def variable(pid: int, name: str) -> str | None:
    """A variable of the environment that the process started with."""
    _, found, rest = ("\0" + _read(f"/proc/{pid}/environ")).partition(f"\0{name}=")
    return rest.partition("\0")[0] if found else None


def waiting_for(pid: int) -> Wait:
    """What kind of call the process's main thread sleeps in."""
    channel = _read(f"/proc/{pid}/wchan")
    if channel in ("", "0"):
        return "unknown"
    if channel.startswith(("wait_woken", "n_tty_read")):
        return "terminal"
    return "poll" if "poll" in channel or "select" in channel else "other"


def input_is_terminal(pid: int) -> bool:
    return os.path.realpath(f"/proc/{pid}/fd/0").startswith(("/dev/pts/", "/dev/tty"))


def sees_same_file(pid: int, path: str) -> bool:
    """False if the process is in a container that has its own, or cannot be looked into."""
    try:
        return os.path.samefile(path, f"/proc/{pid}/root{path}")
    except OSError:
        return False


def terminal_path(device: int) -> str:
    return f"/dev/pts/{os.minor(device)}"


def _stat(pid: int) -> tuple[str, list[str]]:
    head, _, tail = _read(f"/proc/{pid}/stat").rpartition(")")
    return head.partition("(")[2], tail.split()


def _read(path: str) -> str:
    """A /proc file, or nothing if its process has ended."""
    try:
        with open(path, "rb", buffering=0) as file:
            return os.fsdecode(file.read())
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return ""
