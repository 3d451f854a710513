"""Where windows open in a person's own kitty, and what is said when none can."""

import os
import subprocess

import psutil
import pytest

import muxcore
from muxcore.testing import wait_until


def launch(**options):
    return muxcore.launch(["sleep", "600"], **options)


def report():
    return next(report for report in muxcore.backends() if report.name == "kitty")


def test_it_is_chosen_and_splits_while_there_is_room(kitty):
    kitty.enter("enabled_layouts=splits", size=(170, 30))
    first, second = launch().status(), launch().status()
    assert (first.backend, second.backend) == ("kitty", "kitty")
    assert kitty.layout() == [["1", first.pane], [second.pane]]
    assert kitty.focused() == "1"
    assert kitty.sandbox.read("harm") == ""


def test_a_split_that_the_layout_makes_too_small_is_taken_back(kitty):
    kitty.enter("enabled_layouts=vertical", size=(170, 30))  # wide, but it is split across
    pane = launch().status().pane
    wait_until(lambda: kitty.layout() == [["1"], [pane]], "the window to be in a tab alone")
    assert kitty.focused() == "1"


def test_a_person_in_another_tab_stays_there(kitty):
    kitty.enter()
    other = kitty.remote.ask("launch", type="tab", args=["cat"])
    pane = launch().status().pane
    assert kitty.layout() == [["1", pane], [other]]
    assert kitty.focused() == other


def test_attach_from_the_same_kitty_moves_the_focus(kitty):
    kitty.enter(size=(80, 24))
    started = launch()
    started.attach()
    assert kitty.focused() == started.status().pane


def test_closing_removes_the_window_and_closing_the_window_ends_the_launch(kitty):
    kitty.enter()
    ours, theirs = launch(), launch()
    ours.abort()
    ours.close()
    kitty.remote.ask("close-window", match=f"id:{theirs.status().pane}")
    assert theirs.wait(timeout=60).state == "lost"
    wait_until(lambda: kitty.layout() == [["1"]], "both windows to go")


@pytest.mark.parametrize("listening", [False, True], ids=["no-socket", "disallowed"])
def test_with_remote_control_off_the_error_gives_lines_that_turn_it_on(kitty, listening):
    kitty.enter("allow_remote_control=no", listening=listening)
    done = subprocess.run(["muxcore", "launch", "--", "true"], capture_output=True, text=True)
    assert done.returncode and "kitty.conf" in done.stderr
    assert not report().usable
    lines = [line.strip() for line in report().error.splitlines() if line.startswith("    ")]
    assert len(lines) == 2 and all(line in done.stderr for line in lines)

    kitty.sandbox.end_processes()
    (kitty.sandbox.home / "variables").unlink()
    kitty.sandbox.write(".config/kitty/kitty.conf", "\n".join([*lines, "update_check_interval 0"]))
    kitty.enter(listening=False)
    assert launch().status().backend == "kitty"


def test_the_variables_of_a_kitty_that_has_quit_are_ignored(kitty):
    kitty.enter()
    kitty.process.kill()
    kitty.process.wait()
    assert launch().status().backend != "kitty"


def test_without_a_display_it_says_so_and_its_panes_stay_within_reach(kitty):
    started = launch(backend="kitty")
    del os.environ["DISPLAY"]
    assert "needs a display" in report().error
    with pytest.raises(muxcore.MuxcoreError, match="needs a display"):
        launch(backend="kitty")
    wait_until(lambda: "starting" in started.capture(), "the pane to be read")


def test_a_kitty_that_cannot_start_is_quoted(kitty):
    os.environ["DISPLAY"] = f"{kitty.sandbox.home}/no-display:0"
    with pytest.raises(muxcore.LaunchFailed, match=r"kitty did not start: .*GLFW"):
        launch(backend="kitty")


def test_its_own_kitty_is_no_descendant_of_the_caller_and_quits_with_its_last_tab(kitty):
    started = launch(backend="kitty")
    own = {process for process in kitty.sandbox.processes() if process.name() == "kitty"}
    assert own and own.isdisjoint(psutil.Process().children(recursive=True))
    started.abort()
    started.close()
    wait_until(lambda: not kitty.sandbox.processes(), "kitty to quit")
    assert launch(backend="kitty").status().state == "running"
