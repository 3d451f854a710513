"""Real installs by pip, uv and pipx. The README's own install lines are a journey."""

import shutil
import subprocess
import zipfile

import pytest
from support.harness import FULL
from support.installs import ROOT, Installation, build, outside
from support.no_agents import hide_real_agents

from muxcore.testing import require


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
    folder = checkout.with_name("dist")
    for project in (checkout, checkout / "backends/zellij"):
        build(project, folder)
    [built] = folder.glob("muxcore-*.whl")
    return built


def test_wheel_holds_the_core_and_no_tests(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert "muxcore/py.typed" in names
    assert not any("tests/" in name or "zellij" in name for name in names)


@pytest.mark.sample("uv-wheel", "uv-git")
@pytest.mark.parametrize(
    ("installer", "source"),
    [("uv", "wheel"), ("uv", "git"), ("pipx", "git"), ("pip", "checkout")]
    + [("pipx", "wheel"), ("pip", "wheel"), ("pip", "git")] * FULL,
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
