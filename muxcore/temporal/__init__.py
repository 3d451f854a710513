"""Runs on a fleet of machines, through Temporal. `records.py` has the theory of operation."""

import importlib.util

from muxcore.errors import Unsupported
from muxcore.system.installed import install_command

if importlib.util.find_spec("temporalio") is None:
    raise Unsupported(
        f"a fleet needs Temporal's SDK. Install it with: {install_command(extra='temporal')}"
    )

from muxcore.temporal.transport import Fleet

__all__ = ["Fleet"]
