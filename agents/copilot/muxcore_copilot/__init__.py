"""The GitHub Copilot CLI plugin for muxcore."""

import muxcore
from muxcore.agent_protocol import Agent, AgentSpec


@muxcore.hookimpl
def muxcore_agent() -> AgentSpec:
    return AgentSpec(
        name="copilot",
        protocol=1,
        create=_create,
        program="copilot",
        version=_version,
        tested_with="1.0.102",
        named_with=("copilot",),
    )


def _create() -> Agent:
    from muxcore_copilot.agent import Copilot

    return Copilot()


def _version() -> str:
    from muxcore.agent_toolkit import installed_version
    from muxcore_copilot.agent import PACKAGE

    return installed_version("copilot", PACKAGE)
