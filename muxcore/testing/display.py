"""A display for graphical terminals, so that their tests open no window on the person's own."""

import os
import subprocess
from collections.abc import Iterator
from unittest import mock

import pytest

from muxcore.testing.conditions import require


@pytest.fixture(scope="module")
def display(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """An Xvfb that the tests of one file share, named in DISPLAY."""
    require("Xvfb")
    argv = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0"]
    with subprocess.Popen(
        [*argv, "1920x1200x24"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            assert server.stdout
            number = server.stdout.readline().strip()
            assert number, "Xvfb did not start"
            # Or each sandbox, with its new home, would compile the terminal's shaders again.
            shaders = str(tmp_path_factory.getbasetemp() / "shaders")
            with mock.patch.dict(os.environ, DISPLAY=f":{number}", MESA_SHADER_CACHE_DIR=shaders):
                os.environ.pop("WAYLAND_DISPLAY", None)
                yield f":{number}"
        finally:
            server.terminate()
