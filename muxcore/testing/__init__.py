"""The conformance kit for backends, and the helpers that it is built on. It needs pytest."""

import pytest

# Before the imports, so that a failed check shows what it compared.
pytest.register_assert_rewrite(
    "muxcore.testing.agent_suite",
    "muxcore.testing.capability_checks",
    "muxcore.testing.launch_checks",
    "muxcore.testing.protocol_checks",
    "muxcore.testing.report",
)

from muxcore.testing.isolation import (  # noqa: E402
    Sandbox,
    display,
    require,
    sandbox,
    unavailable,
    wait_until,
)
from muxcore.testing.suite import BackendSuite  # noqa: E402

__all__ = ["BackendSuite", "Sandbox", "display", "require", "sandbox", "unavailable", "wait_until"]
