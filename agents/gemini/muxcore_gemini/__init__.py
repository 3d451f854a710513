"""Google's Gemini CLI."""

from muxcore import hookimpl
from muxcore.agent_protocol import Agent, AgentSpec

PACKAGE = "@google/gemini-cli"


@hookimpl
def muxcore_agent() -> AgentSpec:
    return AgentSpec(
        name="gemini",
        protocol=1,
        create=_create,
        program="gemini",
        version=_version,
        tested_with="0.72.0",
        named_with=("gemini",),
    )


def _create() -> Agent:
    from muxcore_gemini.agent import Gemini

    return Gemini()


def _version() -> str:
    from muxcore.agent_toolkit import installed_version

    return installed_version("gemini", PACKAGE)
