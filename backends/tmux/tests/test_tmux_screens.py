"""Many panes in one call, and what `status` makes of that."""

import dataclasses
import subprocess
import sys

import pytest

import muxcore
from muxcore.agents.screens import ReadAhead
from muxcore.context import Context
from muxcore.journal import Journal, launches
from muxcore.plugins import Plugins
from muxcore.system.deadline import Clock, Deadline
from muxcore.testing import wait_until


class Stopped(Clock):
    time = 0.0

    def now(self):
        return self.time


@pytest.fixture
def panes(harness):
    """Each shows its own number, and is taken for an agent."""
    made = [harness.launch("sh", "-c", f"echo {n}{n}-; read line", agent="pi") for n in range(3)]
    for number, launch in enumerate(made):
        wait_until(lambda: f"{number}{number}-\n" in launch.capture(), "its output")  # noqa: B023
    return [launch.pane_handle() for launch in made]


@pytest.fixture
def single_reads(harness, monkeypatch):
    kind, read = type(harness.backend), []
    screen = kind.screen
    monkeypatch.setattr(kind, "screen", lambda *call: read.append(call) or screen(*call))
    return read


def test_screens_are_those_of_single_calls_unless_a_pane_has_gone(harness, panes):
    backend = harness.backend
    assert backend.screens(panes) == {pane: backend.screen(pane) for pane in panes}
    assert backend.screens(panes[:1] * 16)
    foreign = dataclasses.replace(panes[1], server=panes[1].details["shell"])
    assert list(backend.screens([panes[0], foreign])) == panes[:1]
    backend.close(panes[1])
    assert backend.screens(panes) == backend.screens(panes[1:]) == {}


def test_status_reads_agents_together(harness, panes, single_reads, monkeypatch):
    monkeypatch.setattr("muxcore.agents.screens._FRESH_FOR", 60)
    assert all(launch.activity for launch in muxcore.index().launches)
    assert single_reads == []


def test_screen_that_was_read_ahead_is_never_stale(harness, panes):
    journal, clock = Journal(harness.sandbox.state_dir), Stopped()
    first, second, third = records = launches.live(journal)
    ahead = ReadAhead(Context(journal, Plugins(), Deadline(clock=clock)), records)
    assert ahead.take(first) and not ahead.take(first)
    assert not ahead.take(second._replace(activity="working"))
    clock.time += 1
    assert not ahead.take(third)


def test_plain_command_loads_no_agents_plugin(harness):
    harness.launch("sleep", "99")
    probe = "import sys, muxcore.cli; muxcore.cli.main(sys.argv[1:]); print(*sys.modules)"
    for words in (["launch", "--", "sleep", "99"], ["status"]):
        loaded = subprocess.check_output([sys.executable, "-c", probe, *words], text=True).split()
        unwanted = (".agent", ".to_agent", ".playback", ".worktrees", "psutil")
        assert not [name for name in loaded if name.endswith(unwanted)]
