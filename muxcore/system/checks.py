"""Runs a command for its exit status. The command does not outlive its caller's interest."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence

from muxcore.system.deadline import Deadline
from muxcore.system.processes import kernel

# Its input ends when the caller does, even if that is killed.
_GUARD = 'read -r group && { read -r end; kill -s KILL -- "-$group"; }'


def succeeds(
    argv: Sequence[str],
    cwd: str,
    env: Mapping[str, str],
    limit: Deadline,
    is_wanted: Callable[[], bool],
) -> bool:
    """False too if it was cut short. Raises `OSError` if it cannot be run."""
    with _start(["/bin/sh", "-c", _GUARD], "/", {}, subprocess.PIPE) as guard:
        assert guard.stdin
        check = _start(argv, cwd, env, subprocess.DEVNULL)
        try:
            guard.stdin.write(b"%d\n" % check.pid)
            limit.until(lambda: check.poll() is not None or not is_wanted(), every=0.02)
        finally:
            if check.poll() is None:
                _end_session(check.pid)
    return check.wait() == 0


def _start(
    argv: Sequence[str], cwd: str, env: Mapping[str, str], stdin: int
) -> subprocess.Popen[bytes]:
    quiet = subprocess.DEVNULL
    return subprocess.Popen(
        argv, 0, stdin=stdin, stdout=quiet, stderr=quiet, cwd=cwd, env=env, start_new_session=True
    )


def _end_session(leader: int) -> None:
    """A program such as `timeout` makes a process group of its own."""
    for group in (leader, *{process.group for process in kernel.everyone()}):
        with contextlib.suppress(OSError):
            if group and os.getsid(group) == leader:
                os.killpg(group, signal.SIGKILL)
