"""The conformance kit on WezTerm, from outside it and from inside a small window."""

import pytest

from muxcore.testing import BackendSuite


class TestOutsideWezTerm(BackendSuite):
    @pytest.fixture
    def backend_name(self, wezterm):
        return "wezterm"


class TestInsideWezTerm(BackendSuite):
    @pytest.fixture
    def backend_name(self, wezterm):
        # The README asks for this setting; test_wezterm_replies.py shows what happens without it.
        wezterm.start(settings='canonicalize_pasted_newlines = "None",')
        wezterm.enter(wezterm.window())
        return "wezterm"
