"""Agent plugins: loading one or all, and reporting on them."""

import contextlib
import functools
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from muxcore import agent_protocol
from muxcore.agent_protocol import Agent, AgentSpec
from muxcore.errors import BadPlugin
from muxcore.manifests import loader
from muxcore.plugins.faults import Guarded, blamed_on, broken
from muxcore.plugins.manager import Kind, Plugins
from muxcore.system import manifests
from muxcore.threads import side_by_side
from muxcore.values import Value

AGENT = Kind("agent", "muxcore.agents", AgentSpec)
_CAPABILITIES: dict[str, type] = {
    "activity": agent_protocol.Observes,
    "literal": agent_protocol.ShapesText,
    "transcript": agent_protocol.KeepsTranscript,
    "commands": agent_protocol.BuildsCommands,
    "permissions": agent_protocol.EnforcesPermissions,
    "restore": agent_protocol.Resumes,
}


class AgentReport(Value):
    name: str
    usable: bool = False
    program: str | None = None  # None if it is not on PATH here; a pane's PATH may still have it
    version: str | None = None
    tested_with: str | None = None
    capabilities: tuple[str, ...] = ()
    error: str | None = None
    is_newer: bool = False  # than any version that was tested
    manifest: str | None = None  # the user's


def names(plugins: Plugins, *, look_again: bool = False) -> list[str]:
    """Installed agents come first, so that no manifest can take a command from one of them."""
    installed = {*plugins.names(AGENT, look_again=look_again), *_built_in()}
    return [*sorted(installed), *(name for name in _users() if name not in installed)]


def programs_of(name: str) -> list[str]:
    """Those in the user's manifest of that name, even if it is broken."""
    return manifests.programs_in(path) if (path := _users().get(name)) else []


def spec_of(plugins: Plugins, name: str) -> AgentSpec:
    if name not in names(plugins) and name not in names(plugins, look_again=True):
        raise BadPlugin(f"unknown agent {name!r}. Choose one of: {', '.join(names(plugins))}.")
    return _spec(plugins, name, _users().get(name))


def _spec(plugins: Plugins, name: str, manifest: Path | None) -> AgentSpec:
    spec = None
    if name in plugins.names(AGENT):
        spec = cast(AgentSpec, plugins.spec(AGENT, name))
    elif path := _built_in().get(name):
        spec = _described(path, None, None)
    if manifest:
        changed = None
        with contextlib.suppress(OSError):  # so that a driver that is running follows an edit
            changed = manifest.stat().st_ctime_ns
        spec = _described(manifest, spec, changed)
    if spec is None:
        raise BadPlugin(f"the manifest of {name} has just been removed. Put it back.")
    return spec


def is_newer(version: str | None, tested_with: str | None) -> bool:
    """Than the newest tested release of its own major version, if there is one."""
    found, tested = _versions(version)[:1], _versions(tested_with)
    tested = [each for each in tested if found and each[0] == found[0][0]] or tested
    return bool(found and tested) and found[0][: len(max(tested))] > max(tested)


def _versions(text: str | None) -> list[tuple[int, ...]]:
    found = re.findall(r"\d{1,9}(?:\.\d{1,9})+", text or "")
    return [tuple(map(int, each.split("."))) for each in found]


@functools.cache
def _built_in() -> dict[str, Path]:
    return manifests.found_in(manifests.BUILT_IN)


def _users() -> dict[str, Path]:
    return manifests.found_in(manifests.users_folder())


@functools.lru_cache(100)
def _described(path: Path, installed: AgentSpec | None, changed: int | None) -> AgentSpec:
    return loader.spec_of(path, installed)


def load(plugins: Plugins, name: str) -> Agent:
    """Raises `BadPlugin`, saying why, if it cannot be used. Its faults raise `BackendError`."""
    return _create(name, spec_of(plugins, name))


def _create(name: str, spec: AgentSpec) -> Agent:
    with blamed_on(f"agent {name}"):
        agent = spec.create()
    if not isinstance(agent, Agent):
        raise broken(f"agent {name}", "it has no `recognises` method")
    if hasattr(agent, "transcript") and not isinstance(agent, agent_protocol.KeepsTranscript):
        cause = "it has `transcript` and no `read`, which replaces `mark`, `turns` and `judge`"
        raise broken(f"agent {name}", cause)
    return cast(Agent, Guarded(f"agent {name}", agent))


def load_all(plugins: Plugins, programs: Sequence[str] = ()) -> dict[str, Agent]:
    """The agents that can be used. One broken plugin must not hide the others.

    With `programs`, the first words of commands, agents that are surely none of them are left out.
    """
    found, users, words = {}, _users(), "\0".join(programs)
    for name in names(plugins):
        with contextlib.suppress(BadPlugin):
            spec = _spec(plugins, name, users.get(name))
            if not (programs and spec.named_with) or any(part in words for part in spec.named_with):
                found[name] = _create(name, spec)
    return found


def reports(plugins: Plugins) -> tuple[AgentReport, ...]:
    known = names(plugins, look_again=True)
    # An agent may take seconds to say its version.
    return tuple(side_by_side(lambda name: _report(plugins, name), known))


def _report(plugins: Plugins, name: str) -> AgentReport:
    manifest = str(_users().get(name, "")) or None
    try:
        agent, spec = load(plugins, name), spec_of(plugins, name)
        able = tuple(label for label, kind in _CAPABILITIES.items() if isinstance(agent, kind))
        program = shutil.which(spec.program)
        with blamed_on(f"agent {name}"):
            version = (program and spec.version()) or None
        tested = spec.tested_with or None
        newer = is_newer(version, tested)
        return AgentReport(name, True, program, version, tested, able, None, newer, manifest)
    except BadPlugin as error:
        return AgentReport(name, error=str(error), manifest=manifest)
