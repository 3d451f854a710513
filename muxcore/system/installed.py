"""What is installed beside muxcore, and how to install more. Nothing here imports a plugin.

`importlib.metadata` and `tomllib` are imported late, since they would slow `status` down.
"""

import functools
import importlib.util
import json
import re
import shlex
import sys
from pathlib import Path
from typing import Any, Literal
from urllib.parse import parse_qsl, unquote, urlsplit

from muxcore.system import entry_points

Installer = Literal["uv tool", "pipx", "uv pip", "pip"]

_declarations = functools.cache(entry_points.read)


@functools.cache
def declared(what: str) -> frozenset[str]:
    """The names in the entry-point group `muxcore.WHAT`."""
    return frozenset(point.name for point in _declarations() if point.group == f"muxcore.{what}")


@functools.cache
def declared_under(what: str) -> frozenset[str]:
    """Each NAME for which there is a group `muxcore.WHAT.NAME`."""
    parts = (point.group.partition(f"muxcore.{what}.") for point in _declarations())
    return frozenset(name for _, _, name in parts if name)


def declares(backend: str, what: str) -> bool:
    """Does the group `muxcore.WHAT` have an entry point that names this backend's module?"""
    modules = {p.module for p in _declarations() if (p.group, p.name) == ("muxcore", backend)}
    return any(p.module in modules for p in _declarations() if p.group == f"muxcore.{what}")


def installer() -> Installer:
    """What manages the environment that this muxcore runs in."""
    if Path(sys.prefix, "uv-receipt.toml").exists():
        return "uv tool"
    if Path(sys.prefix, "pipx_metadata.json").exists():
        return "pipx"
    return "uv pip" if _metadata_file("INSTALLER").strip() == "uv" else "pip"


def install_command(*, backend: str | None = None, extra: str | None = None) -> str:
    """The shell command that adds one of the project's backends, or an extra, to this muxcore.

    It ends in a comment if it works only in a checkout, so put it last in a message.
    """
    plugin = [_backend_source(backend)] if backend else []
    wanted = plugin + (_requirements_of(extra) if extra else [])
    match installer():
        case "uv tool":  # which removes whatever it is not asked for again
            own, *others = _uv_tool_requirements()
            additions = [word for other in others + wanted for word in ("--with", other)]
            words = ["uv", "tool", "install", own, *additions]
        case "pipx":
            words = ["pipx", "inject", Path(sys.prefix).name, *wanted]
        case "uv pip":
            words = ["uv", "pip", "install", "--python", sys.executable, *wanted]
        case "pip" if _has_pip():
            words = [sys.executable, "-m", "pip", "install", *wanted]
        case "pip":
            words = ["pip", "--python", sys.executable, "install", *wanted]
    needs_checkout = any(source.startswith("./") for source in plugin)
    return shlex.join(words) + ("  # in a checkout of muxcore" if needs_checkout else "")


def _backend_source(name: str) -> str:
    """Backends are not on PyPI, so one comes from wherever muxcore itself came from."""
    origin = json.loads(_metadata_file("direct_url.json") or "{}")
    url = origin.get("url", "")
    if vcs := origin.get("vcs_info"):
        return f"{vcs['vcs']}+{url}@{vcs['commit_id']}#subdirectory=backends/{name}"
    if url.startswith("file:"):
        path = Path(unquote(urlsplit(url).path))
        for source in (path / "backends" / name, *path.parent.glob(f"muxcore_{name}-*.whl")):
            if source.exists():
                return str(source)
    return f"./backends/{name}"


def _requirements_of(extra: str) -> list[str]:
    import importlib.metadata

    lines = (line.partition(";") for line in importlib.metadata.requires("muxcore") or ())
    return [name.strip() for name, _, when in lines if re.search(f"extra == .{extra}['\"]", when)]


def _uv_tool_requirements() -> list[str]:
    import tomllib

    receipt = tomllib.loads(Path(sys.prefix, "uv-receipt.toml").read_text(encoding="utf-8"))
    return [_uv_requirement(entry) for entry in receipt["tool"]["requirements"]]


def _uv_requirement(entry: dict[str, Any]) -> str:
    """One line of uv's receipt, as it would be typed."""
    name = entry["name"] + (f"[{','.join(entry['extras'])}]" if entry.get("extras") else "")
    if "git" in entry:
        url = urlsplit(entry["git"])
        options = dict(parse_qsl(url.query))
        folder = options.pop("subdirectory", "")
        revision = "".join(f"@{value}" for value in options.values())  # a rev, tag or branch
        source = f"git+{entry['git'].partition('?')[0].partition('#')[0]}{revision}"
        return f"{name} @ {source}" + (f"#subdirectory={folder}" if folder else "")
    for kind in ("path", "directory", "editable", "url"):
        if kind in entry:
            return f"{name} @ {entry[kind]}"
    return f"{name}{entry.get('specifier', '')}"


def _has_pip() -> bool:
    return importlib.util.find_spec("pip") is not None


def _metadata_file(name: str) -> str:
    import importlib.metadata

    try:
        return importlib.metadata.distribution("muxcore").read_text(name) or ""
    except importlib.metadata.PackageNotFoundError:
        return ""
