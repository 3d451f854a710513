"""The copy in memory that `code.py` describes."""

import contextlib
import os
import re
import sys
import threading
from collections.abc import Iterator, Sequence
from importlib import machinery, metadata, util
from pathlib import Path
from types import CodeType
from typing import NamedTuple

from muxcore.system import entry_points
from muxcore.system.paths import runtime_dir, storage_errors

_ONLY_IF_LOADED = {"argcomplete", "textual"}  # large, and each for one front end alone


class _File(NamedTuple):
    path: str
    relative: str  # to the directory in which its package is found
    stamp: object
    content: bytes

    def has_changed(self) -> bool:
        return _stamp(self.path) != self.stamp


class _Loader(machinery.SourceFileLoader):
    def __init__(self, name: str, file: _File) -> None:
        super().__init__(name, file.path)
        self._file = file

    def get_code(self, fullname: str | None = None) -> CodeType:
        return self.source_to_code(self._file.content, self.path)


class Copy:
    """A finder of the modules that have been removed or replaced."""

    def __init__(self) -> None:
        entry_points.hold()
        ours = [each for each in metadata.distributions() if _modules_of_plugins(each)]
        self._files: dict[str, _File] = {}  # by module
        self._writing = threading.Lock()
        self._written: Path | None = None
        for name in {"muxcore", *_modules_needed_by(ours, set())}:
            with contextlib.suppress(Exception):  # a broken plugin is reported when it is used
                self._read(name)
        self._by_path = {file.path: file for file in self._files.values()}

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> machinery.ModuleSpec | None:
        if not (file := self._files.get(name)) or not file.has_changed():
            return None
        if file.path.endswith(".so"):  # compiled code cannot be loaded from memory
            return util.spec_from_file_location(name, self._on_disk(file))
        return util.spec_from_file_location(name, file.path, loader=_Loader(name, file))

    def path_of(self, path: Path) -> Path:
        """A reinstall replaces a whole package, so one file of each package is looked at."""
        wanted = self._by_path.get(str(path))
        tops = (file for module, file in self._files.items() if "." not in module)
        is_needed = wanted and any(each.has_changed() for each in (wanted, *tops))
        return self._on_disk(wanted) if wanted and is_needed else path

    def _on_disk(self, file: _File) -> Path:
        """Writes out every file, and leaves them, since a relay may outlive this process."""
        with self._writing, storage_errors():
            if not (self._written and (self._written / file.relative).exists()):
                directory = runtime_dir() / f"code-{os.urandom(4).hex()}"
                for each in self._files.values():
                    (directory / each.relative).parent.mkdir(parents=True, exist_ok=True)
                    (directory / each.relative).write_bytes(each.content)
                self._written = directory
            return self._written / file.relative

    def _read(self, name: str) -> None:
        if not (spec := util.find_spec(name)) or not spec.has_location or not spec.origin:
            return
        paths, top = [spec.origin], os.path.dirname(spec.origin)
        if spec.submodule_search_locations is not None:
            paths = [f"{folder}/{each}" for folder, _, names in os.walk(top) for each in names]
            top = os.path.dirname(top)
        for path in paths:
            if path.endswith((".py", ".so")):
                relative = path.removeprefix(f"{top}/")
                module = relative.partition(".")[0].removesuffix("/__init__").replace("/", ".")
                with open(path, "rb") as file:
                    self._files[module] = _File(path, relative, _stamp(path), file.read())


def _modules_of_plugins(distribution: metadata.Distribution) -> set[str]:
    points = (p for p in distribution.entry_points if p.group in ("muxcore", "muxcore.agents"))
    return {point.value.partition(":")[0].partition(".")[0] for point in points}


def _modules_needed_by(distributions: list[metadata.Distribution], seen: set[str]) -> Iterator[str]:
    """The top-level modules of the distributions, and of all that they require."""
    for each in distributions:
        yield from _modules_of_plugins(each)
        yield from re.findall(r"(?m)^(\w+)(?:/__init__)?\.py,", each.read_text("RECORD") or "")
        for line in re.findall(r"(?m)^Requires-Dist: (.*)", each.read_text("METADATA") or ""):
            name = re.split(r"[^\w.-]", line)[0]
            is_unused = name in _ONLY_IF_LOADED and name not in sys.modules
            if not (name in seen or is_unused or re.search(r"\bextra *==", line)):
                seen.add(name)
                yield from _modules_needed_by(list(metadata.distributions(name=name)), seen)


def _stamp(path: str) -> tuple[int, int, int] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns
