"""Gives every test in the repository the `sandbox` fixture."""

import signal

from muxcore.testing import sandbox

__all__ = ["sandbox"]

pytest_plugins = ["muxcore.testing.report"]  # so that a parallel run prints its summary too

# A script's `make test &` ignores Ctrl-C, and every process that a test starts would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
