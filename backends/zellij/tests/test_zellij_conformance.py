import pytest

from muxcore.testing import BackendSuite, require


class TestZellij(BackendSuite):
    @pytest.fixture
    def backend_name(self):
        require("zellij")
        return "zellij"
