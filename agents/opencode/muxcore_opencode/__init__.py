"""OpenCode."""

from muxcore import hookimpl
from muxcore.agent_protocol import Agent, AgentSpec

PACKAGE = "opencode-ai"


@hookimpl
def muxcore_agent() -> AgentSpec:
    return AgentSpec(
        name="opencode",
        protocol=1,
        create=_create,
        program="opencode",
        version=_version,
        tested_with="1.19.5",
    )


def _create() -> Agent:
    from muxcore_opencode.agent import OpenCode

    return OpenCode()


def _version() -> str:
    from muxcore.agent_toolkit import installed_version

    return installed_version("opencode", PACKAGE)
