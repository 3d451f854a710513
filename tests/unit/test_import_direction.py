"""Imports point one way, and backends see only public names."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# A package may import from its own layer and those before it.
LAYERS = [
    {"errors", "protocol", "hookspecs", "system", "model", "runner"},
    {"journal", "plugins", "discovery"},
    {"launches", "messages"},
    {"runs", "toolkit"},
    {"api", "relay"},
    {"__init__", "aio"},
    {"cli", "testing"},
    {"__main__"},
]
PUBLIC = {"__init__", "toolkit", "relay", "testing"}
CORE = sorted((ROOT / "muxcore").rglob("*.py"))
BACKENDS = sorted([*ROOT.glob("backends/*/muxcore_*/**/*.py"), *ROOT.glob("docs/*/muxcore_*.py")])


def imports(node):
    """Dotted names imported at run time, anywhere in the file."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.level:
        assert node.level == 1, "a relative import stays in its package"
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


def part(name):
    second = f"{name}.".split(".")[1]
    return second if any(second in layer for layer in LAYERS) else "__init__"


def height(package):
    return next(number for number, layer in enumerate(LAYERS) if package in layer)


def short(path):
    return str(path.relative_to(ROOT))


@pytest.mark.parametrize("path", CORE, ids=short)
def test_the_core_imports_downwards_and_no_backend(path):
    own = height(path.relative_to(ROOT / "muxcore").parts[0].removesuffix(".py"))
    for name in imports(ast.parse(path.read_bytes())):
        assert not name.startswith(("muxcore_", "libtmux"))
        if name.split(".")[0] == "muxcore":
            assert height(part(name)) <= own, name


@pytest.mark.parametrize("path", BACKENDS, ids=short)
def test_backends_import_only_public_names(path):
    for name in imports(ast.parse(path.read_bytes())):
        if name.split(".")[0] == "muxcore":
            assert part(name) in PUBLIC, name
            assert name.count(".") <= 2 and "._" not in name.replace(".__", "."), name


def test_status_imports_no_heavy_library(sandbox):
    probe = "import sys, muxcore.cli; muxcore.cli.main(['status']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", probe], text=True).split()
    assert not {"asyncio", "libtmux", "pexpect", "pluggy", "psutil", "tenacity"} & set(loaded)
