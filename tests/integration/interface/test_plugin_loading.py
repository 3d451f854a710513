"""Faulty stand-in plugins, installed as real entry points, break nothing but themselves."""

import os
import shutil
import subprocess
import sys

import pytest
from support.harness import cli, cli_json
from support.plugins import SPEC, install

from muxcore.testing import require

SOUND = SPEC.format("'odd', 1, lambda: __import__('muxcore').load_backend('pty')")
FAULTS = {
    "ZeroDivisionError": "1 / 0",
    "SystemExit": "raise SystemExit(9)",
    "must return a BackendSpec": "",
    "protocol 2": SPEC.format("'odd', 2, object"),
    "calls itself 'other'": SPEC.format("'other', 1, object"),
    "lacks one of": SPEC.format("'odd', 1, object"),
    "not on PATH": SPEC.format("'odd', 1, object, program='no-such-program'"),
}


def reports():
    return {report["name"]: report for report in cli_json("backends")[1]["backends"]}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_faulty_plugin_is_reported_and_the_others_work(sandbox, cause):
    install(sandbox, "odd", FAULTS[cause])
    found = reports()
    assert (found["odd"]["usable"], found["pty"]["usable"]) == (False, True)
    assert cause in found["odd"]["error"]
    asked = cli("launch", "--backend", "odd", "--", "true")
    assert (asked.returncode, cause in asked.stderr) == (2, True)
    assert cli("launch", "--wait", "--", "sh", "-c", "exit 7").returncode == 7


def test_entry_points_are_read_as_the_standard_has_them(sandbox):
    install(sandbox, "odd", SOUND + "class C:\n    import stand_in as d")
    points = (
        "[console_scripts]\r\nx = y [muxcore]\r\nscript = z\r\n"
        "[muxcore]\r\n# a = b\r\nodd=stand_in:C.d [x]\r\n\r\n[z]\r\nq = r"
    )
    for folder in ("site/stand_in-1.dist-info", "site/Stand.In-2.egg-info"):
        sandbox.write(f"{folder}/METADATA", "Name: stand-in\n")
        sandbox.write(f"{folder}/entry_points.txt", points)
    found = reports()
    assert found["odd"]["usable"], found["odd"]
    assert not {"a", "q", "x", "script"} & found.keys()


def test_a_duplicate_name_is_reported(sandbox):
    install(sandbox, "tmux", SPEC.format("'tmux', 1, object"))
    assert "muxcore_tmux and stand_in" in reports()["tmux"]["error"]
    assert cli_json("launch", "--", "true")[1]["backend"] == "pty"


def test_only_the_asked_plugin_is_imported(sandbox):
    install(sandbox, "odd", f"open({str(sandbox.home / 'imported')!r}, 'w')")
    assert cli("launch", "--backend", "pty", "--", "true").returncode == 0
    assert cli("status").returncode == 0
    assert not (sandbox.home / "imported").exists()


def test_the_default_is_the_variable_then_tmux_then_pty(sandbox):
    def chosen():
        return cli_json("launch", "--", "/bin/true")[1]["backend"]

    require("tmux")
    assert chosen() == "tmux"
    os.environ["MUXCORE_BACKEND"] = "pty"
    assert chosen() == "pty"
    del os.environ["MUXCORE_BACKEND"]
    (sandbox.home / "bin/muxcore").symlink_to(shutil.which("muxcore"))
    os.environ["PATH"] = f"{sandbox.home}/bin:{os.path.dirname(sys.executable)}"
    assert chosen() == "pty"


FAULTY_METHOD = """
import muxcore
class Odd:
    def __init__(self):
        real = muxcore.load_backend("pty")
        for verb in ("split", "send_keys", "exists", "close", "current_command", "capture"):
            setattr(self, verb, getattr(real, verb))
        self.{} = lambda *_, **__: {}
"""


@pytest.mark.parametrize(
    ("verb", "result"),
    [("split", "1 / 0"), ("split", "'%1'"), ("send_keys", "1 / 0"), ("current_command", "exit()")],
)
def test_a_fault_in_a_method_fails_the_launch_and_names_the_plugin(sandbox, verb, result):
    install(sandbox, "odd", FAULTY_METHOD.format(verb, result) + SPEC.format("'odd', 1, Odd"))
    status, launch = cli_json("launch", "--backend", "odd", "--timeout", "8", "--", "true")
    assert (status, launch["state"]) == (1, "failed")
    assert "backend odd is broken" in launch["error"]


def test_a_fault_in_capture_costs_no_exit_status(sandbox):
    install(sandbox, "odd", FAULTY_METHOD.format("capture", "1 / 0") + SPEC.format("'odd', 1, Odd"))
    status, launch = cli_json("launch", "--backend", "odd", "--wait", "--", "sh", "-c", "exit 7")
    assert status == 7
    assert "backend odd is broken" in cli("capture", launch["id"]).stderr


@pytest.mark.parametrize(("verb", "loss"), [("capture", "no output"), ("close", "still open")])
def test_wait_reports_what_a_fault_has_cost(sandbox, verb, loss):
    install(sandbox, "odd", FAULTY_METHOD.format(verb, "1 / 0") + SPEC.format("'odd', 1, Odd"))
    done = cli("launch", "--backend", "odd", "--wait", "--close", "--", "true")
    assert done.returncode == 0
    assert f"{loss}: backend odd is broken" in done.stderr


def test_verbose_shows_a_plugins_traceback(sandbox):
    install(sandbox, "odd", "1 / 0")
    done = subprocess.run(["muxcore", "backends", "-v"], capture_output=True, text=True)
    assert 'stand_in.py", line 1' in done.stderr
