import pytest
from support.sampling import some_startups

from muxcore.testing import BackendSuite


@some_startups
class TestPty(BackendSuite):
    @pytest.fixture
    def backend_name(self):
        return "pty"
