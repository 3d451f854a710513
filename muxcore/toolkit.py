"""Helpers for writing a backend."""

from muxcore.system.deadline import time_limit
from muxcore.system.locks import file_lock, queued_lock
from muxcore.system.paths import runtime_dir
from muxcore.system.processes import LAUNCH_VARIABLE, ProcessId, server_environment
from muxcore.system.terminal import complete_hang_up, first_process_on, inspect_terminal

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
