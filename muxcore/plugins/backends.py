"""Backends: loading one, choosing the default, and reporting on all."""

import contextlib
import functools
import os
import shutil
from collections.abc import Callable
from typing import TypeVar, cast

from muxcore import protocol
from muxcore.errors import BackendError, BadPlugin
from muxcore.hints import hint
from muxcore.plugins.faults import Guarded, PluginThread, blamed_on, broken
from muxcore.plugins.manager import Kind, Plugins
from muxcore.protocol import Backend, BackendSpec
from muxcore.system import processes
from muxcore.system.deadline import Deadline
from muxcore.system.installed import declared
from muxcore.values import Value

T = TypeVar("T")

BACKEND = Kind("backend", "muxcore", BackendSpec)
_PATIENCE = 15.0  # seconds for a plugin to load and say what it is, before it is passed over
_CAPABILITIES: dict[str, type] = {
    "current_command": protocol.ReportsCommand,
    "capture": protocol.Captures,
    "attach": protocol.Attaches,
    "screen": protocol.ReadsScreen,
    "record": protocol.RecordsOutput,
}


class BackendReport(Value):
    name: str
    usable: bool = False
    program: str | None = None
    version: str | None = None
    capabilities: tuple[str, ...] = ()
    inside: bool = False
    error: str | None = None


def create(plugins: Plugins, name: str) -> Backend:
    """The plugin's own object. Raises `BadPlugin`, saying why, if it cannot be used."""
    spec = _usable_spec(plugins, name)
    with blamed_on(f"backend {name}"):
        backend = spec.create()
    if not isinstance(backend, Backend):
        raise broken(f"backend {name}", "it lacks one of split, send_keys, exists and close")
    return backend


def load(plugins: Plugins, name: str) -> Backend:
    return cast(Backend, Guarded(f"backend {name}", create(plugins, name)))


def load_for_launch(plugins: Plugins, name: str, deadline: Deadline, on: PluginThread) -> Backend:
    """A backend that can open a pane now. No call to it lasts for long past the deadline."""

    def ready() -> Backend:
        backend = create(plugins, name)
        _check_can_open(plugins, name)
        return backend

    label = f"backend {name}"
    run = functools.partial(on.call, deadline, label, kind=BackendError)
    return cast(Backend, Guarded(label, _promptly(on, name, ready, deadline), run))


def choose(plugins: Plugins, asked: str | None = None, deadline: Deadline | None = None) -> str:
    """The asked backend, else the innermost multiplexer around the caller, else the preferred.

    The innermost is chosen even if it says that it is unusable, so that the caller learns why.
    """
    if chosen := asked or os.environ.get("MUXCORE_BACKEND"):
        return chosen

    def look(name: str) -> tuple[BackendSpec, bool]:
        return _usable_spec(plugins, name), is_inside(plugins, name)

    thread = PluginThread()
    found = []
    for name in plugins.names(BACKEND):
        with contextlib.suppress(BadPlugin):
            found.append(_promptly(thread, name, functools.partial(look, name), deadline))
    found.sort(key=lambda each: -each[0].preference)
    if around := [spec for spec, inside in found if inside]:
        return _innermost(around).name
    for spec, _ in found:
        with contextlib.suppress(BadPlugin):
            _promptly(
                thread, spec.name, functools.partial(_check_can_open, plugins, spec.name), deadline
            )
            return spec.name
    raise BadPlugin(f"no backend can be used. {hint('backends')} says why.")


def _innermost(around: list[BackendSpec]) -> BackendSpec:
    if len(around) > 1:  # an inner multiplexer's panes inherit the outer one's variables
        for ancestor in processes.ancestors(os.getpid()):
            for spec in around:
                if ancestor.name.startswith(spec.server_names):
                    return spec
    return around[0]


def is_inside(plugins: Plugins, name: str) -> bool:
    with contextlib.suppress(BadPlugin), blamed_on(f"backend {name}"):
        return bool(plugins.spec(BACKEND, name).inside())
    return False  # one broken plugin must not stop the choice among the others


def reports(plugins: Plugins) -> tuple[BackendReport, ...]:
    """A report on each installed backend, and on each program that lacks only its plugin."""
    names = set(plugins.names(BACKEND, look_again=True))
    names.update(filter(shutil.which, declared("known_backends")))
    return tuple(_report(plugins, name) for name in sorted(names))


def _report(plugins: Plugins, name: str) -> BackendReport:
    def describe() -> BackendReport:
        backend, spec = create(plugins, name), _usable_spec(plugins, name)
        _check_can_open(plugins, name)
        able = tuple(label for label, kind in _CAPABILITIES.items() if isinstance(backend, kind))
        program = spec.program and shutil.which(spec.program)
        with blamed_on(f"backend {name}"):
            return BackendReport(name, True, program, spec.version() or None, able, spec.inside())

    try:
        return _promptly(PluginThread(), name, describe)
    except BadPlugin as error:
        return BackendReport(name, error=str(error))


def _promptly(
    thread: PluginThread, name: str, work: Callable[[], T], deadline: Deadline | None = None
) -> T:
    return thread.call((deadline or Deadline()).within(_PATIENCE), f"backend {name}", work)


def _check_can_open(plugins: Plugins, name: str) -> None:
    spec = _usable_spec(plugins, name)
    with blamed_on(f"backend {name}"):
        reason = spec.unusable()
    if reason:
        raise BadPlugin(f"backend {name} cannot be used: {reason}")


def _usable_spec(plugins: Plugins, name: str) -> BackendSpec:
    spec: BackendSpec = plugins.spec(BACKEND, name)
    if spec.program and not shutil.which(spec.program):
        raise BadPlugin(f"backend {name} needs {spec.program}, which is not on PATH. Install it.")
    return spec
