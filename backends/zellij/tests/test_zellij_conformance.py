import pytest
from support.sampling import some_startups

from muxcore.testing import BackendSuite, require


@some_startups
class TestZellij(BackendSuite):
    @pytest.fixture
    def backend_name(self):
        require("zellij")
        return "zellij"
