"""Reads the options of OpenCode's dialogs. Only its style sets the selected option off."""

import itertools
import re
from typing import Literal

from muxcore.agent_protocol import Choice, Menu, Observation
from muxcore.agent_toolkit import dialog
from muxcore.dialog_toolkit import Line, lines_of, with_cancel, with_choices, with_menu
from muxcore.screen import Screen
from muxcore_opencode.screens import barred_text

_BAR = re.compile(" *┃")
_BUTTONS = re.compile(
    r"Allow once {2,}((Allow always|Always allow) {2,})?Reject|Confirm {2,}Cancel"
)
_MEANINGS: dict[str, Literal["yes", "no"]] = {"Allow once": "yes", "Reject": "no"}
_OF_QUESTION = re.compile("esc (dismiss|close)")
_INSTEAD = re.compile(r"(△ Permission required\s+)?This will always allow")
_TITLE = "△ Permission required"
_OWN_ANSWER = "Type your own answer"


def read(seen: Observation, screen: Screen) -> Observation:
    if seen.activity == "unknown":
        return _cut_question(screen) or seen
    if seen.activity != "blocked" or not seen.dialog:
        return seen
    lines = lines_of(seen, screen)
    for at, line in reversed(list(enumerate(lines))):
        if not _OF_QUESTION.search(lines[-1].text) and (row := _BUTTONS.match(line.text)):
            menu = Menu(_buttons(line, row[0], screen), back="Left", forward="Right")
            return _permission(with_menu(seen, lines, at, at + 1, menu))
    if lines[0].text == "△ Reject permission":  # of a subagent, which may be told why
        reject = Choice("Reject", selected=True, means="no")
        return seen._replace(menu=Menu([reject], _TITLE, is_cut=True, asks_again=True))
    listed = with_choices(seen, screen, marker=lambda line: _is_selected(line, screen))
    if listed.menu and listed.menu.choices:
        return listed._replace(menu=_question(listed.menu, lines, screen))
    if re.search(r"enter submit +esc dismiss", lines[-1].text):  # the review of several answers
        end, submit = len(lines) - 1, Choice("Submit", selected=True, means="yes")
        return with_cancel(with_menu(seen, lines, end, end, Menu([submit])))
    return _permission(listed)


def _cut_question(screen: Screen) -> Observation | None:
    """A question that is taller than its pane loses the key hints by which it is known."""
    is_cut = screen.rows and _BAR.match(screen.rows[-1])
    seen = read(dialog(barred_text(screen)), screen) if is_cut else None
    return seen if seen and seen.menu and seen.menu.choices else None


def _buttons(line: Line, row: str, screen: Screen) -> list[Choice]:
    labels = list(re.finditer(r"\S+( \S+)*", row))
    return [
        Choice(label[0], _is_lit(line, label.start(), screen), _MEANINGS.get(label[0]))
        for label in labels
    ]


def _permission(seen: Observation) -> Observation:
    """While "Always allow" is selected, version 2 shows what that would allow, not the request."""
    if (menu := seen.menu) and _INSTEAD.match(menu.question):
        menu = menu._replace(question=_TITLE, is_cut=True)
    return seen._replace(menu=menu)


def _question(menu: Menu, lines: list[Line], screen: Screen) -> Menu:
    """Enter opens a field: below the last choice in version 1, and in its place in version 2.

    After check boxes, Tab leads on.
    """
    choices, typed, last = list(menu.choices), None, menu.choices[-1]
    starts = (at for at, line in enumerate(lines) if line.text.startswith(f"{last.number}."))
    if (at := max(starts, default=None)) is None:
        return menu
    own = list(itertools.takewhile(lambda line: line.text, lines[at:]))
    has_cursor = screen.cursor_visible and 0 <= screen.cursor[0] - own[0].row < len(own)
    is_labelled = last.label.startswith(_OWN_ANSWER)
    is_whole = _OF_QUESTION.search(lines[-1].text)  # or the last choice in sight may be any other
    if last.selected and has_cursor and (is_labelled or is_whole):
        typed = own[1].text if is_labelled and own[1:] else last.label
        typed = "" if typed == _OWN_ANSWER else typed
    if is_labelled or typed is not None:
        choices[-1] = last._replace(label=_OWN_ANSWER, text="needed")
    if last.ticked is not None:
        choices.append(Choice("Next", shortcut="Tab"))
    return menu._replace(choices=choices, typed=typed, edit="Enter")


def _is_selected(line: Line, screen: Screen) -> bool:
    """Version 2 gives the selected choice's number the colour of the dialog's bar."""
    if not line.cells:
        return False
    bar = screen.cells[line.row][screen.rows[line.row].find("┃")]
    return _is_lit(line, 0, screen) or (bool(bar.colour) and line.cells[0].colour == bar.colour)


def _is_lit(line: Line, index: int, screen: Screen) -> bool:
    """Has the character another background than the margin just after the dialog's bar?"""
    if not line.cells:
        return False
    margin = screen.cells[line.row][screen.rows[line.row].find("┃") + 1]
    return line.cells[index].background != margin.background
