"""The conformance kit on real kitty, from outside it and from inside one of its windows."""

import pytest
from muxcore_kitty.remote import Kitty
from support.sampling import PLACEMENT_CHECKS, some_startups

from muxcore.testing import BackendSuite


@some_startups
class TestOutsideKitty(BackendSuite):
    @pytest.fixture
    def backend_name(self, kitty):
        return "kitty"

    def shown_title(self, pane):
        windows = [each for tab in Kitty(pane.details["kitty"]).tabs() for each in tab["windows"]]
        return next(each["title"] for each in windows if str(each["id"]) == pane.id)


@pytest.mark.sample(*PLACEMENT_CHECKS)
class TestInsideKitty(TestOutsideKitty):
    @pytest.fixture
    def backend_name(self, kitty):
        kitty.enter()
        return "kitty"
