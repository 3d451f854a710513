"""Reads the options of Gemini CLI's dialogs."""

import re

from muxcore.agent_protocol import Choice, Menu, Observation
from muxcore.dialog_toolkit import lines_of, with_choices, with_menu
from muxcore.screen import Screen

_YES = r"Allow once|Trust folder \(.*|Yes, manually accept edits|Yes"
_NO = r"No\b.*|Don't trust"
_TEXT = r"Enter a custom value|Type your feedback\.\.\."
_RESPONSE = "Enter your response"
_SUBMITS = re.compile(r"Enter to submit")
_PLAN = re.compile(r"Ctrl\+G\s+to\s+edit\s+plan")


def read(seen: Observation, screen: Screen) -> Observation:
    listed = with_choices(seen, screen, marker="●", yes=_YES, no=_NO, text=_TEXT)
    if (menu := listed.menu) is None:
        return seen
    if menu.choices:
        if not menu.choices[0].number:  # as in its settings, where the keys go to another list
            return seen
        if _PLAN.search(seen.dialog or ""):  # no choice declines a plan
            cancel = Choice("Cancel", means="no", shortcut="Escape")
            return listed._replace(menu=menu._replace(choices=[*menu.choices, cancel]))
        return listed
    lines = lines_of(seen, screen)
    hints = [at for at, line in enumerate(lines) if _SUBMITS.match(line.text)]
    if not hints:
        return listed
    end = hints[-1]
    fields = [at for at, line in enumerate(lines[:end]) if line.text.startswith("> ")]
    if fields and lines[fields[-1]].row <= screen.cursor[0] < lines[end].row:
        field = lines[fields[-1]]
        typed = "" if screen.cursor == (field.row, field.column + 2) else field.text[2:]
        only = Choice(_RESPONSE, selected=True, text="needed")
        return with_menu(seen, lines, fields[-1], end, Menu([only], typed=typed))
    if "edit answers" not in " ".join(line.text for line in lines[end:]):
        return listed
    submit = Choice("Submit", selected=True, means="yes")
    return with_menu(
        seen, lines, end, end, Menu([submit, Choice("Cancel", False, "no", shortcut="Escape")])
    )
