"""Each pane is a relay with no terminal around it."""

import subprocess
import time

from muxcore import BackendError, Pane, SplitRequest
from muxcore.relay import Invitation, RelayBackend, outside_environment


class PtyBackend(RelayBackend):
    def split(self, request: SplitRequest) -> Pane:
        with Invitation(request, mirrored=False) as invitation:
            try:
                subprocess.run(
                    invitation.command,
                    env=outside_environment(),
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                    timeout=request.deadline - time.monotonic(),
                    check=True,
                )
            except (OSError, subprocess.SubprocessError) as error:
                raise BackendError(f"cannot start the pane's relay: {error}") from error
            return invitation.start_shell()
