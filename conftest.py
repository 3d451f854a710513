"""Gives every test in the repository a sandbox, and the harness."""

import os
import signal

import pytest
from support.harness import FULL, Harness

from muxcore.testing import sandbox

__all__ = ["sandbox"]

pytest_plugins = [
    "muxcore.testing.report",  # so that a parallel run prints its summary too
    "support.sampling",
]

# `make test &` ignores this, and every process that a test starts would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Tests start muxcore thousands of times, and each would compile all of it again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
if FULL:  # a stress test at its full size needs more than the limit in pyproject.toml
    os.environ.setdefault("PYTEST_TIMEOUT", "7200")


@pytest.fixture(autouse=True, scope="session")
def hang_ups_reach_what_tests_start():
    """Under nohup. A handler still shields the tests, and no program inherits it."""
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


@pytest.fixture
def harness(sandbox):
    return Harness(sandbox)


@pytest.fixture(params=["tmux", "pty"])
def each_harness(sandbox, request):
    return Harness(sandbox, request.param)
