"""Plugins: loading them through pluggy, and keeping their faults to themselves."""

from muxcore.plugins.manager import Plugins

__all__ = ["Plugins"]
