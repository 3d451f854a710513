"""The plugin in the tutorial works, as it is printed there."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from muxcore import agent_toolkit
from muxcore.testing import require

GUIDE = (Path(__file__).parents[3] / "docs/writing-an-agent-plugin.md").read_text()


@pytest.fixture
def project(sandbox):
    """The tutorial's files, with what `pip install -e .` would add."""
    for name, body in re.findall(r"```\w+ file=(\S+)\n(.*?)```", GUIDE, re.S):
        sandbox.write(f"bin/{name}", body).chmod(0o755)
    groups = tomllib.loads(sandbox.read("bin/pyproject.toml"))["project"]["entry-points"]
    [(group, entries)] = groups.items()
    [(name, module)] = entries.items()
    sandbox.write("bin/parrot-0.dist-info/METADATA", "Name: muxcore-parrot\nVersion: 0\n")
    sandbox.write("bin/parrot-0.dist-info/entry_points.txt", f"[{group}]\n{name} = {module}\n")
    os.environ["PYTHONPATH"] = str(sandbox.home / "bin")
    return sandbox.home / "bin"


def test_it_passes_the_suite(project):
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=project, capture_output=True)
    assert done.returncode == 0, done.stdout.decode()


def test_the_suite_catches_a_plugin_that_types_at_a_dialog(project):
    plugin = project / "muxcore_parrot.py"
    careless = 'Observation("idle", box="empty", takes_prompt=True)'
    plugin.write_text(plugin.read_text().replace("toolkit.dialog([row])", careless))
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=project, capture_output=True)
    assert b"test_it_takes_no_prompt_at_a_dialog" in done.stdout


def test_its_commands_print_the_answer(project):
    require("tmux")
    [commands] = re.findall(r"```sh\n(.*?)```", GUIDE, re.S)
    printed = subprocess.check_output(["sh", "-ec", commands], cwd=project, text=True, timeout=120)
    assert printed.endswith("\nHello\n")


def test_it_names_all_of_the_toolkit():
    assert [name for name in agent_toolkit.__all__ if f"`{name}`" not in GUIDE] == []
