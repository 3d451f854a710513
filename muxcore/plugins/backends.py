"""Backends: loading one, choosing the default, and reporting on all."""

import contextlib
import os
import shutil
from dataclasses import dataclass
from typing import cast

from muxcore import protocol
from muxcore.errors import BadInput
from muxcore.plugins.faults import Guarded, blamed_on, broken
from muxcore.plugins.manager import Kind, Plugins
from muxcore.protocol import Backend, BackendSpec
from muxcore.system import processes

BACKEND = Kind("backend", "muxcore", BackendSpec)
_CAPABILITIES: dict[str, type] = {
    "current_command": protocol.ReportsCommand,
    "capture": protocol.Captures,
    "attach": protocol.Attaches,
}


@dataclass(frozen=True)
class BackendReport:
    name: str
    usable: bool = False
    program: str | None = None
    version: str | None = None
    capabilities: tuple[str, ...] = ()
    inside: bool = False
    error: str | None = None


def create(plugins: Plugins, name: str) -> Backend:
    """The plugin's own object. Raises `BadInput`, saying why, if it cannot be used."""
    spec = _usable_spec(plugins, name)
    with blamed_on(f"backend {name}"):
        backend = spec.create()
    if not isinstance(backend, Backend):
        raise broken(f"backend {name}", "it lacks one of split, send_keys, exists and close")
    return backend


def load(plugins: Plugins, name: str) -> Backend:
    return cast(Backend, Guarded(f"backend {name}", create(plugins, name)))


def choose(plugins: Plugins, asked: str | None = None) -> str:
    """The asked backend, else the innermost multiplexer around the caller, else the preferred."""
    if chosen := asked or os.environ.get("MUXCORE_BACKEND"):
        return chosen
    usable = []
    for name in plugins.names(BACKEND):
        with contextlib.suppress(BadInput):
            usable.append(_usable_spec(plugins, name))
    if not usable:
        raise BadInput("no backend can be used. `muxcore backends` says why.")
    around = [spec for spec in usable if is_inside(plugins, spec.name)]
    if len(around) > 1:  # an inner multiplexer's panes inherit the outer one's variables
        for ancestor in processes.ancestors(os.getpid()):
            for spec in around:
                if ancestor.name.startswith(spec.server_names):
                    return spec.name
    return max(around or usable, key=lambda spec: spec.preference).name


def is_inside(plugins: Plugins, name: str) -> bool:
    with contextlib.suppress(BadInput), blamed_on(f"backend {name}"):
        return bool(plugins.spec(BACKEND, name).inside())
    return False  # one broken plugin must not stop the choice among the others


def reports(plugins: Plugins) -> tuple[BackendReport, ...]:
    return tuple(_report(plugins, name) for name in plugins.names(BACKEND, look_again=True))


def _report(plugins: Plugins, name: str) -> BackendReport:
    try:
        backend, spec = create(plugins, name), _usable_spec(plugins, name)
        able = tuple(label for label, kind in _CAPABILITIES.items() if isinstance(backend, kind))
        program = spec.program and shutil.which(spec.program)
        with blamed_on(f"backend {name}"):
            return BackendReport(name, True, program, spec.version() or None, able, spec.inside())
    except BadInput as error:
        return BackendReport(name, error=str(error))


def _usable_spec(plugins: Plugins, name: str) -> BackendSpec:
    spec: BackendSpec = plugins.spec(BACKEND, name)
    if spec.program and not shutil.which(spec.program):
        raise BadInput(f"backend {name} needs {spec.program}, which is not on PATH. Install it.")
    return spec
