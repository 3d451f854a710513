"""The conformance kit on tmux, from outside any session and from inside a small one."""

import os
import subprocess

import pytest
from support.sampling import PLACEMENT_CHECKS

from muxcore.testing import BackendSuite, require


class TestOutsideTmux(BackendSuite):
    @pytest.fixture
    def backend_name(self):
        require("tmux")
        return "tmux"


@pytest.mark.sample(*PLACEMENT_CHECKS)
class TestInsideTmux(BackendSuite):
    @pytest.fixture
    def backend_name(self, sandbox):
        require("tmux")
        describe = "#{socket_path},#{pid},0 #{pane_id}"
        argv = ["tmux", "new-session", "-dP", "-F", describe, "-x80", "-y24", "sleep", "600"]
        os.environ["TMUX"], os.environ["TMUX_PANE"] = subprocess.check_output(
            argv, text=True
        ).split()
        return "tmux"
