"""A relay runs the user's shell on a terminal of its own and serves it on a private socket.

It gives a whole backend to a multiplexer that can only start a program in a new pane. Nothing is
typed or read through the multiplexer, so nothing depends on focus:

    class MyBackend(RelayBackend):
        def split(self, request):
            with RelayStarter(request) as starter:
                open_a_pane_that_runs(starter.command)
                return starter.start_shell()
"""

from muxcore.relay.backend import RelayBackend
from muxcore.relay.starter import RelayStarter, start_detached
from muxcore.system.processes import outside_environment

__all__ = ["RelayBackend", "RelayStarter", "outside_environment", "start_detached"]
