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
