"""The WezTerm backend for muxcore."""

import os

import muxcore


@muxcore.hookimpl
def muxcore_backend() -> muxcore.BackendSpec:
    return muxcore.BackendSpec(
        name="wezterm",
        protocol=1,
        create=_create,
        program="wezterm",
        version=_version,
        inside=lambda: all(map(os.environ.get, ("WEZTERM_PANE", "WEZTERM_UNIX_SOCKET"))),
        server_names=("wezterm",),
        places=("split", "window", "background"),
    )


def _create() -> muxcore.Backend:
    from muxcore_wezterm.backend import WezTermBackend

    return WezTermBackend()


def _version() -> str:
    from muxcore_wezterm.client import run

    return run(["wezterm", "--version"], os.environ).strip().removeprefix("wezterm ")
