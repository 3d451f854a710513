"""The conformance kit on WezTerm, from outside it and from inside a small window."""

import pytest
from support.sampling import PLACEMENT_CHECKS, some_startups

from muxcore.testing import BackendSuite


@some_startups
class TestOutsideWezTerm(BackendSuite):
    @pytest.fixture
    def backend_name(self, wezterm):
        return "wezterm"


@pytest.mark.sample(*PLACEMENT_CHECKS)
class TestInsideWezTerm(BackendSuite):
    @pytest.fixture
    def backend_name(self, wezterm):
        wezterm.start()
        wezterm.enter(wezterm.window())
        return "wezterm"
