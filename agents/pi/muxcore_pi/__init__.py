"""The pi coding agent, under both of its package names."""

from muxcore import hookimpl
from muxcore.agent_protocol import Agent, AgentSpec

PACKAGES = ("@earendil-works/pi-coding-agent", "@mariozechner/pi-coding-agent")


@hookimpl
def muxcore_agent() -> AgentSpec:
    return AgentSpec(
        name="pi",
        protocol=1,
        create=_create,
        program="pi",
        version=_version,
        tested_with="0.73.1, 1.10.0",
        named_with=("pi",),
    )


def _create() -> Agent:
    from muxcore_pi.agent import Pi

    return Pi()


def _version() -> str:
    from muxcore.agent_toolkit import installed_version

    return installed_version("pi", *PACKAGES)
