"""The class that a backend's author inherits."""

from collections.abc import Iterator

import pytest

from muxcore.testing import report
from muxcore.testing.capability_checks import CapabilityChecks
from muxcore.testing.isolation import Sandbox
from muxcore.testing.launch_checks import LaunchChecks
from muxcore.testing.protocol_checks import LifetimeChecks, PlacementChecks, ProtocolChecks
from muxcore.testing.rig import Rig


class BackendSuite(ProtocolChecks, LifetimeChecks, PlacementChecks, CapabilityChecks, LaunchChecks):
    """Subclass this under a name that begins with `Test`, and supply `backend_name`.

    That fixture gives the name of an installed plugin. It may use `sandbox` to prepare things.
    """

    @pytest.fixture
    def sandbox(self) -> Iterator[Sandbox]:
        with Sandbox() as entered:
            yield entered

    @pytest.fixture
    def rig(self, request: pytest.FixtureRequest, sandbox: Sandbox, backend_name: str) -> Rig:
        if not request.config.pluginmanager.is_registered(report):
            request.config.pluginmanager.register(report)
        request.node.user_properties.append(
            ("muxcore_suite", f"{backend_name} ({type(self).__name__})")
        )
        return Rig(sandbox, backend_name, request.node.user_properties)
