"""Reads the `muxcore` entry points of installed distributions.

Not with importlib.metadata: importing that takes a seventh of a cold launch.
"""

import contextlib
import os
import re
import sys
from collections.abc import Iterator


def entry_points() -> dict[str, list[str]]:
    """For each name, in order, the `module` or `module:object` of everyone who claims it."""
    found: dict[str, list[str]] = {}
    for path in _metadata_folders():
        with contextlib.suppress(OSError), open(f"{path}/entry_points.txt", "rb") as file:
            group = file.read().decode(errors="replace").partition("[muxcore]")[2]
            for line in group.partition("\n[")[0].splitlines():
                name, equals, target = (word.strip() for word in line.partition("="))
                if equals and not name.startswith("#"):
                    found.setdefault(name, []).append(target.partition("[")[0].replace(" ", ""))
    return dict(sorted(found.items()))


def _metadata_folders() -> Iterator[str]:
    """Of each distribution, the copy that comes first on the path, as for imports."""
    seen = set()
    for folder in (os.fspath(entry) or "." for entry in sys.path):
        with contextlib.suppress(OSError):
            for name in os.listdir(folder):
                stem, _, suffix = name.rpartition(".")
                if suffix in ("dist-info", "egg-info"):
                    distribution = re.sub(r"[_.]+", "_", stem.partition("-")[0].lower())
                    if distribution not in seen:
                        seen.add(distribution)
                        yield f"{folder}/{name}"
