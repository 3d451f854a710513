"""The tmux backend for muxcore."""

import os

import muxcore


@muxcore.hookimpl
def muxcore_backend() -> muxcore.BackendSpec:
    return muxcore.BackendSpec(
        name="tmux",
        protocol=1,
        create=_create,
        program="tmux",
        version=_version,
        inside=lambda: bool(os.environ.get("TMUX")),
        server_names=("tmux",),
        preference=2,
        places=("split", "window", "background"),
    )


def _create() -> muxcore.Backend:
    from muxcore_tmux.backend import TmuxBackend

    return TmuxBackend()


def _version() -> str:
    from muxcore_tmux.client import version

    return version()
