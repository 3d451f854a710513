"""What `linux` offers, for macOS, from `ps` and psutil."""

import contextlib
import functools
import os
import subprocess
import time
from collections.abc import Iterator

import psutil

from muxcore.system.facts import Process, Wait

TERMINAL_BYTES = 1024
UTF8_LOCALE = "en_US.UTF-8"

now = time.time


@functools.cache
def boot_id() -> str:
    # Not psutil's boot time: that moves when the clock is set.
    return _ask("sysctl", "-n", "kern.bootsessionuuid")


def describe(pid: int) -> Process | None:
    return next(_listed("-p", str(pid)), None)


def foreground_group(pid: int) -> int:
    return int(_ask("ps", "-o", "tpgid=", "-p", str(pid)) or -1)


def everyone() -> Iterator[Process]:
    return _listed("-A")


def children(pid: int) -> list[Process]:
    return [process for process in everyone() if process.parent == pid]


def variable(pid: int, name: str) -> str | None:
    with contextlib.suppress(psutil.Error, OSError):
        return psutil.Process(pid).environ().get(name)
    return None


def waiting_for(pid: int) -> Wait:
    return "unknown"


def input_is_terminal(pid: int) -> bool:
    return "/dev/tty" in _ask("lsof", "-a", "-p", str(pid), "-d", "0", "-Fn")


def sees_same_file(pid: int, path: str) -> bool:
    return True


def terminal_path(device: int) -> str:
    return f"/dev/ttys{os.minor(device):03}"


def _listed(*selection: str) -> Iterator[Process]:
    # From ps, because psutil calls every process "running", and lists the terminals only once.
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


def _ask(*argv: str) -> str:
    env = {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin"}  # cron's PATH lacks sysctl and lsof
    done = subprocess.run(argv, env=env, capture_output=True, errors="replace", timeout=10)
    return done.stdout.strip()
