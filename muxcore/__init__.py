"""Start a command in a terminal-multiplexer pane exactly once, or say that it did not start."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from muxcore.api.launching import Launch, launch
    from muxcore.api.lookup import Index, get, index, prune
    from muxcore.api.running import Job, Run, run
    from muxcore.api.waiting import wait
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
    )  # fmt: skip
    from muxcore.hookspecs import hookimpl
    from muxcore.launches.status import LaunchStatus
    from muxcore.messages.sending import Message
    from muxcore.plugins import backends, load_backend
    from muxcore.protocol import (
        PROTOCOL_VERSION,
        Attaches,
        Backend,
        BackendSpec,
        Captures,
        CurrentCommand,
        Pane,
        ReportsCommand,
        ReportsViewers,
        SplitRequest,
        SubmitsLines,
    )  # fmt: skip
    from muxcore.runs.status import JobStatus, RunStatus

__version__ = "0.1.0"
__all__ = [
    "PROTOCOL_VERSION", "Attaches", "Backend", "BackendError", "BackendSpec", "BadInput",
    "Captures", "CorruptState", "CurrentCommand", "Index", "Job", "JobStatus", "Launch",
    "LaunchFailed", "LaunchStatus", "Message", "MuxcoreError", "Pane", "PaneGone", "Refused",
    "ReportsCommand", "ReportsViewers", "Run", "RunStatus", "SplitRequest", "StorageError",
    "SubmitsLines", "TimedOut", "backends", "get", "hookimpl", "index", "launch", "load_backend",
    "prune", "run", "wait",
]  # fmt: skip

# Each name is imported on first use, from the first of these that has it: the cheapest come first.
_MODULES = (
    "errors", "protocol", "hookspecs", "plugins", "api.waiting", "api.launching", "api.lookup",
    "messages.sending", "api.running",
)  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module in _MODULES if name in __all__ else ():
            if name in (found := vars(importlib.import_module(f"muxcore.{module}"))):
                return globals().setdefault(name, found[name])
        raise AttributeError(f"module 'muxcore' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
