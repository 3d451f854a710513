"""macOS's sysctl, libproc and kqueue. The runner uses this too, so it imports none of muxcore.

A call that the kernel refuses raises OSError. The layouts are those of xnu-11417's headers, and
are the same on Intel and Apple silicon. A system that has others fails `is_trusted`.
"""

import ctypes
import errno
import functools
import os
import select
import struct
import sys
from typing import Any, NamedTuple

_CTL_KERN, _KERN_PROC, _KERN_PROCARGS2 = 1, 14, 49
_KERN_PROC_ALL, _KERN_PROC_PID = 0, 1
_PROC_PPID_ONLY = 6
_PROC_PIDTASKINFO, _PROC_PIDVNODEPATHINFO, _PROC_PIDFDVNODEPATHINFO = 4, 9, 2
_SSTOP, _SZOMB, _P_WEXIT, _P_EXEC = 4, 5, 0x2000, 0x4000

# p_starttime, p_flag, p_stat, p_pid, p_comm, e_ppid, e_pgid, e_tdev and e_tpgid
_KINFO_PROC = struct.Struct("=qi20xiB3xi199x17s300xii4xii68x")
_PROC_TASKINFO = struct.Struct("=88xi4x")  # pti_numrunning
_PROC_VNODEPATHINFO = struct.Struct("=152x1024s1176x")  # pvi_cdir.vip_path
_VNODE_FDINFOWITHPATH = struct.Struct("=176x1024s")  # pvip.vip_path
_NOTHING_TO_SET = (None, ctypes.c_size_t(0))

_libc: Any = ctypes.CDLL(None, use_errno=True)
_select: Any = select  # its kqueue names exist only on macOS


class Record(NamedTuple):
    pid: int
    name: str
    parent: int
    group: int
    terminal: int  # or 0
    foreground_group: int
    start: int  # microseconds of wall time at its fork; setting the clock leaves this as it is
    stopped: bool
    ending: bool  # or ended
    ended: bool
    ran_exec: bool


@functools.cache
def is_trusted() -> bool:
    """Do the calls work here, and say of this process what it knows to be true?"""
    try:
        [own] = _records(_KERN_PROC_PID, os.getpid())
    except (OSError, AttributeError, ValueError, struct.error):
        return False
    known = (os.getpid(), os.getppid(), os.getpgrp(), False, False)
    return (own.pid, own.parent, own.group, own.stopped, own.ended) == known and own.start > 0


def record(pid: int) -> Record | None:
    """None if there is no such process."""
    _require_trust()
    return next(iter(_records(_KERN_PROC_PID, pid)), None)


def all_records() -> list[Record]:
    _require_trust()
    return _records(_KERN_PROC_ALL)


def child_pids(pid: int) -> list[int]:
    _require_trust()
    pids = (ctypes.c_int * 4096)()
    size = _libc.proc_listpids(_PROC_PPID_ONLY, pid, pids, ctypes.sizeof(pids))
    return [child for child in pids[: size // ctypes.sizeof(ctypes.c_int)] if child]


def running_threads(pid: int) -> int:
    """Like the next three, this is refused for another user's process."""
    return int(_information("proc_pidinfo", pid, _PROC_PIDTASKINFO, _PROC_TASKINFO))


def directory(pid: int) -> str:
    return _text(_information("proc_pidinfo", pid, _PROC_PIDVNODEPATHINFO, _PROC_VNODEPATHINFO))


def input_path(pid: int) -> str:
    flavor = _PROC_PIDFDVNODEPATHINFO
    return _text(_information("proc_pidfdinfo", pid, flavor, _VNODE_FDINFOWITHPATH))


def arguments_and_environment(pid: int) -> tuple[list[bytes], list[bytes]]:
    """As they were at its exec. macOS leaves out the environment of a restricted program."""
    _require_trust()
    data = _sysctl(_CTL_KERN, _KERN_PROCARGS2, pid)
    count = int.from_bytes(data[:4], sys.byteorder)
    _program, _, rest = data[4:].partition(b"\0")
    words = [*rest.lstrip(b"\0").split(b"\0"), b""]
    after = [*words[count:], b""]
    return words[:count], after[: after.index(b"")]


def boot_session() -> str:
    name = ctypes.create_string_buffer(64)
    size = ctypes.c_size_t(len(name))
    call = getattr(_libc, "sysctlbyname", None)
    if not call or call(b"kern.bootsessionuuid", name, ctypes.pointer(size), *_NOTHING_TO_SET):
        raise _failure()
    return _text(name.raw)


def watch(pid: int, file: int) -> Any:
    """A kqueue that turns readable when the process ends, or when the open file is written."""
    events = [
        _select.kevent(pid, _select.KQ_FILTER_PROC, _select.KQ_EV_ADD, _select.KQ_NOTE_EXIT),
        _select.kevent(file, _select.KQ_FILTER_VNODE, _select.KQ_EV_ADD, _select.KQ_NOTE_WRITE),
    ]
    queue = _select.kqueue()
    try:
        queue.control(events, 0)
    except OSError:
        queue.close()
        raise
    return queue


def _require_trust() -> None:
    if not is_trusted():
        raise OSError(errno.ENOTSUP, "the kernel's process records cannot be read")


def _records(*selection: int) -> list[Record]:
    records = []
    for fields in _KINFO_PROC.iter_unpack(_sysctl(_CTL_KERN, _KERN_PROC, *selection)):
        seconds, microseconds, flags, status, pid, name, parent, group, terminal, front = fields
        identity = (pid, _text(name), parent, group, max(terminal, 0), front)
        ending = status == _SZOMB or bool(flags & _P_WEXIT)
        condition = (status == _SSTOP, ending, status == _SZOMB, bool(flags & _P_EXEC))
        records.append(Record(*identity, seconds * 1_000_000 + microseconds, *condition))
    return records


def _sysctl(*numbers: int) -> bytes:
    name, size = (ctypes.c_int * len(numbers))(*numbers), ctypes.c_size_t()

    def succeeds(buffer: object) -> bool:
        return not _libc.sysctl(name, len(name), buffer, ctypes.pointer(size), *_NOTHING_TO_SET)

    for _ in range(5):  # the answer may outgrow its size between the two calls
        if succeeds(None) and succeeds(buffer := ctypes.create_string_buffer(size.value)):
            return buffer.raw[: size.value]
        if ctypes.get_errno() != errno.ENOMEM:
            break
    raise _failure()


def _information(call: str, pid: int, flavor: int, layout: struct.Struct) -> Any:
    """The one field of `layout`. For a descriptor, it is that of standard input."""
    _require_trust()
    buffer = ctypes.create_string_buffer(layout.size)
    which = (0, flavor) if call == "proc_pidfdinfo" else (flavor, ctypes.c_uint64(0))
    if getattr(_libc, call)(pid, *which, buffer, layout.size) != layout.size:
        raise _failure()
    return layout.unpack(buffer.raw)[0]


def _failure() -> OSError:
    return OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _text(field: bytes) -> str:
    return os.fsdecode(field.partition(b"\0")[0])
