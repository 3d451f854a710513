"""Each pane is a relay with no terminal around it."""

from muxcore import BackendError, Pane, SplitRequest
from muxcore.relay import RelayBackend, start_detached


class PtyBackend(RelayBackend):
    def split(self, request: SplitRequest) -> Pane:
        if request.place == "split" or request.session:
            raise BackendError(
                "the pty backend has neither splits nor sessions. "
                "Leave out --place and --session, or choose another backend."
            )
        return start_detached(request)
