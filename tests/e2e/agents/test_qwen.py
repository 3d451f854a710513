"""What only Qwen Code needs to show."""

import os

import pytest
from support.harness import Harness
from support.plans import job

import muxcore
from muxcore.testing.mock_model import Refuse, Say, Write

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


def test_an_answer_that_is_started_over_is_given_once(stage):
    stage.start(command=["qwen", "--model", "gpt-4o"])  # whose output limit is low
    stage.model.script(Say("Alpha be", is_cut=True), Say("Alpha beta gamma"))
    assert stage.launch.ask("Write a lot", timeout=120).answer == "Alpha beta gamma"
    parts = [Say(part, is_cut=True) for part in ("First try", "One, two, ", " two, three")]
    stage.model.script(*parts, Refuse(status=503), Say(", four"))
    assert stage.launch.ask("Write more", timeout=120).answer == "One, two, three, four"


def test_an_answer_that_the_users_own_limit_cuts_has_failed(stage):
    os.environ["QWEN_CODE_MAX_OUTPUT_TOKENS"] = "500"
    stage.start()
    stage.model.script(Say("The first half", is_cut=True), Say("Short"))
    assert "output limit" in stage.launch.ask("Write a lot", timeout=120).error
    assert stage.launch.ask("Write less", timeout=120).answer == "Short"
    stage.model.script(Say("The first half", is_cut=True))
    only = job("j", stage.step(), cwd=str(stage.work))
    status = muxcore.up(Harness(stage.sandbox).plan(only, backend="tmux")).job().wait(240)
    assert status.state == "parked" and "output limit" in status.reason
