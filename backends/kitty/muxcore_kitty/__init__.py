"""The kitty backend for muxcore."""

import os

import muxcore


@muxcore.hookimpl
def muxcore_backend() -> muxcore.BackendSpec:
    return muxcore.BackendSpec(
        name="kitty",
        protocol=1,
        create=_create,
        program="kitty",
        version=_version,
        inside=_inside,
        server_names=("kitty", ".kitty"),  # the second is Nix's wrapper
        places=("split", "window", "background"),
        unusable=_unusable,
    )


def _create() -> muxcore.Backend:
    from muxcore_kitty.backend import KittyBackend

    return KittyBackend()


def _version() -> str:
    from muxcore_kitty.background import version

    return version()


def _inside() -> bool:
    if not os.environ.get("KITTY_WINDOW_ID"):
        return False
    from muxcore_kitty.remote import has_quit

    return not has_quit()


def _unusable() -> str | None:
    from muxcore_kitty import background, remote

    try:
        if kitty := remote.callers_kitty():
            kitty.ask("get-colors", configured=True)  # any cheap command shows that it obeys
        else:
            background.require_display()
    except muxcore.BackendError as error:
        return str(error)
    return None
