"""Keeps real agents off the network: they get loopback, and on it the mock model."""

import contextlib
import ctypes
import fcntl
import os
import re
import socket
import struct
import sys

import pytest

from muxcore.testing import unavailable
from muxcore.testing.mock_model import Model

_CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_ONLINE_SETTINGS = re.compile(
    r"_PROXY$|API_?KEY|TOKEN"
    r"|^(ANTHROPIC|AWS|AZURE|CLAUDE|CODEX|COPILOT|GEMINI|GOOGLE|OPENAI|OPENCODE|PI_)",
    re.IGNORECASE,
)


@contextlib.contextmanager
def loopback_only():
    """Move this thread, and all that it starts, into a network namespace with only loopback."""
    if sys.platform != "linux":
        unavailable("real agents are tested only on Linux, in a network namespace")
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as original:
        moved = libc.unshare(_CLONE_NEWNET) == 0
        if not moved and [name for _, name in socket.if_nameindex()] != ["lo"]:
            unavailable("no right to make a network namespace: run pytest under `unshare -rn`")
        try:
            if moved:
                with socket.socket() as any_socket:
                    fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
            yield
        finally:
            if moved and libc.setns(original.fileno(), _CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), "cannot return to the first network namespace")


@contextlib.contextmanager
def offline_model(sandbox):
    """The mock model, with the sandbox cut off from everything else."""
    assert not sandbox.processes(), "a process that has already started would stay online"
    for name in list(filter(_ONLINE_SETTINGS.search, os.environ)):
        del os.environ[name]  # the sandbox puts them back
    with loopback_only(), Model() as server:
        try:
            yield server
        finally:
            sandbox.end_processes()


@pytest.fixture
def model(sandbox):
    """Name this before any fixture that starts a process."""
    with offline_model(sandbox) as server:
        yield server
