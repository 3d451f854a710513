"""The conformance kit for backends, and the helpers that it is built on. It needs pytest."""

from muxcore.testing.conditions import require, unavailable, wait_until
from muxcore.testing.isolation import Sandbox, sandbox

__all__ = ["Sandbox", "require", "sandbox", "unavailable", "wait_until"]
