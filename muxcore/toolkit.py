"""Helpers for writing a backend."""

from muxcore.durations import time_limit
from muxcore.engine.terminal import complete_hang_up, first_process_on, inspect_terminal
from muxcore.locks import file_lock, queued_lock
from muxcore.paths import runtime_dir
from muxcore.processes import LAUNCH_VARIABLE, ProcessId, server_environment

__all__ = [
    "LAUNCH_VARIABLE",
    "ProcessId",
    "complete_hang_up",
    "file_lock",
    "first_process_on",
    "inspect_terminal",
    "queued_lock",
    "runtime_dir",
    "server_environment",
    "time_limit",
]
