"""The Claude Code plugin for muxcore."""

import muxcore
from muxcore.agent_protocol import Agent, AgentSpec


@muxcore.hookimpl
def muxcore_agent() -> AgentSpec:
    return AgentSpec(
        name="claude",
        protocol=1,
        create=_create,
        program="claude",
        version=_version,
        tested_with="2.1.358",
        named_with=("claude",),
    )


def _create() -> Agent:
    from muxcore_claude.agent import Claude

    return Claude()


def _version() -> str:
    from muxcore.agent_toolkit import installed_version
    from muxcore_claude.agent import PACKAGE

    return installed_version("claude", PACKAGE)
