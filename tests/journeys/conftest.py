"""Journeys use muxcore as people do: installed from its wheel, and only from outside.

MUXCORE_TEST_SUBJECT names a wheel or a checkout to test instead of this checkout.
"""

import fcntl
import os
import sys
from pathlib import Path

import pytest
from support.installs import ROOT, build, outside
from support.journey import User
from support.offline import model

from muxcore.testing import require

__all__ = ["model"]


@pytest.fixture(scope="session")
def subject():
    path = Path(os.environ.get("MUXCORE_TEST_SUBJECT") or ROOT).resolve()
    if not (path / "pyproject.toml").is_file() and not (path.suffix == ".whl" and path.is_file()):
        pytest.fail(f"MUXCORE_TEST_SUBJECT is no wheel or checkout: {path}", pytrace=False)
    return path


@pytest.fixture(scope="session")
def installed(subject, tmp_path_factory):
    """The programs of a private install. Parallel workers share it, and the first one makes it."""
    require("uv")
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "journeys"
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "ready").exists():
            if subject.is_dir():
                build(subject, folder)
            [wheel] = folder.glob("*.whl") if subject.is_dir() else [subject]
            outside("uv", "venv", "-q", "--clear", "--python", sys.executable, folder / "venv")
            outside("uv", "pip", "install", "-q", "--python", folder / "venv", wheel)
            (folder / "ready").touch()
    return folder / "venv/bin"


@pytest.fixture
def user(installed, sandbox):
    return User(sandbox, installed)
