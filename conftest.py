"""Gives every test in the repository a sandbox, and the harness."""

import os
import signal

import pytest
from support.harness import Harness

from muxcore.testing import sandbox

__all__ = ["sandbox"]

pytest_plugins = ["muxcore.testing.report"]  # so that a parallel run prints its summary too

# `nohup make test &` ignores these, and every process that a test starts would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
# Tests start muxcore thousands of times, and each would compile all of it again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture
def harness(sandbox):
    return Harness(sandbox)


@pytest.fixture(params=["tmux", "pty"])
def each_harness(sandbox, request):
    return Harness(sandbox, request.param)
