"""One pluggy manager. It loads a plugin only when that plugin is asked for."""

from __future__ import annotations

import functools
import threading
from typing import TYPE_CHECKING, Any, NamedTuple

from muxcore.errors import BadPlugin
from muxcore.plugins.faults import blamed_on, broken
from muxcore.protocol import PROTOCOL_VERSION
from muxcore.system import entry_points
from muxcore.system.installed import declared, install_command

if TYPE_CHECKING:
    import pluggy


class Kind(NamedTuple):
    noun: str  # its hook is muxcore_NOUN
    group: str  # of entry points
    spec: Any  # what that hook returns


class Plugins:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._installed: set[entry_points.EntryPoint] | None = None
        self._specs: dict[tuple[Kind, str], Any] = {}

    def names(self, kind: Kind, *, look_again: bool = False) -> list[str]:
        if look_again or self._installed is None:
            self._installed = entry_points.read()
        return sorted({point.name for point in self._installed if point.group == kind.group})

    def spec(self, kind: Kind, name: str) -> Any:
        """Raises `BadPlugin`, naming the plugin, if it cannot be used."""
        if (kind, name) not in self._specs:
            self._specs[kind, name] = self._load(kind, name)
        return self._specs[kind, name]

    @functools.cached_property
    def _manager(self) -> pluggy.PluginManager:
        import pluggy  # slow to import, and `status` may not need it

        from muxcore import hookspecs

        manager = pluggy.PluginManager("muxcore")
        manager.add_hookspecs(hookspecs)
        return manager

    def _entry_point(self, kind: Kind, name: str) -> entry_points.EntryPoint:
        label = f"{kind.noun} {name}"
        if name not in self.names(kind) and name not in self.names(kind, look_again=True):
            if name in declared(f"known_{kind.noun}s"):
                raise BadPlugin(f"{label} is not installed. Run: {install_command(backend=name)}")
            choices = ", ".join(self.names(kind))
            raise BadPlugin(f"unknown {kind.noun} {name!r}. Choose one of: {choices}.")
        assert self._installed is not None
        point, *rivals = (p for p in self._installed if (p.group, p.name) == (kind.group, name))
        if rivals:
            modules = " and ".join(sorted(each.value for each in (point, *rivals)))
            raise BadPlugin(f"{label} is a duplicate: {modules} both claim it. Uninstall one.")
        return point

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
                    manager.register(plugin, name)
                offered = getattr(manager.hook, hook).get_hookimpls()
            specs = [each.function() for each in offered if each.plugin_name == name]
        if len(specs) != 1 or not isinstance(spec := specs[0], kind.spec):
            raise broken(label, f"its {hook} hook must return a {kind.spec.__name__}")
        if (protocol := spec.protocol) != PROTOCOL_VERSION:
            raise broken(label, f"it speaks protocol {protocol}, and muxcore {PROTOCOL_VERSION}")
        if spec.name != name:
            raise broken(label, f"it calls itself {spec.name!r}, not by its entry point's name")
        return spec
