"""Runs a user's hook or check, with a limit on its time."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from typing import IO

from muxcore.system.code import PYTHON
from muxcore.system.deadline import Deadline
from muxcore.system.processes import kernel, server_environment

TIME_LIMIT = 30  # seconds

# A small parent enforces the limit, so that it holds even after muxcore itself has exited.
_PARENT = """
import os, signal, subprocess, sys
try:
    sys.exit(subprocess.Popen(sys.argv[2:]).wait(float(sys.argv[1])))
except subprocess.TimeoutExpired:
    os.killpg(0, signal.SIGKILL)
except OSError as error:
    sys.exit(f"muxcore: cannot run {sys.argv[2]!r}: {error.strerror}")
"""


def run_hook(
    argv: Sequence[str], document: object, cwd: str | None = None, output: IO[bytes] | None = None
) -> str | None:
    """Run a hook with `document` as its input. Returns what went wrong, or None."""
    try:
        with tempfile.TemporaryFile() as given:  # a pipe would block on a hook that reads nothing
            given.write(json.dumps(document).encode() + b"\n")
            given.seek(0)
            hook = subprocess.Popen(
                [PYTHON, "-SI", "-c", _PARENT, str(TIME_LIMIT), *argv],
                stdin=given,
                stdout=output,
                stderr=output,
                cwd=cwd,
                env=server_environment(),
                start_new_session=True,
            )
    except OSError as error:
        return f"could not be run: {error}"
    if (status := hook.wait()) == -signal.SIGKILL:
        return f"was stopped after {TIME_LIMIT} s"
    return f"exited with status {status}" if status else None


# Kills a check's process group once its input ends, which happens even if the caller is killed.
_GUARD = 'read -r group && { read -r end; kill -s KILL -- "-$group"; }'


def succeeds(
    argv: Sequence[str],
    cwd: str,
    env: Mapping[str, str],
    limit: Deadline,
    is_wanted: Callable[[], bool],
) -> bool:
    """Does the check exit with 0 in time? Raises `OSError` if it cannot be run."""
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
    """Kill every group in the session, since a program such as `timeout` makes its own."""
    for group in (leader, *{process.group for process in kernel.everyone()}):
        with contextlib.suppress(OSError):
            if group and os.getsid(group) == leader:
                os.killpg(group, signal.SIGKILL)
