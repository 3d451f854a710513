"""The Zellij backend."""

import os

import muxcore


def _create() -> muxcore.Backend:
    from muxcore_zellij.backend import ZellijBackend

    return ZellijBackend()


def _version() -> str:
    from muxcore_zellij.session import version

    return version()


@muxcore.hookimpl
def muxcore_backend() -> muxcore.BackendSpec:
    return muxcore.BackendSpec(
        "zellij",
        protocol=1,
        create=_create,
        program="zellij",
        version=_version,
        inside=lambda: bool(os.environ.get("ZELLIJ_SESSION_NAME")),
        server_names=("zellij",),
        places=("split", "window", "background"),
    )
