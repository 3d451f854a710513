from importlib.metadata import entry_points

import pytest

from muxcore.testing import BackendSuite, require, unavailable


class TestScreen(BackendSuite):
    @pytest.fixture
    def backend_name(self):
        require("screen")
        if not entry_points(group="muxcore", name="screen"):
            unavailable("the plugin is not installed: pip install ./docs/muxcore-screen")
        return "screen"
