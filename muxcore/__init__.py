"""Start a command in a terminal-multiplexer pane exactly once, or say that it did not start."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from muxcore.client import (
        Client,
        add,
        backends,
        clean,
        events,
        get,
        index,
        launch,
        list_agents,
        load_backend,
        merge,
        next_waiting,
        prune,
        report,
        restore,
        retry,
        run,
        sleep,
        status_line,
        up,
    )
    from muxcore.errors import (
        BackendError,
        BadInput,
        BadPlan,
        BadPlugin,
        CorruptState,
        LaunchFailed,
        MuxcoreError,
        NoMatch,
        NoOutcome,
        NotFound,
        PaneGone,
        Refused,
        StorageError,
        TimedOut,
        Unreachable,
        Unsupported,
    )  # fmt: skip
    from muxcore.handles import Job, Launch, Run, wait
    from muxcore.hookspecs import hookimpl
    from muxcore.line import StatusLine
    from muxcore.model.documents import (
        Answer,
        Answered,
        Index,
        JobStatus,
        LaunchStatus,
        Message,
        RunStatus,
        TranscriptEntry,
    )
    from muxcore.model.events import Event
    from muxcore.model.reports import JobReport, RunReport
    from muxcore.model.usage import Usage
    from muxcore.model.work import Cleaned
    from muxcore.protocol import (
        PROTOCOL_VERSION,
        Attaches,
        Backend,
        BackendSpec,
        Captures,
        CurrentCommand,
        EntersLines,
        FindsPanes,
        Pane,
        ReadsScreen,
        ReadsScreens,
        RecordsOutput,
        ReportsCommand,
        ReportsViewers,
        SplitRequest,
        VisitsPanes,
    )  # fmt: skip
    from muxcore.screen import Screen
    from muxcore.verbs.logs import Log

__version__ = "0.2.0"
__all__ = [
    "PROTOCOL_VERSION",
    "Answer",
    "Answered",
    "Attaches",
    "Backend",
    "BackendError",
    "BackendSpec",
    "BadInput",
    "BadPlan",
    "BadPlugin",
    "Captures",
    "Cleaned",
    "Client",
    "CorruptState",
    "CurrentCommand",
    "EntersLines",
    "Event",
    "FindsPanes",
    "Index",
    "Job",
    "JobReport",
    "JobStatus",
    "Launch",
    "LaunchFailed",
    "LaunchStatus",
    "Log",
    "Message",
    "MuxcoreError",
    "NoMatch",
    "NoOutcome",
    "NotFound",
    "Pane",
    "PaneGone",
    "ReadsScreen",
    "ReadsScreens",
    "RecordsOutput",
    "Refused",
    "ReportsCommand",
    "ReportsViewers",
    "Run",
    "RunReport",
    "RunStatus",
    "Screen",
    "SplitRequest",
    "StatusLine",
    "StorageError",
    "TimedOut",
    "TranscriptEntry",
    "Unreachable",
    "Unsupported",
    "Usage",
    "VisitsPanes",
    "add",
    "backends",
    "clean",
    "events",
    "get",
    "hookimpl",
    "index",
    "launch",
    "list_agents",
    "load_backend",
    "merge",
    "next_waiting",
    "prune",
    "report",
    "restore",
    "retry",
    "run",
    "sleep",
    "status_line",
    "up",
    "wait",
]  # fmt: skip

# Each name is imported on first use, from the first of these that has it: the cheapest come first.
_MODULES = (
    "errors", "protocol", "hookspecs", "model.documents", "model.events", "model.reports",
    "client", "handles",
)  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module in _MODULES if name in __all__ else ():
            if name in (found := vars(importlib.import_module(f"muxcore.{module}"))):
                return globals().setdefault(name, found[name])
        raise AttributeError(f"module 'muxcore' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
