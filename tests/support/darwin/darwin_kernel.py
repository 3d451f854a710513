"""A stand-in for macOS's kernel, built from /proc, so that tests on Linux can run the macOS layer.

It has the faults that macOS's source shows: no process is ever said to sleep, start times are wall
times, the system's own programs hide their environments, and another user's process gives little
away. It shows what muxcore does given those faults, and nothing about a real Mac.
"""

import ctypes
import errno
import functools
import os
import select
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

KQ_FILTER_VNODE, KQ_FILTER_PROC, KQ_EV_ADD, KQ_NOTE_WRITE, KQ_NOTE_EXIT = -4, -5, 1, 2, 1 << 31

_IN_MODIFY, _EXITING, _FORKED_WITHOUT_EXEC = 2, 0x4, 0x40  # Linux's
_RESTRICTED = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/")
_SANDBOXED = os.environ.get("MUXCORE_TEST_SYSTEM") == "darwin-sandboxed"


def _c_function(failure: int) -> Callable[[Callable[..., int]], Callable[..., int]]:
    """Report an OSError as C does: with errno, and the value `failure`."""

    def decorate(function: Callable[..., int]) -> Callable[..., int]:
        def call(*arguments: Any) -> int:
            try:
                if _SANDBOXED:
                    raise OSError(errno.EPERM, "")
                return function(*arguments)
            except OSError as error:
                ctypes.set_errno(errno.ESRCH if error.errno == errno.ENOENT else error.errno or 0)
                return failure

        return call

    return decorate


@_c_function(failure=-1)
def sysctl(name: Any, _length: int, buffer: Any, size: Any, *_: object) -> int:
    match list(name):
        case [1, 14, 0]:
            return _answer(b"".join(map(_kinfo_proc, _pids())), buffer, size, spare=5 * 648)
        case [1, 14, 1, pid]:
            return _answer(_kinfo_proc(pid), buffer, size, spare=5 * 648)
        case [1, 49, pid]:
            return _answer(_procargs(pid), buffer, size)
    raise OSError(errno.ENOTSUP, "")


@_c_function(failure=-1)
def sysctlbyname(_name: bytes, buffer: Any, size: Any, *_: object) -> int:
    return _answer(_read("sys/kernel/random/boot_id").strip() + b"\0", buffer, size)


@_c_function(failure=0)
def proc_listpids(_kind: int, parent: int, buffer: Any, _size: int) -> int:
    threads = os.listdir(f"/proc/{parent}/task")
    pids = b" ".join(_read(f"{parent}/task/{thread}/children") for thread in threads).split()
    buffer[: len(pids)] = [int(pid) for pid in pids]
    return 4 * len(pids)


@_c_function(failure=0)
def proc_pidinfo(pid: int, flavor: int, _argument: object, buffer: Any, size: int) -> int:
    _require_same_user(pid)
    if flavor == 4:
        states = [_stat(f"{pid}/task/{thread}")[1][0] for thread in os.listdir(f"/proc/{pid}/task")]
        struct.pack_into("i", buffer, 88, sum(state in b"RD" for state in states))
    else:
        struct.pack_into("1024s", buffer, 152, os.readlink(b"/proc/%d/cwd" % pid))
    return size


@_c_function(failure=0)
def proc_pidfdinfo(pid: int, descriptor: int, _flavor: int, buffer: Any, size: int) -> int:
    _require_same_user(pid)
    path = os.readlink(b"/proc/%d/fd/%d" % (pid, descriptor))
    struct.pack_into("1024s", buffer, 176, path.replace(b"/dev/pts/", b"/dev/ttys"))
    return size


class kevent(NamedTuple):
    ident: int
    filter: int
    flags: int
    fflags: int


class kqueue:
    def __init__(self) -> None:
        self._poller, self._sources = select.epoll(), list[int]()

    def control(self, changes: list[kevent], _wanted: int) -> None:
        for change in changes:
            if change.filter == KQ_FILTER_PROC:
                self._sources.append(_pidfd_open(change.ident))
            else:
                linux = ctypes.CDLL(None)
                self._sources.append(inotify := linux.inotify_init1(os.O_CLOEXEC))
                path = b"/proc/self/fd/%d" % change.ident
                if linux.inotify_add_watch(inotify, path, _IN_MODIFY) < 0:
                    raise OSError(errno.EMFILE, "")
            self._poller.register(self._sources[-1], select.EPOLLIN)

    def fileno(self) -> int:
        return self._poller.fileno()

    def close(self) -> None:
        self._poller.close()
        for source in self._sources:
            if source >= 0:
                os.close(source)


def _answer(data: bytes, buffer: Any, size: Any, spare: int = 0) -> int:
    if buffer is not None:
        if len(data) > size.contents.value:
            raise OSError(errno.ENOMEM, "")
        ctypes.memmove(buffer, data, len(data))
    size.contents.value = len(data) + (spare if buffer is None else 0)
    return 0


def _kinfo_proc(pid: int) -> bytes:
    try:
        name, fields = _stat(pid)
    except (FileNotFoundError, ProcessLookupError):
        return b""
    parent, group, _, terminal, front, flags = map(int, fields[1:7])
    ended = fields[0] in b"ZX" and fields[17] == b"1"
    start = _booted() + int(fields[19]) * 1_000_000 // os.sysconf("SC_CLK_TCK")
    record = bytearray(648)
    struct.pack_into("qi", record, 0, *divmod(start, 1_000_000))
    exiting, ran_exec = bool(flags & _EXITING), not flags & _FORKED_WITHOUT_EXEC
    struct.pack_into("i", record, 32, exiting * 0x2000 | ran_exec * 0x4000)
    struct.pack_into("B", record, 36, 5 if ended else 4 if fields[0] in b"Tt" else 2)
    struct.pack_into("i", record, 40, pid)
    struct.pack_into("17s", record, 243, name[:16])
    struct.pack_into("ii", record, 560, parent, group)
    struct.pack_into("ii", record, 572, terminal or -1, max(front, 0))
    return bytes(record)


def _procargs(pid: int) -> bytes:
    _require_same_user(pid)
    program, arguments = os.readlink(f"/proc/{pid}/exe"), _read(f"{pid}/cmdline")
    hidden = program.startswith(_RESTRICTED) and pid != os.getpid()
    environment = b"" if hidden else _read(f"{pid}/environ") + b"\0ptr_munge=\0"
    head = struct.pack("i", arguments.count(b"\0")) + os.fsencode(program) + b"\0\0\0"
    return head + arguments + environment


def _require_same_user(pid: int) -> None:
    if os.geteuid() not in (0, os.stat(f"/proc/{pid}").st_uid):
        raise OSError(errno.EPERM, "")


@functools.cache
def _booted() -> int:
    return int(_read("stat").partition(b"\nbtime ")[2].split()[0]) * 1_000_000


def _pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def _stat(process: int | str) -> tuple[bytes, list[bytes]]:
    head, _, tail = _read(f"{process}/stat").rpartition(b")")
    return head.partition(b"(")[2], tail.split()


def _read(path: str) -> bytes:
    with open(f"/proc/{path}", "rb") as file:
        return file.read()


def _pidfd_open(pid: int) -> int:
    """By its number, as conda-forge's Python has no `os.pidfd_open`."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).syscall(434, pid, 0)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
