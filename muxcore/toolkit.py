"""Helpers for writing a backend."""

import contextlib
import os
from typing import Literal

from muxcore.logs.files import recorder_command
from muxcore.protocol import Place
from muxcore.screen import Screen
from muxcore.system.deadline import time_limit
from muxcore.system.locks import file_lock, queued_lock
from muxcore.system.paths import runtime_dir
from muxcore.system.processes import (
    LAUNCH_VARIABLE,
    ProcessId,
    kernel,
    outside_environment,
    server_environment,
)
from muxcore.system.tty import complete_hang_up, first_process_on, inspect_terminal

__all__ = [
    "LAUNCH_VARIABLE",
    "ProcessId",
    "Screen",
    "complete_hang_up",
    "file_lock",
    "first_process_on",
    "inspect_terminal",
    "outside_environment",
    "queued_lock",
    "recorder_command",
    "runtime_dir",
    "server_environment",
    "side_to_split",
    "terminal_size",
    "time_limit",
]

_LEAST_COLUMNS, _LEAST_ROWS = 80, 20


def side_to_split(
    columns: int, rows: int, place: Place | None, divider: int = 1
) -> Literal["right", "down"] | None:
    """Where a new pane goes beside one of this size, or None if it should get a window.

    Unless a split is asked for, both halves stay at least 80x20. `divider` is the number of rows
    or columns that the multiplexer puts between them.
    """
    if place not in (None, "split"):
        return None
    if columns >= 2 * _LEAST_COLUMNS + divider and rows >= _LEAST_ROWS:
        return "right"
    if rows >= 2 * _LEAST_ROWS + divider and columns >= _LEAST_COLUMNS:
        return "down"
    if place == "split":
        return "right" if columns / _LEAST_COLUMNS > rows / _LEAST_ROWS else "down"
    return None


def terminal_size(pid: int) -> os.terminal_size | None:
    """The size of that process's terminal, if it has one."""
    if (process := kernel.describe(pid)) and process.terminal:
        flags = os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK
        with contextlib.suppress(OSError):
            path = kernel.terminal_path(process.terminal)
            with open(os.open(path, flags), "rb", buffering=0) as terminal:
                return os.get_terminal_size(terminal.fileno())
    return None
