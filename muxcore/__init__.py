"""Start a command in a terminal-multiplexer pane exactly once, or say that it did not start."""

from typing import TYPE_CHECKING

from muxcore.errors import (
    BackendError,
    BadInput,
    CorruptState,
    LaunchFailed,
    MuxcoreError,
    PaneGone,
    Refused,
    StorageError,
    TimedOut,
)
from muxcore.hookspecs import hookimpl
from muxcore.protocol import (
    PROTOCOL_VERSION,
    Attaches,
    Backend,
    BackendSpec,
    Captures,
    CurrentCommand,
    Pane,
    ReportsCommand,
    SplitRequest,
    SubmitsLines,
)

__version__ = "0.1.0"
