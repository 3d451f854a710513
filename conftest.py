"""Gives every test in the repository the `sandbox` fixture."""

from muxcore.testing import sandbox

__all__ = ["sandbox"]
