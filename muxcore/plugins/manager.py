"""One pluggy manager. It loads a plugin only when that one, or all of its kind, is asked for."""

from __future__ import annotations

import contextlib
import functools
import threading
from typing import TYPE_CHECKING, Any, NamedTuple

from muxcore.errors import BadPlugin
from muxcore.plugins.faults import blamed_on, broken
from muxcore.protocol import PROTOCOL_VERSION
from muxcore.system.installed import declared, install_command

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint, EntryPoints

    import pluggy


class Kind(NamedTuple):
    noun: str  # its hook is muxcore_NOUN
    group: str  # of entry points
    spec: Any  # what that hook returns


class Plugins:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._installed: EntryPoints | None = None
        self._specs: dict[tuple[Kind, str], Any] = {}

    def names(self, kind: Kind, *, look_again: bool = False) -> list[str]:
        import importlib.metadata  # slow to import, like pluggy, and `status` may need neither

        if look_again or self._installed is None:
            points = (p for d in importlib.metadata.distributions() for p in d.entry_points)
            ours = (point for point in points if point.group.startswith("muxcore"))
            self._installed = importlib.metadata.EntryPoints(ours)
        return sorted({point.name for point in self._installed if point.group == kind.group})

    def load_all(self, kind: Kind) -> None:
        """Load all plugins of a kind at once, as pluggy searches every package for each load.

        If a plugin is faulty, `spec` later loads them singly, and names the faulty one.
        """
        if unloaded := [name for name in self.names(kind) if (kind, name) not in self._specs]:
            with contextlib.suppress(BadPlugin), blamed_on(f"{kind.noun}s"):
                for name in unloaded:
                    self._entry_point(kind, name).load()
                with self._lock:
                    self._manager.load_setuptools_entrypoints(kind.group)

    def spec(self, kind: Kind, name: str) -> Any:
        """Raises `BadPlugin`, naming the plugin, if it cannot be used."""
        if (kind, name) not in self._specs:
            self._specs[kind, name] = self._load(kind, name)
        return self._specs[kind, name]

    @functools.cached_property
    def _manager(self) -> pluggy.PluginManager:
        import pluggy

        from muxcore import hookspecs

        manager = pluggy.PluginManager("muxcore")
        manager.add_hookspecs(hookspecs)
        return manager

    def _entry_point(self, kind: Kind, name: str) -> EntryPoint:
        label = f"{kind.noun} {name}"
        if name not in self.names(kind) and name not in self.names(kind, look_again=True):
            if name in declared(f"known_{kind.noun}s"):
                raise BadPlugin(f"{label} is not installed. Run: {install_command(backend=name)}")
            choices = ", ".join(self.names(kind))
            raise BadPlugin(f"unknown {kind.noun} {name!r}. Choose one of: {choices}.")
        assert self._installed is not None
        claims = {point.value for point in self._installed.select(group=kind.group, name=name)}
        if len(claims) > 1:
            modules = " and ".join(sorted(claims))
            raise BadPlugin(f"{label} is a duplicate: {modules} both claim it. Uninstall one.")
        return self._installed.select(group=kind.group)[name]

    def _load(self, kind: Kind, name: str) -> Any:
        label, hook = f"{kind.noun} {name}", f"muxcore_{kind.noun}"
        entry_point = self._entry_point(kind, name)
        with blamed_on(label):
            # The plugin's own code runs outside the lock, so that one that hangs holds up no other.
            plugin = entry_point.load()
            with self._lock:
                manager = self._manager
                if manager.get_plugin(name) is not plugin:
                    # pluggy takes a name or a plugin only once, but either may serve both kinds.
                    for known, other in manager.list_name_plugin():
                        if known == name or other is plugin:
                            manager.unregister(name=known)
                    manager.load_setuptools_entrypoints(kind.group, name)
                offered = getattr(manager.hook, hook).get_hookimpls()
            specs = [each.function() for each in offered if each.plugin_name == name]
        if len(specs) != 1 or not isinstance(spec := specs[0], kind.spec):
            raise broken(label, f"its {hook} hook must return a {kind.spec.__name__}")
        if (protocol := spec.protocol) != PROTOCOL_VERSION:
            raise broken(label, f"it speaks protocol {protocol}, and muxcore {PROTOCOL_VERSION}")
        if spec.name != name:
            raise broken(label, f"it calls itself {spec.name!r}, not by its entry point's name")
        return spec
