"""Reads the options of OpenCode's dialogs. Only its background sets the selected option off."""

import itertools
import re
from typing import Literal

from muxcore.agent_protocol import Choice, Menu, Observation
from muxcore.agent_toolkit import dialog
from muxcore.dialog_toolkit import Line, lines_of, with_cancel, with_choices, with_menu
from muxcore.screen import Screen

_BAR = re.compile(" *┃")
_BUTTONS = re.compile(
    r"Allow once {2,}((Allow always|Always allow) {2,})?Reject|Confirm {2,}Cancel"
)
_MEANINGS: dict[str, Literal["yes", "no"]] = {"Allow once": "yes", "Reject": "no"}
_OWN_ANSWER = "Type your own answer"


def read(seen: Observation, screen: Screen) -> Observation:
    if seen.activity == "unknown":
        return _cut_question(screen) or seen
    if seen.activity != "blocked" or not seen.dialog:
        return seen
    lines = lines_of(seen, screen)
    for at, line in reversed(list(enumerate(lines))):
        if "esc dismiss" not in lines[-1].text and (row := _BUTTONS.match(line.text)):
            menu = Menu(_buttons(line, row[0], screen), back="Left", forward="Right")
            return with_menu(seen, lines, at, at + 1, menu)
    listed = with_choices(seen, screen, marker=lambda line: _is_lit(line, 0, screen))
    if listed.menu and listed.menu.choices:
        return listed._replace(menu=_question(listed.menu, lines, screen))
    if re.search(r"enter submit +esc dismiss", lines[-1].text):  # the review of several answers
        end, submit = len(lines) - 1, Choice("Submit", selected=True, means="yes")
        return with_cancel(with_menu(seen, lines, end, end, Menu([submit])))
    return listed


def _cut_question(screen: Screen) -> Observation | None:
    """A question that is taller than its pane loses the key hints by which it is known."""
    rows = list(itertools.takewhile(_BAR.match, reversed(screen.rows)))[::-1]
    seen = read(dialog([row.lstrip()[1:] for row in rows]), screen) if rows else None
    return seen if seen and seen.menu and seen.menu.choices else None


def _buttons(line: Line, row: str, screen: Screen) -> list[Choice]:
    labels = list(re.finditer(r"\S+( \S+)*", row))
    return [
        Choice(label[0], _is_lit(line, label.start(), screen), _MEANINGS.get(label[0]))
        for label in labels
    ]


def _question(menu: Menu, lines: list[Line], screen: Screen) -> Menu:
    """Enter opens a field below the last choice. After check boxes, Tab leads on."""
    choices, typed = list(menu.choices), None
    if (last := choices[-1]).label.startswith(_OWN_ANSWER):
        choices[-1] = last._replace(label=_OWN_ANSWER, text="needed")
        at = max(at for at, line in enumerate(lines) if line.text.startswith(f"{last.number}. "))
        field = next(iter(lines[at + 1 :]), None)
        if last.selected and field and field.text and _has_cursor(field, lines[at + 1 :], screen):
            typed = "" if field.text == _OWN_ANSWER else field.text
    if last.ticked is not None:
        choices.append(Choice("Next", shortcut="Tab"))
    return menu._replace(choices=choices, typed=typed, edit="Enter")


def _has_cursor(field: Line, below: list[Line], screen: Screen) -> bool:
    height = next((count for count, line in enumerate(below) if not line.text), len(below))
    return screen.cursor_visible and 0 <= screen.cursor[0] - field.row < height


def _is_lit(line: Line, index: int, screen: Screen) -> bool:
    """Has the character another background than the margin just after the dialog's bar?"""
    if not line.cells:
        return False
    margin = screen.cells[line.row][screen.rows[line.row].find("┃") + 1]
    return line.cells[index].background != margin.background
