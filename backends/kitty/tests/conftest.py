"""The `kitty` fixture: a person's own kitty, on a display of the tests' own."""

import json
import os
import subprocess

import pytest
from muxcore_kitty.remote import Kitty

from muxcore.testing import display, require, wait_until

__all__ = ["display"]

# Drawing in software is slow, and the tests need none of it.
SETTINGS = "update_check_interval 0\nrepaint_delay 500\ncursor_blink_interval 0\nfont_size 4\n"


class OwnKitty:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.remote = Kitty(f"unix:{sandbox.home}/own")

    def start(self, *settings, size=(200, 50), listening=True):
        """Returns the variables of its first window."""
        columns, rows = size
        sized = [f"initial_window_width={columns}c", f"initial_window_height={rows}c"]
        options = ["remember_window_size=no", *sized, *settings]
        argv = ["kitty"]
        if listening:
            argv += [f"--listen-on={self.remote.address}", "-o", "allow_remote_control=socket-only"]
        argv += [f"--override={option}" for option in options]
        script = "cd; env | grep ^KITTY_ > draft; mv draft variables; exec cat > harm"
        self.process = subprocess.Popen([*argv, "sh", "-c", script], stdin=subprocess.DEVNULL)
        lines = wait_until(lambda: self.sandbox.read("variables"), "kitty's first window")
        return dict(line.split("=", 1) for line in lines.splitlines())

    def enter(self, *settings, **options):
        """Make the test a program in the first window of a new kitty."""
        os.environ.update(self.start(*settings, **options))

    def layout(self):
        """For each tab, the ids of its windows."""
        return [[str(window["id"]) for window in tab["windows"]] for tab in self.remote.tabs()]

    def focused(self):
        [os_window] = json.loads(self.remote.ask("ls"))
        [tab] = [tab for tab in os_window["tabs"] if tab["is_active_tab"]]
        return next(str(each["id"]) for each in tab["windows"] if each["is_active_window"])


@pytest.fixture
def kitty(display, sandbox):
    require("kitty")
    sandbox.write(".config/kitty/kitty.conf", SETTINGS)
    return OwnKitty(sandbox)
