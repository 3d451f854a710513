"""The Codex plugin for muxcore."""

import muxcore
from muxcore.agent_protocol import Agent, AgentSpec


@muxcore.hookimpl
def muxcore_agent() -> AgentSpec:
    return AgentSpec(
        name="codex",
        protocol=1,
        create=_create,
        program="codex",
        version=_version,
        tested_with="0.177.3",
        named_with=("codex",),
    )


def _create() -> Agent:
    from muxcore_codex.agent import Codex

    return Codex()


def _version() -> str:
    from muxcore.agent_toolkit import installed_version
    from muxcore_codex.agent import PACKAGE

    return installed_version("codex", PACKAGE)
