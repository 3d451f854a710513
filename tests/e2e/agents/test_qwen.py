"""What only Qwen Code needs to show."""

import pytest
from support.harness import Harness
from support.plans import job

import muxcore
from muxcore.testing.mock_model import Say, Write

pytestmark = pytest.mark.parametrize("stage", ["qwen"], indirect=True)


def test_edit_writes_nothing_outside_its_directory(stage):
    stage.configure()
    inside, outside = stage.work / "a", stage.sandbox.home / "b"
    stage.model.script(Write(str(inside), "x"), Write(str(outside), "x"), Say("Done"))
    only = job("j", stage.step(permissions="edit"), cwd=str(stage.work))
    muxcore.up(Harness(stage.sandbox).plan(only, backend="tmux")).wait(240)
    assert (inside.exists(), outside.exists()) == (True, False)


def test_an_answer_that_is_still_cut_off_after_its_retries_has_failed(stage):
    stage.start()
    stage.model.script(*(Say(part, is_cut=True) for part in ("A", "B", "C", "D")))
    got = stage.launch.ask("Write a lot", timeout=120)
    assert (got.turn, got.answer) == ("failed", None)
    assert "output limit" in got.error
    stage.model.script(Say("E", is_cut=True), Say("F", is_cut=True), Say("G"))
    assert stage.launch.ask("Write less", timeout=120).answer == "EFG"
