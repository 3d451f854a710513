"""OpenCode, versions 1 and 2."""

from muxcore import hookimpl
from muxcore.agent_protocol import Agent, AgentSpec


@hookimpl
def muxcore_agent() -> AgentSpec:
    return AgentSpec(
        name="opencode",
        protocol=1,
        create=_create,
        program="opencode",
        version=_version,
        tested_with="1.19.5, 2.2.5",
        named_with=("opencode",),
    )


def _create() -> Agent:
    from muxcore_opencode.agent import OpenCode

    return OpenCode()


def _version() -> str:
    from muxcore_opencode import versions

    return versions.installed()
