"""The conformance kit on WezTerm, from outside it and from inside a small window."""

import pytest

from muxcore.testing import BackendSuite


@pytest.fixture(autouse=True)
def focus_after_a_new_tab(request):
    if request.node.name.startswith("test_split_leaves_the_focus[real"):
        reason = "a headless server does not tell a pane that its tab is shown again"
        request.applymarker(pytest.mark.xfail("split]" not in request.node.name, reason=reason))


class TestOutsideWezTerm(BackendSuite):
    @pytest.fixture
    def backend_name(self, wezterm):
        return "wezterm"


class TestInsideWezTerm(BackendSuite):
    @pytest.fixture
    def backend_name(self, wezterm):
        wezterm.start()
        wezterm.enter(wezterm.window())
        return "wezterm"
