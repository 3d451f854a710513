"""D1 on a real terminal, with a stand-in for the agent."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import asker as stand_in
from support import faulty_sender
from support.asking import Asker, asker
from support.harness import FULL, cli, finish

import muxcore

__all__ = ["asker"]


def test_no_answer_reaches_another_dialog_or_the_input_box(asker):
    chance, numbers, given, refused = random.Random(25), {}, [], 0

    def answer(dialog_id, choice):
        try:
            return numbers[dialog_id], asker.launch.answer(choice, dialog=dialog_id).label
        except muxcore.Refused:
            return None

    with ThreadPoolExecutor(2) as callers:
        for _ in range(200 if FULL else 14):
            texts = [chance.choice(["make", "make", "make all"]) for _ in range(2)]
            dialog_id = asker.open(texts[0]).dialog_id
            assert dialog_id not in numbers
            numbers[dialog_id] = asker.logged("shown")[-1]["shown"]
            change = chance.choice(["close", f"open {texts[1]}", f"open {texts[0]}"])
            when = chance.choice(["0", f"{chance.uniform(0.01, 0.2):.2f}", "move", None, None])
            asker.order(f"{when} {change}" if when else "0 again")
            ids = [chance.choice([dialog_id] * 3 + [*numbers][-3:-1]) for _ in range(2)]
            choices = chance.sample(["yes", "no", "Red", "blue"], 2)
            outcomes = list(callers.map(answer, ids, choices))
            given += filter(None, outcomes)
            refused += outcomes.count(None)
            assert asker.answers == given
    print(f"{len(given)} answers, {refused} refusals, {len(asker.logged('moved'))} moves")
    assert asker.logged("box") == []
    assert min(len(given), refused) > 2
    assert {each["moved"] for each in asker.logged("moved")} <= {*numbers.values()}
    events = muxcore.events(asker.launch.id, only=["dialog"])
    assert [(numbers[event.dialog_id], event.label) for event in events] == given


def test_what_is_absent_or_ambiguous_presses_nothing(asker):
    assert asker.cli("yes").returncode == 3  # there is no dialog
    status = asker.open()
    assert sorted(status.options) == sorted(stand_in.LABELS)
    assert (
        f"answer {status.id} CHOICE --dialog {status.dialog_id}" in cli("status", status.id).stdout
    )
    for words in (["Green"], ["2"], ["y"], ["no", "--text", "why"], ["--text", "why"]):
        refused = asker.cli(*words)
        assert refused.returncode == 3
        assert "nothing was pressed" in refused.stderr
        assert '"Yes, always"' in refused.stderr
    assert [asker.cli(*words).returncode for words in ([], [""], ["yes", "--dialog", ""])] == [
        2
    ] * 3
    assert asker.logged("moved") == asker.logged("box") == asker.answers == []

    asker.launch.keys("Down")
    assert asker.launch.status().dialog_id == status.dialog_id
    document = json.loads(asker.cli("always", "--json").stdout)
    assert (document["dialog_id"], document["label"]) == (status.dialog_id, "Yes, always")
    [blocked] = muxcore.events(status.id, only=["agent.blocked"])
    assert (blocked.dialog_id, blocked.options) == (status.dialog_id, status.options)


def test_with_no_record_an_answer_or_a_key_still_ends_its_dialog(harness, monkeypatch):
    asker = Asker(harness, monkeypatch, "--no-record")
    first = asker.open("abcdefg")  # "Yes" is selected, so the next dialog looks no different
    asker.order("0 again")
    with ThreadPoolExecutor(2) as callers:
        outcomes = list(
            callers.map(asker.cli, ["yes"] * 2, ["--dialog"] * 2, [first.dialog_id] * 2)
        )
    assert sorted(each.returncode for each in outcomes) == [0, 3]
    second = asker.launch.status().dialog_id
    assert second not in (None, first.dialog_id)
    asker.order("0 again")
    asker.launch.keys("Enter")
    assert asker.cli("yes", "--dialog", second).returncode == 3
    assert asker.answers == [(1, "Yes"), (2, "Yes")]


@pytest.mark.parametrize("point", ["after the paste", "before Enter", "after Enter"])
def test_a_repeat_under_one_key_acts_once_after_a_kill(harness, asker, point):
    asker.open()
    asker.order("0 again")
    words = ("answer", asker.launch.id, "yes", "--key", "k")
    killed = harness.start(*words, program=faulty_sender.program(point))
    finish(killed)
    assert killed.returncode < 0  # "after the paste" is after the first arrow key
    repeats = [cli(*words).returncode for _ in range(2)]
    is_lost = point == "before Enter"
    assert (repeats, asker.answers) == (([1, 1], []) if is_lost else ([0, 0], [(1, "Yes")]))
    assert len(list(muxcore.events(asker.launch.id, only=["dialog"]))) == len(asker.answers)
    assert asker.cli("no", "--key", "k").returncode == 3
