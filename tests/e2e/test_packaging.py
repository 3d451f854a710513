"""Real installs by pip, uv and pipx, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest
from support.harness import FULL
from support.no_agents import hide_real_agents

from muxcore.testing import require

ROOT = Path(__file__).parents[2]
# Installers need the user's own settings to find their index, and the sandbox hides them.
OUTSIDE = dict(os.environ)
INSTALL = {"uv": "uv tool install", "pipx": "pipx install", "pip": "pip --python {python} install"}


def outside(*argv, **options):
    options = {"env": OUTSIDE, "stdin": subprocess.DEVNULL, **options}
    subprocess.run(argv, check=True, **options)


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


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """The files as they are now, in a repository of their own."""
    require("git")
    folder = tmp_path_factory.mktemp("source") / "checkout"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Copy"]):
        subprocess.run(["git", "-C", folder, *words], check=True)
    return folder


@pytest.fixture(scope="module")
def git(checkout):
    return f"git+file://localhost{checkout}"  # pipx wants a host in every URL


@pytest.fixture(scope="module")
def wheel(checkout):
    require("uv")
    folder = checkout.with_name("dist")
    for project in (checkout, checkout / "backends/zellij"):  # each by way of its sdist
        outside("uv", "build", "-q", "--python", sys.executable, "--out-dir", folder, project)
    [built] = folder.glob("muxcore-*.whl")
    return built


def test_wheel_holds_the_core_and_no_tests(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert "muxcore/py.typed" in names
    assert not any("tests/" in name or "zellij" in name for name in names)


@pytest.mark.parametrize(
    ("installer", "source"),
    [("uv", "wheel"), ("uv", "git"), ("pipx", "wheel"), ("pipx", "git"), ("pip", "checkout")]
    + [("pip", "wheel"), ("pip", "git"), ("uv", "checkout"), ("pipx", "checkout")] * FULL,
)
def test_install_passes_the_doctor_launches_and_takes_a_plugin(
    sandbox, tmp_path, request, installer, source
):
    require("tmux", "zellij")
    installed = Installation(installer, tmp_path / "new env")
    installed.install(request.getfixturevalue(source))
    hide_real_agents(sandbox)
    doctor = installed.muxcore("doctor")
    assert doctor.returncode == 0, doctor.stdout + doctor.stderr
    for backend in ("tmux", "pty"):
        done = installed.muxcore(
            "launch", "--backend", backend, "--wait", "--", "sh", "-c", "exit 7"
        )
        assert done.returncode == 7, done.stderr

    advice = installed.backend("zellij")["error"]
    asked = installed.muxcore("launch", "--backend", "zellij", "--", "true")
    assert (asked.returncode, advice.rpartition(": ")[2] in asked.stderr) == (2, True)
    installed.follow(advice)
    assert installed.backend("zellij")["usable"]


def test_advice_under_uv_keeps_the_plugins_that_are_there(sandbox, tmp_path, git):
    require("zellij")
    installed = Installation("uv", tmp_path / "env")
    plugin = f"{git}#subdirectory=backends/wezterm"
    outside("uv", "tool", "install", git, "--with", plugin, env=installed.env)
    installed.follow(installed.backend("zellij")["error"])
    assert installed.backend("zellij")["usable"]
    assert list(installed.path.glob("uv/muxcore/lib/*/site-packages/muxcore_wezterm"))
