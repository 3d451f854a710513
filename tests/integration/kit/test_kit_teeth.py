"""The kit must fail faulty backends. It is run as an author would run it, on stand-ins."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import kit_stand_ins
from support.harness import FULL
from support.kit_stand_ins import FAULTS

from muxcore.testing import display, require

__all__ = ["display"]

SAMPLE = (
    "IgnoresDirectory",
    "CutsLongText",
    "TypesEverywhere",
    "TakesFocus",
    "TrustsIds",
    "IgnoresPlace",
    "TakesTimeOutForGone",
    "PassesOnItsEnvironment",
    "AlwaysIdle",
    "LosesStyles",
    "RecordsInexactly",
)
AUTHORS_TEST = """
import subprocess
import pytest
from muxcore.testing import BackendSuite

class TestMine(BackendSuite):
    @pytest.fixture
    def backend_name(self):
        return {name!r}

    def shown_title(self, pane):
        argv = ["tmux", "-u", "display-message", "-pt", pane.id, "#W"]
        return subprocess.check_output(argv, text=True).strip()
"""


@pytest.fixture
def run_kit(display, sandbox):
    require("tmux")
    # Some faults show only as a wait in vain.
    os.environ.update(MUXCORE_TEST_PATIENCE="15", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")

    def run(name, checks, *options):
        """Install one stand-in, and run some checks in a project that has no conftest."""
        info = "project/stand_in-0.dist-info"
        sandbox.write(f"{info}/METADATA", "Metadata-Version: 2.1\nName: stand-in\nVersion: 0\n")
        entry = f"[muxcore]\n{name} = kit_stand_ins:plugin_for_{name}\n"
        sandbox.write(f"{info}/entry_points.txt", entry)
        project = sandbox.write("project/test_mine.py", AUTHORS_TEST.format(name=name)).parent
        path = [project, Path(__file__).parents[2] / "support", *sys.path]
        os.environ["PYTHONPATH"] = os.pathsep.join(map(str, path))
        argv = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-k", checks, *options]
        return subprocess.run(argv, cwd=project, capture_output=True, text=True).stdout

    return run


@pytest.mark.sample(*SAMPLE)
@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_fails_for_its_own_reason_and_names_its_rule(run_kit, name):
    require(getattr(kit_stand_ins, name).base)
    output = run_kit(name, FAULTS[name].check)
    errors = "\n".join(line for line in output.splitlines() if line.startswith("E "))
    finding, _, advice = errors.partition("What the backend must do:")
    assert "1 failed" in output
    assert FAULTS[name].finding in finding
    assert f"Broken rule: {FAULTS[name].rule}. See muxcore's docs/writing-a-backend.md#" in advice


def test_the_same_checks_pass_without_the_faults(run_kit):
    os.environ["MUXCORE_TEST_PATIENCE"] = "60"
    checks = {FAULTS[name].check for name in (FAULTS if FULL else SAMPLE)}
    output = run_kit("Complete", " or ".join(f"({check})" for check in checks))
    assert f"\n{len(checks)} passed, " in output and "skipped" not in output, output


def test_a_capability_that_is_lacking_is_skipped_by_name(run_kit):
    output = run_kit("Sound", "test_capture")
    assert "Captures        skipped: Sound does not implement Captures" in output


def test_cannot_tell_is_held_only_to_the_marker_promises(run_kit):
    output = run_kit("CannotTell", "current_command or passphrase or no-line-editor")
    assert "1 passed, 4 skipped" in output
    assert "ReportsCommand  skipped: CannotTell's current_command answers None" in output


def test_the_summary_reaches_the_controller_of_a_parallel_run(run_kit):
    output = run_kit(
        "AlwaysIdle", "current_command", "-pxdist.plugin", "-n1", "-p", "muxcore.testing.report"
    )
    assert "ReportsCommand  FAILED" in output
