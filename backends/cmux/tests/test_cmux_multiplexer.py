"""A person at a client of cmux's real multiplexer."""

import contextlib
import json
import os
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pexpect
import pytest
from muxcore_cmux import tui

import muxcore
from muxcore.testing import require, wait_until


class Person:
    """The test acts as a program in their pane, whose keys go to ~/typed."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        started = json.loads(tui.run("--json", "server", "ensure", "--session", "own"))
        self.server = tui.Server(started["socket"])
        workspace = self.server.change("workspace.create", initial_content="empty")["workspace_id"]
        argv = ["sh", "-c", "stty -icanon; exec cat > ~/typed"]
        own = self.server.change("workspace.run", workspace=workspace, argv=argv)["terminal_id"]
        self.client = pexpect.spawn("cmux attach --session own", dimensions=(30, 220))
        threading.Thread(target=self.watch, daemon=True).start()
        self.type_until_heard("a")
        os.environ.update(CMUX_TUI_SOCKET=self.server.socket, CMUX_TUI_TERMINAL_ID=own)

    def watch(self):
        with contextlib.suppress(pexpect.EOF, OSError):
            self.client.expect(pexpect.EOF, timeout=None, searchwindowsize=1)

    def type_until_heard(self, key):
        def heard():
            self.client.send(key)
            return key in self.sandbox.read("typed")

        wait_until(heard, "a key to reach the person's own pane")

    def tabs_by_pane(self):
        return sorted(Counter(tab["pane_id"] for tab in self.server.read("tab.list")).values())


@pytest.fixture
def person(sandbox):
    require("cmux")
    return Person(sandbox)


def test_it_is_chosen_splits_once_and_leaves_the_focus(person):
    backend = muxcore.load_backend("cmux")
    beside = muxcore.launch(["sleep", "600"])
    assert beside.status().backend == "cmux"
    wait_until(lambda: backend.is_viewed(beside.pane_handle()), "the split to be shown")
    assert person.tabs_by_pane() == [1, 1]
    behind = muxcore.launch(["sleep", "600"])
    assert person.tabs_by_pane() == [1, 2]
    person.type_until_heard("b")
    for launch in (beside, behind):
        launch.abort()
        launch.close()
    wait_until(lambda: person.tabs_by_pane() == [1], "both tabs to go")


def test_the_servers_own_focus_stays_too(person):
    """It is where `current` leads a script, and where a client starts when it attaches."""

    def focused():
        listed = [*person.server.read("pane.list"), *person.server.read("tab.list")]
        return {each["id"] for each in listed if each["focused"]}

    before = focused()
    backend = muxcore.load_backend("cmux")
    requests = [
        muxcore.SplitRequest("/", {}, "t", time.monotonic() + 60, place=place)
        for place in ("split", "window", "window", "split")
    ]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(backend.split, requests))
    assert before <= focused()
    person.type_until_heard("b")


def test_the_background_is_another_session(person):
    request = muxcore.SplitRequest("/", {}, "t", time.monotonic() + 60, place="background")
    pane = muxcore.load_backend("cmux").split(request)
    assert pane.details["cmux"].endswith("/muxcore.sock")
    assert person.tabs_by_pane() == [1]
