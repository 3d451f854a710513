"""The entry points of muxcore's groups, in all that is installed.

`importlib.metadata` would take a quarter of a cold launch, to be imported and to parse every
package's entry points. Here a file is parsed only if it mentions one of those groups.
"""

import contextlib
import functools
import importlib
import os
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

_held: dict[str, list["EntryPoint"]] = {}  # by the folder that they were found in


class EntryPoint(NamedTuple):
    group: str
    name: str
    value: str  # MODULE or MODULE:ATTRIBUTE

    @property
    def module(self) -> str:
        return self.value.partition(":")[0]

    def load(self) -> object:
        attributes = filter(None, self.value.partition(":")[2].split("."))
        return functools.reduce(getattr, attributes, importlib.import_module(self.module))


def read() -> set[EntryPoint]:
    return {point for folder in sys.path for point in (*_in(folder), *_held.get(folder, ()))}


def hold() -> None:
    """Keep those that there are now, for a process that is to outlast a reinstall."""
    _held.update({folder: list(_in(folder)) for folder in sys.path})


def _in(folder: str) -> Iterator[EntryPoint]:
    names = []
    with contextlib.suppress(OSError):
        names = os.listdir(folder or ".")
    for name in (name for name in names if name.endswith((".dist-info", ".egg-info"))):
        path = os.path.join(folder, name, "entry_points.txt")
        with contextlib.suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
            text = file.read()
            yield from _parsed(text) if "[muxcore" in text else ()


@functools.lru_cache(100)
def _parsed(text: str) -> list[EntryPoint]:
    group, found = "", []
    for line in map(str.strip, text.splitlines()):
        if line.startswith("["):
            group = line.strip("[]")
        elif group.startswith("muxcore") and "=" in line and line[0] not in "#;":
            name, _, value = line.partition("=")
            found.append(EntryPoint(group, name.strip(), re.sub(r"\s|\[.*", "", value)))
    return found
