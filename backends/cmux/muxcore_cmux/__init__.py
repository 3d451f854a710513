"""The cmux backend for muxcore. Two programs have that name: a multiplexer, and a macOS app."""

import os

import muxcore


@muxcore.hookimpl
def muxcore_backend() -> muxcore.BackendSpec:
    return muxcore.BackendSpec(
        name="cmux",
        protocol=1,
        create=_create,
        program="cmux",
        version=_version,
        inside=_inside,
        server_names=("cmux", "exe"),  # on Linux it starts its servers as /proc/self/exe
        places=("split", "window", "background"),
        unusable=_unusable,
    )


def _create() -> muxcore.Backend:
    from muxcore_cmux.backend import CmuxBackend

    return CmuxBackend()


def _version() -> str:
    from muxcore_cmux import app, tui

    number = tui.run("--version").removeprefix("cmux ").partition(" ")[0].strip()
    return f"{number} (muxcore has never been run on the real app)" if app.is_around() else number


def _inside() -> bool:
    return any(map(os.environ.get, ("CMUX_TUI_TERMINAL_ID", "CMUX_SURFACE_ID")))


def _unusable() -> str | None:
    from muxcore_cmux import app

    try:
        if app.is_around():
            app.ask("system.ping")
    except muxcore.BackendError as error:
        return str(error)
    return None
