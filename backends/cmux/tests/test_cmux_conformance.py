"""The conformance kit on cmux's real multiplexer."""

import pytest
from muxcore_cmux.tui import Server
from support.sampling import some_startups

from muxcore.testing import BackendSuite, require


@some_startups
class TestCmux(BackendSuite):
    @pytest.fixture
    def backend_name(self):
        require("cmux")
        return "cmux"

    def shown_title(self, pane):
        tabs = Server(pane.details["cmux"]).read("tab.list")
        return next(tab["name"] for tab in tabs if tab["content_id"] == pane.id)
