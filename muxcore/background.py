"""The one way to leave work with a background process, which outlives the caller.

The caller uses `start` and then `await_ready`. The module that is started calls `detach` first,
and `announce_ready` once the caller may leave.
"""

import contextlib
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from typing import IO

from muxcore.context import Context
from muxcore.journal import Journal
from muxcore.plugins import Plugins
from muxcore.system.deadline import Deadline
from muxcore.system.paths import state_dir
from muxcore.system.processes import server_environment

_READY = b"ready"


def start(
    journal: Journal,
    module: str,
    arguments: Sequence[str],
    *,
    log: IO[bytes] | None = None,
    descriptors: Sequence[int] = (),
) -> subprocess.Popen[bytes]:
    """Run the module in a session of its own. It inherits `descriptors`, and prints to `log`."""
    env = server_environment() | {"MUXCORE_STATE_DIR": str(journal.root)}
    env.pop("MUXCORE_ITEM", None)  # the caller may be a step of another run
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log or subprocess.DEVNULL,
        cwd="/",
        env=env,
        pass_fds=descriptors,
        start_new_session=True,
    )


def await_ready(process: subprocess.Popen[bytes], given: bytes = b"") -> bool:
    """Write `given` to the process's standard input. False if it ended before it was ready."""
    return process.communicate(given)[0] == _READY


def detach(progress: Callable[[str], None] | None = None) -> Context:
    """Go on in a child, so that the caller has nothing to reap. The context has no time limit."""
    if os.fork():
        os._exit(0)
    return Context(Journal(state_dir()), Plugins(), Deadline(), progress)


def announce_ready() -> None:
    with contextlib.suppress(BrokenPipeError):  # the work goes on even if the caller has left
        os.write(1, _READY)
    os.dup2(2, 1)  # closes the pipe, which ends the caller's wait
