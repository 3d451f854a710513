"""Keeps a long-lived process on the code that it started with, while muxcore is reinstalled.

muxcore imports late, to start quickly, and starts programs from its own files. So a process that
is going to last reads the source of muxcore, its plugins and their libraries into memory. That
copy is used only for what has since been removed or replaced on the disk.
"""

import contextlib
import logging
import os
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from muxcore.system.code_copy import Copy

# For programs that need no package. Unlike a virtual environment's link, it outlasts a reinstall.
PYTHON = os.path.realpath(sys.executable)
_LASTING = 1.0  # seconds of waiting, after which a process is taken to be long-lived

_lock = threading.Lock()
_held: "Copy | None" = None
_waited = 0.0


def hold() -> None:
    """Read the code into memory. Only the first call does anything."""
    global _held
    with _lock:
        if _held is None:
            from muxcore.system.code_copy import Copy  # too slow to import for `status`

            _held = Copy()
            sys.meta_path.insert(0, _held)
            logging.getLogger(__name__).debug("holding a copy of the code")


def note_wait(seconds: float) -> None:
    """Hold the code once the process has waited for a while. A quick command never does."""
    global _waited
    _waited += seconds
    if _held is None and _waited >= _LASTING:
        with contextlib.suppress(ImportError):  # it is being reinstalled just now
            hold()


def path_of(file: Path) -> Path:
    """Where another process finds this source file, with the rest of its version around it."""
    return _held.path_of(file) if _held else file
