"""Which dialog a look shows, and which option an answer means. The screens are real agents'."""

import itertools
from pathlib import Path

import pytest
from support import recordings

from muxcore.agent_protocol import Choice, Menu, Observation
from muxcore.agent_toolkit import dialog
from muxcore.dialog_toolkit import with_choices
from muxcore.model import menus
from muxcore.model.menus import OpenDialog, Progress
from muxcore.plugins import Plugins, agents
from muxcore.screen import Screen

SCREENS = recordings.screens(Path(__file__).parents[1] / "data/dialog-screens.json")
LONG = "A colour with a very long name that has to wrap somewhere"


@pytest.fixture
def observe(sandbox):
    def observe(name):
        program = name.split()[0]
        agent = agents.spec_of(Plugins(), program).create()
        return agent.observe(recordings.process(sandbox, program), SCREENS[name])

    return observe


@pytest.mark.parametrize(
    ("name", "selected", "yes", "no", "typed"),
    [
        ("claude permission", "Yes", "Yes", "No", None),
        ("claude write", "Yes", "Yes", "No", None),  # the file that it shows lists "1. Yes" too
        ("claude question small 1", LONG, None, None, None),
        ("claude question typed", "teal or so", None, None, "teal or so"),
        ("claude questions down2", "Next", None, None, None),
        ("codex permission small 1", "No, and tell", None, "No, and tell", None),
        ("codex question typed", "None of the above", None, None, "teal or so"),
        ("gemini permission small 1", "No, suggest", "Allow once", "No, suggest", None),
        ("gemini plan", "Yes, automatically", "Yes, manually accept edits", "Cancel", None),
        ("gemini text typed", "Enter your response", None, None, "x"),
        ("gemini questions enter", "Submit", "Submit", "Cancel", None),
        ("opencode permission last", "Reject", "Allow once", "Reject", None),
        ("opencode question small 0", "Blue", None, None, None),
        ("opencode question typed", "Type your own answer", None, None, "teal or so"),
        ("pi permission small 0", "No", "Yes", "No", None),
    ],
)
def test_what_a_plugin_sees(observe, name, selected, yes, no, typed):
    menu = observe(name).menu
    found = [
        [c for c in menu.choices if c.selected],
        *(menus.named(menu.choices, w) for w in ("yes", "no")),
    ]
    for choices, start in zip(found, (selected, yes, no), strict=True):
        assert [choice.label[: len(start)] for choice in choices] == ([start] if start else [])
    assert menu.typed == typed


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "opencode"])
def test_a_label_has_neither_a_description_nor_a_break(observe, agent):
    seen = observe(f"{agent} question")
    assert [choice.label for choice in seen.menu.choices[:3]] == ["Red", "Blue", LONG]
    assert "\nWhich colour?\n" in f"\n{seen.dialog}"


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "opencode", "pi"])
def test_size_selection_and_typing_make_no_new_dialog(observe, agent):
    looks = {
        name: OpenDialog.seen(observe(name), 1, 0, Progress())
        for name in SCREENS
        if name.startswith(f"{agent} ")
    }
    firsts = {name.split()[1]: look for name, look in reversed(looks.items())}
    for (kind, first), (name, later) in itertools.product(firsts.items(), looks.items()):
        if kind in ("permission", "question") and later.choices and "questions" not in name:
            is_same = first.is_still(later, Progress())
            assert is_same == (name.split()[1] == kind), (kind, name)


def test_a_list_that_a_description_quotes_is_not_the_dialogs():
    rows = ["> 1. Yes", "Which?", "  1. Stay", "> 2. Wipe", "     > 3. Yes", "  3. Go"]
    menu = with_choices(dialog(rows), Screen("\n".join(rows), (0, 0)), marker=">").menu
    assert [(c.label[:4], c.selected, c.means) for c in menu.choices] == [
        ("Stay", False, None),
        ("Wipe", True, None),
        ("Go", False, None),
    ]


def look(question, progress, pid=1):
    menu = Menu([Choice("Yes", number=1)], question)
    return OpenDialog.seen(Observation("blocked", menu=menu), pid, 100, progress)


BUILD, TEST = "Bash make build", "Bash make test"


@pytest.mark.parametrize(
    ("question", "calls", "later", "is_same"),
    [
        ("Run make test? (9s)", {"a": TEST}, Progress(0, None, {"a": TEST}), True),
        ("Run make tests? (3s)", {}, Progress(), False),
        ("Run make test? (3s)", {"a": TEST}, Progress(1, 101, {"b": TEST}), False),
        ("Run make test? (3s)", {"a": TEST, "b": TEST}, Progress(1, 101, {"b": TEST}), False),
        ("Run make test? (3s)", {"a": BUILD, "b": TEST}, Progress(1, 101, {"b": TEST}), True),
        ("Run make test? (3s)", {"": TEST}, Progress(1, 101, {"": TEST}), False),
        ("Run make test? (3s)", {}, Progress(1, 101), False),
        ("Run make test? (3s)", {}, Progress(1, None), False),
        ("Run make test? (3s)", {}, Progress(1, 99, {"a": TEST}), True),  # the record was late
    ],
)
def test_the_record_tells_dialogs_apart(question, calls, later, is_same):
    known = look("Run make test? (3s)", Progress(0, None, calls))
    assert known.is_still(look(question, later), later) == is_same
    assert not known.is_still(look(question, later, pid=2), later)


@pytest.mark.parametrize(
    ("words", "labels"),
    [
        ("YES", []),
        ("no", ["Never mind"]),
        ("red", ["Red"]),
        ("dark", ["Dark red", "Dark blue"]),
        ("  dark   BLUE", ["Dark blue"]),
        ("always", ["Yes, always for port 8080"]),
        ("8080", []),
        ("1", []),
        ("y", []),
    ],
)
def test_which_options_an_answer_fits(words, labels):
    choices = [*map(Choice, ["Yes, always for port 8080", "Red", "Dark red", "Dark blue"])]
    choices.append(Choice("Never mind", means="no"))
    assert [choice.label for choice in menus.matching(choices, words)] == labels
