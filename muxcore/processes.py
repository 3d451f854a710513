"""Facts about other processes.

On Linux they come straight from /proc, which is quick enough to poll. Each such read has a portable
counterpart beside it, on psutil or `ps`.
"""

import contextlib
import functools
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

USE_PROC = sys.platform == "linux"
# Set for a launched command alone, so that its descendants can be found after they are orphaned.
LAUNCH_VARIABLE = "MUXCORE_LAUNCH_ID"

Wait = Literal["terminal", "poll", "other", "unknown"]


class Process(NamedTuple):
    pid: int
    name: str
    state: str  # "S" sleeping, "T" stopped, anything else busy
    parent: int
    group: int
    terminal: int  # device number of the controlling terminal, or 0
    born: float  # on the clock of `now()`


class ProcessId(NamedTuple):
    """A pid and a moment when it was in use. A later process with that pid is not this one."""

    pid: int
    seen: float
    boot: str

    @classmethod
    def of(cls, pid: int) -> "ProcessId":
        """Identify a process that is known to be running now."""
        return cls(pid, now(), boot_id())

    @classmethod
    def parse(cls, text: str) -> "ProcessId":
        pid, seen, boot = text.split("/")
        return cls(int(pid), float(seen), boot)

    def __str__(self) -> str:
        return f"{self.pid}/{self.seen!r}/{self.boot}"

    def find(self) -> Process | None:
        found = describe(self.pid)
        return found if found and found.born <= self.seen and self.boot == boot_id() else None

    def signal(self, number: int) -> None:
        if self.find():
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(self.pid, number)


def ends_within(
    process: ProcessId, seconds: float, *, or_until: Callable[[Process], bool] = lambda _: False
) -> bool:
    """Wait for the process to end, or to meet `or_until`. False if time runs out."""
    deadline = time.monotonic() + seconds
    while (found := process.find()) and not or_until(found):
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.002)
    return True


def now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME) if USE_PROC else time.time()


@functools.cache
def boot_id() -> str:
    if USE_PROC:
        return _read("/proc/sys/kernel/random/boot_id").strip()
    # Not psutil's boot time: that moves when the clock is set.
    return _ask("sysctl", "-n", "kern.bootsessionuuid")


def server_environment() -> dict[str, str]:
    """The caller's environment, for a server that must outlive an `abort` of the caller."""
    env = {name: value for name, value in os.environ.items() if name != LAUNCH_VARIABLE}
    if env.get("LC_CTYPE") in ("C.UTF-8", "C.utf8", "UTF-8"):  # Python sets these in a C locale
        del env["LC_CTYPE"]
        if (inherited := variable(os.getpid(), "LC_CTYPE")) is not None:
            env["LC_CTYPE"] = inherited
    return env


def describe(pid: int) -> Process | None:
    """The process, or None if it has ended."""
    if not USE_PROC:
        return next(_describe_portably("-p", str(pid)), None)
    name, fields = _stat(pid)
    if not fields or (fields[0] in "ZX" and fields[17] == "1"):  # its threads may live on
        return None
    born = int(fields[19]) / os.sysconf("SC_CLK_TCK")
    return Process(pid, name, fields[0], int(fields[1]), int(fields[2]), int(fields[4]), born)


def _describe_portably(*selection: str) -> Iterator[Process]:
    # From ps, because on macOS psutil calls every process "running", and it lists the terminal
    # devices only once, so that it knows none of a later pane.
    import psutil

    columns = [f"-o{column}=" for column in ("pid", "ppid", "pgid", "state", "tty")]
    for row in _ask("ps", *selection, *columns).splitlines():
        pid, parent, group, flags, tty = row.split()
        state = {"I": "S", "t": "T"}.get(flags[0], flags[0])  # "I" is a long sleep
        with contextlib.suppress(psutil.Error, OSError):
            found = psutil.Process(int(pid))
            terminal = os.stat(f"/dev/{tty}").st_rdev if os.path.exists(f"/dev/{tty}") else 0
            facts = (int(parent), int(group), terminal, found.create_time())
            if state != "Z":
                yield Process(found.pid, found.name(), state, *facts)


def foreground_group(pid: int) -> int:
    """The process group in the foreground of this process's terminal, or -1."""
    if USE_PROC:
        fields = _stat(pid)[1]
        return int(fields[5]) if fields else -1
    return int(_ask("ps", "-o", "tpgid=", "-p", str(pid)) or -1)


def everyone() -> Iterator[Process]:
    if not USE_PROC:
        return _describe_portably("-A")
    pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    return filter(None, map(describe, pids))


def children(pid: int) -> list[Process]:
    if USE_PROC and os.path.exists("/proc/thread-self/children"):  # a kernel option
        listed = " ".join(_read(f"{thread}/children") for thread in _threads(pid))
        return list(filter(None, map(describe, map(int, listed.split()))))
    return [process for process in everyone() if process.parent == pid]


def ancestors(pid: int) -> Iterator[Process]:
    """The process itself, then its parent, and so on."""
    while pid > 1 and (process := describe(pid)):
        yield process
        pid = process.parent


def variable(pid: int, name: str) -> str | None:
    """A variable of the environment that the process started with."""
    if USE_PROC:
        _, found, rest = ("\0" + _read(f"/proc/{pid}/environ")).partition(f"\0{name}=")
        return rest.partition("\0")[0] if found else None
    import psutil

    try:
        return psutil.Process(pid).environ().get(name)
    except (psutil.Error, OSError):
        return None


def waiting_for(pid: int) -> Wait:
    """What kind of call the process's main thread sleeps in."""
    channel = _read(f"/proc/{pid}/wchan") if USE_PROC else ""
    if channel in ("", "0"):
        return "unknown"
    if channel.startswith(("wait_woken", "n_tty_read")):
        return "terminal"
    return "poll" if "poll" in channel or "select" in channel else "other"


def input_is_terminal(pid: int) -> bool:
    if USE_PROC:
        source = os.path.realpath(f"/proc/{pid}/fd/0")
    else:
        source = _ask("lsof", "-a", "-p", str(pid), "-d", "0", "-Fn")
    return "/dev/pts/" in source or "/dev/tty" in source


def sees_same_file(pid: int, path: str) -> bool:
    """False if the process is in a container that has its own, or cannot be looked into."""
    try:
        return not USE_PROC or os.path.samefile(path, f"/proc/{pid}/root{path}")
    except OSError:
        return False


def _threads(pid: int) -> list[str]:
    try:
        return [f"/proc/{pid}/task/{name}" for name in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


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


def _ask(*argv: str) -> str:
    import subprocess

    env = {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin"}  # cron's PATH lacks sysctl and lsof
    done = subprocess.run(argv, env=env, capture_output=True, errors="replace", timeout=10)
    return done.stdout.strip()
