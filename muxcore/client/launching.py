"""The request that starts a command."""

import os
import time
from collections.abc import Mapping

from muxcore.client.request import Request
from muxcore.context import Context
from muxcore.errors import BadInput, LaunchFailed
from muxcore.launches.spec import DEFAULT_TIMEOUT, LaunchSpec
from muxcore.launches.status import status_of
from muxcore.model.documents import LaunchStatus
from muxcore.model.durations import Duration, seconds, seconds_or_none
from muxcore.plugins import backends


class StartLaunch(Request[LaunchStatus]):
    command: tuple[str, ...]
    backend: str | None = None
    name: str | None = None
    cwd: str | None = None
    env: Mapping[str, str] | None = None
    timeout: Duration = DEFAULT_TIMEOUT
    ready_delay: Duration | None = None
    gate: bool = True
    close: bool = False

    def perform(self, context: Context) -> LaunchStatus:
        from muxcore.launches import launcher

        spec = LaunchSpec(
            self.command,
            backends.choose(context.plugins, self.backend),
            _absolute("." if self.cwd is None else self.cwd),
            self.env or {},
            name=self.name,
            timeout=seconds(self.timeout, "timeout"),
            ready_delay=seconds_or_none(self.ready_delay, "ready delay"),
            gate=self.gate,
            close=self.close,
        )
        return status_of(context.journal, launcher.launch(context, spec))

    def cancellation(self) -> LaunchFailed:
        """It has no record, so its status has no id."""
        cause, now = "it was cancelled before it began", time.time()
        status = LaunchStatus(
            "", self.name, "failed", self.backend or "", None, "", "", self.cwd or "",
            sends=0, pid=None, exit_code=None, error=cause,
            created_at=now, started_at=None, ended_at=now,
        )  # fmt: skip
        return LaunchFailed(status, "")


def _absolute(directory: str) -> str:
    if not directory:  # most likely a variable that was not set
        raise BadInput("the directory's name is empty. Give one, or leave it out.")
    try:
        # Links are kept, as `cd` keeps them, except that `link/..` is not where the link lies.
        return (os.path.realpath if ".." in directory.split("/") else os.path.abspath)(directory)
    except (FileNotFoundError, ValueError):
        raise BadInput("the directory does not exist. Name another with --cwd.") from None
