"""Real installs of muxcore, each in a folder of its own."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path

from muxcore.testing import require

ROOT = Path(__file__).parents[2]
# Installers need the user's own settings to find their index, and the sandbox hides them.
OUTSIDE = dict(os.environ)
INSTALL = {"uv": "uv tool install", "pipx": "pipx install", "pip": "pip --python {python} install"}


def outside(*argv, **options):
    options = {"env": OUTSIDE, "stdin": subprocess.DEVNULL, **options}
    subprocess.run(argv, check=True, **options)


def build(project, folder):
    """Build a project's wheel by way of its sdist, as a release would."""
    require("uv")
    outside("uv", "build", "-q", "--python", sys.executable, "--out-dir", folder, project)


class Installation:
    def __init__(self, installer, path):
        require(installer)
        self.installer, self.path = installer, path
        if installer == "pip":
            venv.create(path, symlinks=True)
        path.mkdir(exist_ok=True)
        self.env = OUTSIDE | {
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), OUTSIDE["PATH"]]),
            "PIPX_BIN_DIR": str(path / "bin"),
            "PIPX_HOME": str(path / "pipx"),
            "UV_PYTHON": sys.executable,
            "UV_PYTHON_DOWNLOADS": "never",
            "UV_TOOL_BIN_DIR": str(path / "bin"),
            "UV_TOOL_DIR": str(path / "uv"),
        }

    def install(self, source):
        words = INSTALL[self.installer].split()
        outside(*(w.format(python=self.path / "bin/python") for w in words), source, env=self.env)

    def follow(self, advice):
        """Run the command that a message ends in."""
        command = advice[advice.rindex(f": {self.installer} ") + 2 :]
        outside("sh", "-c", command, env=self.env, cwd=self.path)

    def muxcore(self, *words):
        program = self.path / "bin/muxcore"
        return subprocess.run([program, *words], cwd=self.path, capture_output=True, text=True)

    def backend(self, name):
        reports = json.loads(self.muxcore("backends", "--json").stdout)["backends"]
        return next(report for report in reports if report["name"] == name)
