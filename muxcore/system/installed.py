"""What installed packages declare in their entry points. Reading that imports none of them."""

import functools


@functools.cache
def declared(what: str) -> frozenset[str]:
    """The names in the entry-point group `muxcore.WHAT`."""
    import importlib.metadata

    return frozenset(importlib.metadata.entry_points(group=f"muxcore.{what}").names)
