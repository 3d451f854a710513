"""The conformance kit for backends, and the helpers that it is built on. It needs pytest."""

import pytest

# Before the imports, so that a failed check shows what it compared.
pytest.register_assert_rewrite(
    "muxcore.testing.capability_checks",
    "muxcore.testing.launch_checks",
    "muxcore.testing.lifetime_checks",
    "muxcore.testing.placement_checks",
    "muxcore.testing.protocol_checks",
    "muxcore.testing.report",
)

from muxcore.testing.conditions import require, unavailable, wait_until  # noqa: E402
from muxcore.testing.display import display  # noqa: E402
from muxcore.testing.isolation import Sandbox, sandbox  # noqa: E402
from muxcore.testing.suite import BackendSuite  # noqa: E402

__all__ = ["BackendSuite", "Sandbox", "display", "require", "sandbox", "unavailable", "wait_until"]
