"""D1 on real agents. An agent is slow to start, so each test takes it through a lot."""

import json
import re
import subprocess

import pytest

from muxcore.testing import wait_until
from muxcore.testing.mock_model import Ask, Run

COMMAND = "echo ran >> count"
SMALL = (44, 14)


def by_hand(stage, *keys):
    """As a person presses keys, without muxcore's knowing."""
    for key in keys:
        subprocess.run(["tmux", "send-keys", "-t", stage.pane, key], check=True)


def start(stage, **options):
    stage.start(size=(80, 24), **options)
    stage.pane = stage.launch.status().pane


def next_dialog(stage, shows="", earlier=None):
    def status():
        found = stage.launch.status()
        is_new = found.options and found.dialog_id != (earlier and earlier.dialog_id)
        return is_new and shows in " ".join(found.dialog.split()) and found

    try:
        found = wait_until(status, f"a new dialog with {shows!r}", 30)
    except AssertionError as error:
        error.add_note(f"{stage.launch.status()}\n{stage.launch.capture()}")
        raise
    assert not re.search(r"(?m)^[│┃]|[│┃]$|[─╌▔╭╰]{2}| $", found.dialog), found.dialog
    assert re.search(r"(?m)^\S", found.dialog)
    return found


def bring_up(stage, *replies, shows=""):
    stage.reach("idle")
    stage.model.script(*replies)
    assert stage.launch.send(f"Go on, {len(stage.heard)}").state == "delivered"
    return next_dialog(stage, shows)


def answer(stage, dialog, *words):
    done = stage.cli("answer", *words, "--dialog", dialog.dialog_id, "--json")
    assert done.returncode == 0, f"{done.stderr}\n{stage.launch.capture()}"
    return json.loads(done.stdout)


def runs(stage):
    return (stage.work / "count").read_text().count("ran") if stage.made("count") else 0


def told(stage):
    """The last result of a tool, as the agent has recorded it."""
    wait_until(lambda: stage.model.requests[-1].after_tool, "the model to get the answer")
    stage.reach("idle")
    return [entry.text for entry in stage.launch.transcript() if entry.kind == "result"][-1]


def test_yes_runs_the_command_once_and_no_runs_nothing(stage):
    asks_for_trust = "trust" in stage.program.DIALOGS
    start(stage, trusted=not asks_for_trust)
    if asks_for_trust:
        answer(stage, next_dialog(stage, stage.program.DIALOGS["trust"].shows), "yes")
    dialog = bring_up(stage, Run(COMMAND), shows=COMMAND)
    places = len(dialog.options)
    stage.model.script(*(Run(COMMAND) for _ in range(places)))
    for place in range(places):  # wherever a person has left the selection
        for _ in range(place):
            stage.launch.keys(*getattr(stage.program, "NEXT_OPTION", ("Down", "Right")))
        if place == 1:
            stage.resize(*SMALL)
        assert stage.launch.status().dialog_id == dialog.dialog_id
        answer(stage, dialog, "yes")
        next_dialog(stage, earlier=dialog)  # if first seen while it is redrawn, it gets two ids
        stage.resize(80, 24)
        earlier, dialog = dialog, next_dialog(stage, COMMAND, dialog)  # so it was not "always"
        assert runs(stage) == place + 1
        assert stage.cli("answer", "yes", "--dialog", earlier.dialog_id).returncode == 3

    stage.resize(*SMALL)
    answer(stage, dialog, "no")
    stage.reach("idle")
    stage.resize(80, 24)

    # A person approves while nobody looks, and the same question is asked again.
    again, permission = Run(COMMAND), stage.program.DIALOGS["permission"]
    dialog = bring_up(stage, Run(COMMAND), again, shows=COMMAND)
    assert stage.cli("answer", "no such option").returncode == 3
    wait_until(lambda: by_hand(stage, *permission.approve) or again.reached.wait(5), "the next")
    wait_until(lambda: permission.shows in stage.launch.capture()[-2000:], "its dialog")
    assert stage.cli("answer", "yes", "--dialog", dialog.dialog_id).returncode == 3
    answer(stage, next_dialog(stage, COMMAND, dialog), "no")
    assert stage.launch.ask("Is the box empty?").answer == "Echo: Is the box empty?"
    assert runs(stage) == places + 1


@pytest.mark.sample("claude", "codex")
def test_questions_are_answered_by_label_or_with_text(stage):
    if "question" not in stage.program.DIALOGS:
        pytest.skip(f"{stage.name} asks no questions")
    start(stage)
    colours = ("Red", "Dark red", "Dark blue")
    dialog = bring_up(stage, Ask("Which colour?", colours), shows="Which colour?")
    assert dialog.options[:3] == colours
    assert [stage.cli("answer", words).returncode for words in ("dark", "yes")] == [3, 3]
    stage.resize(*SMALL)
    assert answer(stage, dialog, "blue")["label"] == "Dark blue"
    assert "Dark blue" in told(stage)
    stage.resize(80, 24)

    dialog = bring_up(stage, Ask("Which other colour?"), shows="other colour")
    answer(stage, dialog, "--text", "1 shade of teal,\nor /mauve")
    assert "1 shade of teal, or /mauve" in told(stage)

    if not hasattr(stage.program, "ask_several"):
        return
    call = stage.program.ask_several(
        ("Which fruit?", "Fig", "Plum"), ("Which tree?", "Oak", "Elm", "Yew")
    )
    answer(stage, bring_up(stage, call, shows="Which fruit?"), "Plum")
    dialog = next_dialog(stage, "Which tree?")
    if answer(stage, dialog, "Yew")["next_dialog_id"] == dialog.dialog_id:  # it has check boxes
        answer(stage, dialog, "Oak")
        answer(stage, dialog, stage.program.AFTER_CHECK_BOXES)
        if not hasattr(stage.program, "HAS_NO_REVIEW"):
            answer(stage, next_dialog(stage, "Plum", dialog), "yes")
        assert "Oak" in told(stage)
    assert ["Plum" in told(stage), "Yew" in told(stage), "Elm" in told(stage)] == [
        True,
        True,
        False,
    ]


@pytest.mark.sample("claude")
def test_yes_approves_a_plan_and_the_next_command_still_asks(stage):
    if not hasattr(stage.program, "propose_plan"):
        pytest.skip(f"{stage.name} has no plans")
    start(stage)
    assert stage.launch.send("/plan").state == "delivered"
    proposal = stage.program.propose_plan(stage, "# Plan\n\n1. Yes, do this\n2. Then that\n")
    answer(stage, bring_up(stage, proposal(), shows="Then that"), "no")
    dialog = bring_up(stage, proposal(), Run(COMMAND), shows="Then that")
    answer(stage, dialog, "yes")
    answer(stage, next_dialog(stage, COMMAND), "no")
    stage.reach("idle")
    assert runs(stage) == 0
