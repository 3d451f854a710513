"""An interrupted turn is continued only if the agent's own end interrupted it."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from muxcore.entries import End, Mark, Prompt, ToolCall
from muxcore.journal import events
from muxcore.model.plans import Step
from muxcore.model.records import JobRecord
from muxcore.runs.steps import StepAgent

ENDED = 1000.0
INTERRUPTED = End("interrupted")


def verdict(transcript, last=INTERRUPTED, agent="stand-in"):
    """Of a stand-in for a plugin, whose record would park the step."""
    step = Step("s", ("program",), agent=agent, transcript=str(transcript))
    current = SimpleNamespace(job=JobRecord("r", "j", 0, ""), step=step, cwd="/")
    judging = StepAgent(SimpleNamespace(journal=SimpleNamespace(root=Path("/no state"))), current)
    judging._reader = lambda: SimpleNamespace(read=lambda *_: [Prompt("Go"), last, Mark("end")])
    return judging.judge(
        SimpleNamespace(id="a", created_at=0, ended_at=ENDED, transcript=None)
    ).verdict


def test_a_file_shows_it_by_when_it_was_written(tmp_path):
    (path := tmp_path / "transcript").touch()
    os.utime(path, (0, ENDED - 1))
    assert verdict(path) == "continue"
    assert verdict(path, ToolCall("bash")) == verdict(path, agent=None) == "park"
    os.utime(path, (0, ENDED - 60))
    assert verdict(path) == "park"


@pytest.mark.parametrize(
    ("seen", "expected"),
    [(["idle", "working"], "continue"), (["idle"], "continue"), (["working", "idle"], "park")],
)
def test_any_other_record_goes_by_what_the_agent_was_seen_to_do(monkeypatch, seen, expected):
    monkeypatch.setattr(events, "activities", lambda *_: seen)
    assert verdict("/no file") == expected
