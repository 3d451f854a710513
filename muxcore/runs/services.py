"""Whether a service is ready."""

import contextlib
import os
import signal
import socket
import subprocess

from muxcore.context import Context
from muxcore.errors import BadInput
from muxcore.journal import Journal, runs
from muxcore.launches.observing import settle
from muxcore.model.launches import LaunchRecord
from muxcore.model.plans import Argv, Ready
from muxcore.model.runs import JobRecord
from muxcore.runs.current import Current
from muxcore.runs.searches import OutputSearch
from muxcore.system.processes import server_environment

LONGEST_CHECK = 30.0  # seconds for one run of a `ready` command


def needs_are_met(journal: Journal, job: JobRecord) -> bool:
    """A service may have ended a moment ago, before its own worker has recorded that."""
    for name in job.needed:
        need = runs.find_job(journal, job.run, name)
        if need is None or not need.meets_needs:
            return False
        attempt = runs.in_flight(journal, need)
        if attempt and not settle(journal, attempt.launch).is_live:
            return False
    return True


class Probe:
    """For one launch of a service."""

    def __init__(self, context: Context, ready: Ready) -> None:
        self._ready = ready
        self._unseen = OutputSearch(context, ready.output) if ready.output else None

    def is_ready(self, context: Context, current: Current, launch: LaunchRecord) -> bool:
        port, _, command = self._ready
        if self._unseen and self._unseen.finds_it(launch):
            self._unseen = None
        return (
            not self._unseen
            and (not port or _takes_connections(port))
            and (not command or _succeeds(context, current, command))
        )


def _takes_connections(port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_connection(("localhost", port), timeout=1):
        return True
    return False


def _succeeds(context: Context, current: Current, argv: Argv) -> bool:
    quiet = subprocess.DEVNULL
    try:
        check = subprocess.Popen(
            argv,
            cwd=current.cwd,
            env={**server_environment(), **current.env},
            stdin=quiet,
            stdout=quiet,
            stderr=quiet,
            start_new_session=True,
        )
    except OSError as error:
        raise BadInput(f"its `ready` command cannot be run: {error}") from None
    if not context.deadline.within(LONGEST_CHECK).until(lambda: check.poll() is not None, 0.02):
        os.killpg(check.pid, signal.SIGKILL)
    return check.wait() == 0
