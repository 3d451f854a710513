"""Gives every test in the repository the `sandbox` fixture."""

from muxcore.testing import sandbox

__all__ = ["sandbox"]

pytest_plugins = ["muxcore.testing.report"]  # so that a parallel run prints its summary too
