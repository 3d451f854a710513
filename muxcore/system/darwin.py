"""What `linux` offers, for macOS. It starts no program, so it is quick and works in a sandbox.

If the kernel refuses the calls of `libsystem`, or their answers fail its check, muxcore knows only
whether a process exists.
"""

import contextlib
import functools
import os
import time
from collections.abc import Iterator

from muxcore.system import libsystem
from muxcore.system.facts import UNKNOWN_GROUP, Process, Wait, as_variables, undescribed

TERMINAL_BYTES = 1024
UTF8_LOCALE = "en_US.UTF-8"


def now() -> float:
    return time.clock_gettime(time.CLOCK_MONOTONIC_RAW)  # on macOS, it goes on through a sleep


def boot_id() -> str:
    try:
        return _boot_session()
    except OSError:
        return ""


_boot_session = functools.cache(libsystem.boot_session)  # a failure is not cached


def describe(pid: int) -> Process | None:
    try:
        record = libsystem.record(pid) if 0 < pid < 2**31 else None
    except OSError:
        return undescribed(pid)
    return _process(record) if record else None


def start_of(pid: int) -> int:
    found = describe(pid)
    return found.start if found else -1  # which matches no later owner of the pid


def is_same(process: Process, seen: float, start: int) -> bool | None:
    return process.start == start if process.start and start else None


def foreground_group(pid: int) -> int:
    try:
        record = libsystem.record(pid)
    except OSError:
        return UNKNOWN_GROUP
    return (record.foreground_group or -1) if record and record.terminal else -1


def everyone() -> Iterator[Process]:
    try:
        return filter(None, map(_process, libsystem.all_records()))
    except OSError:
        return iter(())


def children(pid: int) -> list[Process]:
    try:
        return list(filter(None, map(describe, libsystem.child_pids(pid))))
    except OSError:
        return []


def arguments(pid: int) -> tuple[str, ...]:
    try:
        return tuple(map(os.fsdecode, libsystem.arguments_and_environment(pid)[0]))
    except OSError:
        return ()


def environment(pid: int) -> dict[str, str]:
    try:
        return as_variables(map(os.fsdecode, libsystem.arguments_and_environment(pid)[1]))
    except OSError:
        return {}


def directory(pid: int) -> str:
    try:
        return libsystem.directory(pid)
    except OSError:
        return ""


def variable(pid: int, name: str) -> str | None:
    return environment(pid).get(name)


def waiting_for(pid: int) -> Wait:
    return "unknown"


def input_is_terminal(pid: int) -> bool:
    try:
        return libsystem.input_path(pid).startswith("/dev/tty")
    except PermissionError:
        return True  # it may be `sudo`, asking for a password
    except OSError:
        return False


def sees_same_file(pid: int, path: str) -> bool:
    return True


def terminal_path(device: int) -> str:
    return f"/dev/ttys{os.minor(device):03}"


@contextlib.contextmanager
def watching(fifo: int, pid: int, notes: os.PathLike[str]) -> Iterator[int | None]:
    # On macOS, closing a FIFO wakes no reader, so this watches the process. It watches the notes
    # too, because the runner may live on for a while after it has noted the command's end.
    with contextlib.ExitStack() as held:
        try:
            file = held.enter_context(open(notes, "rb"))
            queue = held.enter_context(contextlib.closing(libsystem.watch(pid, file.fileno())))
        except OSError:
            queue = None
        yield queue.fileno() if queue else None


def _process(record: libsystem.Record) -> Process | None:
    if record.ended or not record.pid:
        return None
    state = "T" if record.stopped else "S" if _is_asleep(record.pid) else "R"
    age = abs(time.time() - record.start / 1e6)  # after the clock is set, it merely seems old
    relatives = (record.parent, record.group, record.terminal)
    return Process(record.pid, record.name, state, *relatives, now() - age, record.start)


def _is_asleep(pid: int) -> bool:
    """macOS never reports a process as sleeping, so this counts its running threads."""
    try:
        return libsystem.running_threads(pid) == 0
    except OSError:
        return False
