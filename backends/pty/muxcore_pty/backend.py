"""Each pane is a relay with no terminal around it."""

from muxcore import Pane, SplitRequest
from muxcore.relay import RelayBackend, start_detached


class PtyBackend(RelayBackend):
    def split(self, request: SplitRequest) -> Pane:
        return start_detached(request)
