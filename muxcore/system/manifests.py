"""Finds and reads the files of agents' manifests. `muxcore/manifests/` makes agents of them."""

import contextlib
import functools
import os
import re
import stat
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from muxcore.errors import BadInput

BUILT_IN = Path(__file__).parents[1] / "manifests/built_in"
_LARGEST = 64 << 10


def users_folder() -> Path:
    """A relative path is ignored, as it would lead into whatever repository is at hand."""
    base = os.environ.get("XDG_CONFIG_HOME", "")
    return Path(base if os.path.isabs(base) else os.path.expanduser("~/.config"), "muxcore/agents")


def found_in(folder: Path) -> dict[str, Path]:
    """By the agent's name. Hidden files, such as an editor's, are left out."""
    try:
        names = sorted(os.listdir(folder)) if folder.is_absolute() else []
    except OSError:
        return {}
    return {name[:-5]: folder / name for name in names if name[-5:] == ".toml" and name[0] != "."}


def read(path: Path) -> dict[str, Any]:
    """Raises `BadInput`. The keys are not checked. The result is shared, so do not change it."""
    try:
        return _parsed(_content(path))
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is no manifest in UTF-8 TOML: {error}. Correct it.") from None


def _content(path: Path) -> bytes:
    try:
        found = path.stat()
        if not stat.S_ISREG(found.st_mode) or found.st_size > _LARGEST:
            raise BadInput(f"{path} must be a file of at most {_LARGEST >> 10} KB. Correct it.")
        return path.read_bytes()
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}. Mend it, or remove it.") from None


@functools.lru_cache(100)
def _parsed(content: bytes) -> dict[str, Any]:
    import tomllib  # it would slow `status` down

    return tomllib.loads(content.decode("utf-8-sig"))


def programs_in(path: Path) -> list[str]:
    """Those that a manifest seems to be for, even if it cannot be parsed."""
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                text = file.read(_LARGEST).replace(b"\0", b"").decode(errors="ignore")  # or UTF-16
            listed = re.search(r"(?m)^\ufeff?[ \t]*pro\w* *= *(\[[^]=]*|.*)", text)
            return re.findall(r"""["']([\w.+-]+)["']""", listed[1]) if listed else []
    return []


def shell_tools(variables: Collection[str]) -> Iterator[tuple[str, list[str], list[str]]]:
    """The mark, variables and settings of each agent whose mark is among these variables."""
    for path in (*found_in(BUILT_IN).values(), *found_in(users_folder()).values()):
        with contextlib.suppress(BadInput, LookupError, TypeError, AttributeError):
            if not _may_be_marked(path, variables):
                continue
            shell = read(path)["shell"]
            lists = [shell.get(key, []) for key in ("variables", "settings")]
            own, settings = ([str(n) for n in each] if type(each) is list else [] for each in lists)
            if shell["mark"] in variables:
                yield shell["mark"], own, settings


def _may_be_marked(path: Path, variables: Collection[str]) -> bool:
    """Every launch asks this of every manifest, and parsing them would slow it down."""
    marks = re.findall(rb"""mark["']?\s*=\s*["']+([^"']*)""", _content(path))
    return any(os.fsdecode(mark) in variables for mark in marks)
