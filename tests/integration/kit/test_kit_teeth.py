"""The kit must fail faulty backends. It is run as an author would run it, on stand-ins."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from muxcore.testing import require

AUTHORS_TEST = """
import pytest
from muxcore.testing import BackendSuite

class TestMine(BackendSuite):
    @pytest.fixture
    def backend_name(self):
        return {name!r}
"""


@pytest.fixture
def run_kit(sandbox):
    require("tmux")

    def run(name, checks, *options):
        """Install one stand-in, and run some checks in a project that has no conftest."""
        info = "project/stand_in-0.dist-info"
        sandbox.write(f"{info}/METADATA", "Metadata-Version: 2.1\nName: stand-in\nVersion: 0\n")
        entry = f"[muxcore]\n{name} = kit_stand_ins:plugins.{name}\n"
        sandbox.write(f"{info}/entry_points.txt", entry)
        project = sandbox.write("project/test_mine.py", AUTHORS_TEST.format(name=name)).parent
        path = [project, Path(__file__).parents[2] / "support", *sys.path]
        os.environ["PYTHONPATH"] = os.pathsep.join(map(str, path))
        argv = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-k", checks, *options]
        return subprocess.run(argv, cwd=project, capture_output=True, text=True).stdout

    return run


FAULTS = [
    ("FollowsFocus", "isolated", "keys reached the wrong pane", "act on the given pane alone"),
    ("TypesEverywhere", "isolated", "keys reached the wrong pane", "act on the given pane alone"),
    ("AlwaysIdle", "follows_the_shell", "still in its start-up file", "at no other time"),
    ("ReadsKeyNames", "exactly and typed", "== 'Enter'", "must deliver exactly the text"),
    ("CutsLongText", "exactly and typed", "== '000é, 001é", "must deliver exactly the text"),
    ("AlwaysBrackets", "exactly and pasted", "[200~a;", "must get no brackets"),
    ("TrustsIds", "stale and crash", "taken for a new pane", "the server's identity"),
]


@pytest.mark.parametrize(("name", "check", "seen", "rule"), FAULTS, ids=[f[0] for f in FAULTS])
def test_a_fault_fails_its_check_with_advice(run_kit, name, check, seen, rule):
    output = run_kit(name, check)
    errors = "\n".join(line for line in output.splitlines() if line.startswith("E "))
    finding, _, advice = errors.partition("What the backend must do:")
    assert "1 failed" in output
    assert seen in finding
    assert rule in advice


def test_the_same_checks_pass_without_the_fault(run_kit):
    output = run_kit("Sound", "isolated or exactly or (stale and crash) or capture")
    assert "4 passed, 1 skipped" in output
    assert "Captures        skipped: Sound does not implement Captures" in output


def test_cannot_tell_is_held_only_to_the_marker_promises(run_kit):
    output = run_kit("CannotTell", "current_command or passphrase or no-line-editor")
    assert "1 passed, 3 skipped" in output
    assert "ReportsCommand  skipped: CannotTell's current_command answers None" in output


def test_the_summary_reaches_the_controller_of_a_parallel_run(run_kit):
    output = run_kit("AlwaysIdle", "current_command", "-n1", "-p", "muxcore.testing.report")
    assert "ReportsCommand  FAILED" in output
