"""The embedded backend: a terminal in the background, with no multiplexer."""

import muxcore


def _create() -> muxcore.Backend:
    from muxcore_pty.backend import PtyBackend

    return PtyBackend()


@muxcore.hookimpl
def muxcore_backend() -> muxcore.BackendSpec:
    return muxcore.BackendSpec(
        "pty",
        protocol=1,
        create=_create,
        version=lambda: muxcore.__version__,
        preference=1,
        places=("background",),
    )
