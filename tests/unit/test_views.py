"""Recognising a turn on a screen."""

import textwrap

import pytest

from muxcore.agent_protocol import Turn
from muxcore.restoring.views import View

LONG = "I have **renamed** the `parser` module, moved its tests, and all 41 of them pass again now."


@pytest.mark.parametrize("width", [25, 40, 200])
def test_an_answer_is_seen_wrapped_rendered_and_beside_a_side_bar(width):
    lines = textwrap.wrap(LONG.replace("*", "").replace("`", ""), width)
    view = View(f"┃ {line:{width}}   Context {number}%" for number, line in enumerate(lines))
    assert view.shows(Turn("A prompt that has scrolled off", "done", LONG))
    assert not view.may_show(Turn("Other", "done", "I have renamed the lexer, and nothing passes."))


def test_the_end_of_a_long_answer_is_enough():
    answer = "\n".join(f"第{number}行は、ほかのどの行とも違います" for number in range(5000))
    assert View(answer.splitlines()[-5:]).shows(Turn("Go", "done", answer))


def test_a_short_answer_needs_its_prompt():
    view = View(["> Fix the lexer", "● Done.", "~/src/parser   Build"])
    assert view.shows(Turn("Fix the lexer", "done", "Done."))
    assert not view.shows(Turn("Fix the parser", "done", "Done."))
    assert not view.may_show(Turn("Build it", "interrupted"))
