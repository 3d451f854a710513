"""The pluggy hooks through which a plugin registers its backend or agent."""

import pluggy

from muxcore.agent_protocol import AgentSpec
from muxcore.protocol import BackendSpec

hookspec = pluggy.HookspecMarker("muxcore")
hookimpl = pluggy.HookimplMarker("muxcore")


@hookspec
def muxcore_backend() -> BackendSpec:  # type: ignore[empty-body]
    """Describe the backend. Its name must be the name of the plugin's entry point."""


@hookspec
def muxcore_agent() -> AgentSpec:  # type: ignore[empty-body]
    """Describe the agent. Its name must be the name of the plugin's entry point."""
