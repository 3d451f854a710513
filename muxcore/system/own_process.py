"""What the runner asks of the system. On Linux, it imports only modules written in C."""

import errno
import posix
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from muxcore.system import libsystem
    from muxcore.system.switch import IS_LINUX
else:
    from switch import IS_LINUX

    if not IS_LINUX:
        import libsystem

_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC


def identity() -> str:
    """This process as `ProcessId` writes it, less the boot."""
    pid = posix.getpid()
    if IS_LINUX:
        return f"{pid}/{time.clock_gettime(time.CLOCK_BOOTTIME)!r}"
    own = _record(pid)
    return f"{pid}/{time.clock_gettime(time.CLOCK_MONOTONIC_RAW)!r}@{own.start if own else 0}"


def shell_environment() -> dict[bytes, bytes]:
    """The environment as the shell passed it, before Python added LC_CTYPE to a C locale."""
    if IS_LINUX:
        with open("/proc/self/environ", "rb") as file:
            return _variables(file.read().split(b"\0"))
    env = dict(posix.environ)
    if env.get(b"LC_CTYPE") in (b"UTF-8", b"C.UTF-8"):
        try:
            passed = _variables(libsystem.arguments_and_environment(posix.getpid())[1])
        except OSError:
            return env
        del env[b"LC_CTYPE"]
        env.update((name, passed[name]) for name in passed.keys() & {b"LC_CTYPE"})
    return env


def never_ran_exec(child: int) -> bool:
    """Was the child, whose close-on-exec descriptors have closed, killed before its exec?"""
    if not IS_LINUX:  # macOS closes them before it sets its flag, so only a dead child is judged
        own, other = _record(posix.getpid()), _record(child)
        return bool(own and own.ran_exec and other and other.ending and not other.ran_exec)
    try:
        with open(f"/proc/{child}/stat", "rb") as file:
            return bool(int(file.read().rpartition(b")")[2].split()[6]) & _FORKED_WITHOUT_EXEC)
    except OSError:
        return False


def terminal_is_closed() -> bool:
    if not IS_LINUX:  # macOS goes on answering for it until the shell has exited, but takes no more
        try:
            posix.write(0, b"")
        except OSError as error:
            return error.errno == errno.EIO or not posix.isatty(0)
    return not posix.isatty(0)


def _record(pid: int) -> "libsystem.Record | None":
    try:
        return libsystem.record(pid)
    except OSError:
        return None


def _variables(entries: list[bytes]) -> dict[bytes, bytes]:
    parts = [entry.partition(b"=") for entry in entries]
    return {name: value for name, equals, value in parts if name and equals}
