"""The pluggy hook through which a plugin registers its backend."""

import pluggy

from muxcore.protocol import BackendSpec

hookspec = pluggy.HookspecMarker("muxcore")
hookimpl = pluggy.HookimplMarker("muxcore")


@hookspec
def muxcore_backend() -> BackendSpec:  # type: ignore[empty-body]
    """Describe the backend. Its name must be the name of the plugin's entry point."""
