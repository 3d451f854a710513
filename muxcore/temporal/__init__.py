"""Runs on a fleet of machines, through Temporal. `records.py` has the theory of operation."""

import importlib.util

from muxcore.client import install_command
from muxcore.errors import BadInput

if importlib.util.find_spec("temporalio") is None:
    raise BadInput(
        f"a fleet needs Temporal's SDK. Install it with: {install_command(extra='temporal')}"
    )

from muxcore.temporal.fleet import Fleet

__all__ = ["Fleet"]
