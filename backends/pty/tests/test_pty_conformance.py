import pytest

from muxcore.testing import BackendSuite


class TestPty(BackendSuite):
    @pytest.fixture
    def backend_name(self):
        return "pty"
