"""What the runner asks of the system. Like the runner, it imports only modules written in C."""

import posix
import sys
import time

_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC


def identity() -> str:
    """A pid and a moment when it was in use, as `ProcessId` has them."""
    now = time.clock_gettime(time.CLOCK_BOOTTIME) if sys.platform == "linux" else time.time()
    return f"{posix.getpid()}/{now!r}"


def shell_environment() -> dict[bytes, bytes]:
    """The environment as the shell passed it, before Python added LC_CTYPE to a C locale."""
    if sys.platform == "linux":
        with open("/proc/self/environ", "rb") as file:
            entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
        return {name: value for name, equals, value in entries if name and equals}
    env = dict(posix.environ)
    if sys.flags.utf8_mode and env.get(b"LC_CTYPE") in (b"UTF-8", b"C.UTF-8"):
        del env[b"LC_CTYPE"]
    return env


def never_ran_exec(child: int) -> bool:
    """Linux keeps a flag that exec clears. Elsewhere, the answer is always no."""
    try:
        with open(f"/proc/{child}/stat", "rb") as file:
            return bool(int(file.read().rpartition(b")")[2].split()[6]) & _FORKED_WITHOUT_EXEC)
    except OSError:
        return False
