"""What import-linter cannot see: public names, SQL, and what a verb loads."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import muxcore

ROOT = Path(__file__).parents[2]
PUBLIC = {"toolkit", "relay", "testing", "screen", "__version__", *muxcore.__all__}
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


def short(path):
    return str(path.relative_to(ROOT))


@pytest.mark.parametrize("path", CORE, ids=short)
def test_the_core_names_no_multiplexer_and_keeps_its_sql_in_the_journal(path):
    source = path.read_text()
    named = re.search("tmux|zellij|wezterm|kitty|cmux", source, re.IGNORECASE)
    assert short(path) == "muxcore/journal/schema.py" or not named  # it migrates stored panes
    sql = re.search(
        r"\b(SELECT|INSERT INTO|UPDATE|DELETE|WHERE|PRAGMA)\b|journal\.(query|insert)", source
    )
    assert path.parent.name == "journal" or not sql


@pytest.mark.parametrize("path", BACKENDS, ids=short)
def test_backends_import_only_public_names(path):
    for name in imports(ast.parse(path.read_bytes())):
        if name.split(".")[0] == "muxcore":
            assert name == "muxcore" or name.split(".")[1] in PUBLIC, name
            assert name.count(".") <= 2 and "._" not in name.replace(".__", "."), name


def test_status_imports_no_heavy_library(sandbox):
    probe = "import sys, muxcore.cli; muxcore.cli.main(['status']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", probe], text=True).split()
    assert not {"asyncio", "libtmux", "pexpect", "pluggy", "psutil", "tenacity"} & set(loaded)
