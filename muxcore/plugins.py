"""Finds backend plugins, loads each only when it is asked for, and chooses the default."""

import contextlib
import functools
import importlib
import operator
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import cast

import pluggy

from muxcore import discovery, hookspecs, protocol
from muxcore.errors import BackendError, BadInput, MuxcoreError
from muxcore.protocol import PROTOCOL_VERSION, Backend, BackendSpec
from muxcore.system import processes

_entry_points = functools.cache(discovery.entry_points)
_DEFAULTS = ("tmux", "pty")
_SEPARATELY_INSTALLED = ("wezterm", "zellij")
_CAPABILITIES: dict[str, type] = {
    "current_command": protocol.ReportsCommand,
    "capture": protocol.Captures,
    "attach": protocol.Attaches,
}
_METHODS = ("split", "send_keys", "exists", "close", *_CAPABILITIES, "submit_line", "is_viewed")


@dataclass(frozen=True)
class BackendReport:
    name: str
    usable: bool = False
    program: str | None = None
    version: str | None = None
    capabilities: tuple[str, ...] = ()
    inside: bool = False
    error: str | None = None


def load_backend(name: str) -> Backend:
    """The named backend. Raises `BadInput`, saying why, if it cannot be used."""
    spec = load_spec(name)
    if spec.program and not shutil.which(spec.program):
        raise BadInput(f"backend {name} needs {spec.program}, which is not on PATH. Install it.")
    try:
        backend = spec.create()
    except (Exception, SystemExit) as error:
        raise _broken(name, _describe(error)) from error
    if not isinstance(backend, Backend):
        raise _broken(name, "it lacks one of split, send_keys, exists and close")
    return backend


def load_guarded(name: str) -> Backend:
    """The named backend, with any fault of its own raised as a `BackendError` that names it."""

    def call(method: Callable[..., object], /, *args: object, **options: object) -> object:
        try:
            return method(*args, **options)
        except MuxcoreError:
            raise
        except (Exception, SystemExit) as error:
            raise BackendError(str(_broken(name, _describe(error)))) from error

    backend = load_backend(name)
    methods = {verb: getattr(backend, verb, None) for verb in _METHODS}
    guarded = {verb: functools.partial(call, method) for verb, method in methods.items() if method}
    return cast(Backend, SimpleNamespace(**guarded))


def load_spec(name: str) -> BackendSpec:
    found = _entry_points().get(name)
    if not found:
        _entry_points.cache_clear()  # it may have been installed since
        found = _entry_points().get(name)
    if not found:
        raise _unknown(name)
    if len(found) > 1:
        modules = " and ".join(sorted(found))
        raise BadInput(f"backend {name} is a duplicate: {modules} both claim it. Uninstall one.")
    return _register(name, found[0])


def choose_backend(asked: str | None = None) -> str:
    """The asked backend, else the innermost multiplexer around the caller, else tmux, else pty."""
    if chosen := asked or os.environ.get("MUXCORE_BACKEND"):
        return chosen
    usable = {}
    for name in _entry_points():
        with contextlib.suppress(BadInput):
            spec = load_spec(name)
            if not spec.program or shutil.which(spec.program):
                usable[name] = spec
    around = [spec for spec in usable.values() if is_inside(spec)]
    if len(around) > 1:  # an inner multiplexer's panes inherit the outer one's variables
        for ancestor in processes.ancestors(os.getpid()):
            for spec in around:
                if ancestor.name.startswith(spec.server_names):
                    return spec.name
    candidates = [spec.name for spec in around] or list(usable)
    return next((name for name in _DEFAULTS if name in candidates), (candidates or _DEFAULTS)[0])


def is_inside(spec: BackendSpec) -> bool:
    try:
        return spec.inside()
    except Exception:  # one broken plugin must not stop the choice among the others
        return False


def backends() -> list[BackendReport]:
    """Every installed backend, with what it can do or why it cannot be used."""
    _entry_points.cache_clear()
    return [_report(name) for name in _entry_points()]


def _report(name: str) -> BackendReport:
    try:
        backend, spec = load_backend(name), load_spec(name)
        able = tuple(label for label, kind in _CAPABILITIES.items() if isinstance(backend, kind))
        program = spec.program and shutil.which(spec.program)
        return BackendReport(name, True, program, spec.version() or None, able, spec.inside())
    except BadInput as error:
        return BackendReport(name, error=str(error))
    except Exception as error:
        return BackendReport(name, error=str(_broken(name, _describe(error))))


@functools.cache
def _register(name: str, target: str) -> BackendSpec:
    manager = pluggy.PluginManager("muxcore")  # one each, so a faulty plugin can spoil no other
    manager.add_hookspecs(hookspecs)
    try:
        module, _, attribute = target.partition(":")
        plugin = importlib.import_module(module)
        manager.register(operator.attrgetter(attribute)(plugin) if attribute else plugin, name)
        specs: list[object] = manager.hook.muxcore_backend()
    except (Exception, SystemExit) as error:
        raise _broken(name, _describe(error)) from error
    if len(specs) != 1 or not isinstance(spec := specs[0], BackendSpec):
        raise _broken(name, "its muxcore_backend hook must return a BackendSpec")
    if spec.protocol != PROTOCOL_VERSION:
        raise _broken(name, f"it speaks protocol {spec.protocol}, and muxcore {PROTOCOL_VERSION}")
    if spec.name != name:
        raise _broken(name, f"it calls itself {spec.name!r}, which is not its entry point's name")
    return spec


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def _broken(name: str, cause: str) -> BadInput:
    return BadInput(f"backend {name} is broken: {cause}. Upgrade or uninstall its plugin.")


def _unknown(name: str) -> BadInput:
    if name in _SEPARATELY_INSTALLED:
        return BadInput(
            f"backend {name} is not installed. "
            f"In a checkout of muxcore, run: pip install ./backends/{name}"
        )
    return BadInput(f"unknown backend {name!r}. Choose one of: {', '.join(_entry_points())}.")
