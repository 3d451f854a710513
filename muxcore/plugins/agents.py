"""Agent plugins: loading one or all, and reporting on them."""

import contextlib
import shutil
from dataclasses import dataclass
from typing import cast

from muxcore import agent_protocol
from muxcore.agent_protocol import Agent, AgentSpec
from muxcore.errors import BadPlugin
from muxcore.plugins.faults import Guarded, blamed_on, broken
from muxcore.plugins.manager import Kind, Plugins
from muxcore.threads import side_by_side

AGENT = Kind("agent", "muxcore.agents", AgentSpec)
_CAPABILITIES: dict[str, type] = {
    "activity": agent_protocol.Observes,
    "literal": agent_protocol.ShapesText,
    "transcript": agent_protocol.KeepsTranscript,
    "commands": agent_protocol.BuildsCommands,
    "permissions": agent_protocol.EnforcesPermissions,
    "restore": agent_protocol.Resumes,
}


@dataclass(frozen=True)
class AgentReport:
    name: str
    usable: bool = False
    program: str | None = None  # None if it is not on PATH here; a pane's PATH may still have it
    version: str | None = None
    tested_with: str | None = None
    capabilities: tuple[str, ...] = ()
    error: str | None = None


def spec_of(plugins: Plugins, name: str) -> AgentSpec:
    return cast(AgentSpec, plugins.spec(AGENT, name))


def load(plugins: Plugins, name: str) -> Agent:
    """Raises `BadPlugin`, saying why, if it cannot be used. Its faults raise `BackendError`."""
    spec = spec_of(plugins, name)
    with blamed_on(f"agent {name}"):
        agent = spec.create()
    if not isinstance(agent, Agent):
        raise broken(f"agent {name}", "it has no `recognises` method")
    if hasattr(agent, "transcript") and not isinstance(agent, agent_protocol.KeepsTranscript):
        cause = "it has `transcript` and no `read`, which replaces `mark`, `turns` and `judge`"
        raise broken(f"agent {name}", cause)
    return cast(Agent, Guarded(f"agent {name}", agent))


def load_all(plugins: Plugins) -> dict[str, Agent]:
    """The agents that can be used. One broken plugin must not hide the others."""
    plugins.load_all(AGENT)
    found = {}
    for name in plugins.names(AGENT):
        with contextlib.suppress(BadPlugin):
            found[name] = load(plugins, name)
    return found


def reports(plugins: Plugins) -> tuple[AgentReport, ...]:
    names = plugins.names(AGENT, look_again=True)
    # An agent may take seconds to say its version.
    return tuple(side_by_side(lambda name: _report(plugins, name), names))


def _report(plugins: Plugins, name: str) -> AgentReport:
    try:
        agent, spec = load(plugins, name), spec_of(plugins, name)
        able = tuple(label for label, kind in _CAPABILITIES.items() if isinstance(agent, kind))
        program = shutil.which(spec.program)
        with blamed_on(f"agent {name}"):
            version = (program and spec.version()) or None
        return AgentReport(name, True, program, version, spec.tested_with or None, able)
    except BadPlugin as error:
        return AgentReport(name, error=str(error))
