"""Runs a user's hook, with a document on its standard input and a limit on its time."""

import json
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from typing import IO

from muxcore.system.code import PYTHON
from muxcore.system.processes import server_environment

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
    """What went wrong, if anything did."""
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
