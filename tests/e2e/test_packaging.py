"""Real installs into new environments, away from the checkout."""

import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from muxcore.testing import require

ROOT = Path(__file__).parents[2]
# pip needs the user's own settings to find its index, and the sandbox hides them.
OUTSIDE = dict(os.environ)


def outside(*argv):
    subprocess.run(argv, env=OUTSIDE, check=True, stdin=subprocess.DEVNULL)


class Environment:
    def __init__(self, path):
        venv.create(path, symlinks=True)
        self.path = path

    def pip(self, *words):
        outside(sys.executable, "-m", "pip", "-q", "--python", self.path / "bin/python", *words)

    def muxcore(self, *words):
        program = self.path / "bin/muxcore"
        return subprocess.run([program, *words], cwd=self.path, capture_output=True, text=True)


def from_wheel(folder):
    outside(sys.executable, "-m", "build", "--outdir", folder, ROOT)  # by way of the sdist
    [wheel] = folder.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert "muxcore/py.typed" in names
    assert not any("tests/" in name or "zellij" in name for name in names)
    return wheel


def from_git(folder):
    require("git")
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Copy"]):
        subprocess.run(["git", "-C", folder, *words], check=True)
    return f"git+file://{folder}"


@pytest.mark.parametrize("source", [from_wheel, from_git])
def test_an_install_launches_on_both_bundled_backends(sandbox, tmp_path, source):
    require("tmux")
    installed = Environment(tmp_path / "new env")
    installed.pip("install", source(tmp_path / "source"))
    for backend in ("tmux", "pty"):
        done = installed.muxcore(
            "launch", "--backend", backend, "--wait", "--", "sh", "-c", "exit 7"
        )
        assert done.returncode == 7, done.stderr


def test_a_plugin_comes_and_goes_with_pip(sandbox, tmp_path):
    installed = Environment(tmp_path / "env")
    installed.pip("install", ROOT)
    asked = installed.muxcore("launch", "--backend", "zellij", "--", "true")
    assert (asked.returncode, "pip install ./backends/zellij" in asked.stderr) == (2, True)
    installed.pip("install", ROOT / "backends/zellij")
    assert "\nzellij " in installed.muxcore("backends").stdout
    installed.pip("uninstall", "-y", "muxcore-zellij")
    assert "zellij" not in installed.muxcore("backends").stdout
