"""Reads the options of Gemini CLI's dialogs."""

import re

from muxcore.agent_protocol import Choice, Menu, Observation
from muxcore.dialog_toolkit import lines_of, with_cancel, with_choices, with_menu
from muxcore.screen import Screen

_YES = r"Allow once|Trust folder \(.*|Yes, manually accept edits|Yes"
_NO = r"No\b.*|Don't trust"
_TEXT = r"Enter a custom value|Type your feedback\.\.\."
_DONE = "Done"
_PLAN = re.compile(r"Ctrl\+G\s+to\s+edit\s+plan")
_REVIEW = re.compile(r"to\s+edit\s+answers")


def read(seen: Observation, screen: Screen) -> Observation:
    listed = with_choices(seen, screen, marker="●", yes=_YES, no=_NO, text=_TEXT, buttons=_DONE)
    if listed.menu is None:
        return seen
    if not listed.menu.choices:
        return _without_list(seen, screen) or listed
    if not (first := listed.menu.choices[0]).number and first.label != _DONE:
        return seen  # as in its settings, where the keys go to another list than the marked one
    return with_cancel(listed) if _PLAN.search(seen.dialog or "") else listed


def _without_list(seen: Observation, screen: Screen) -> Observation | None:
    """A question that takes only text, or the review of several answers."""
    lines, (row, column) = lines_of(seen, screen), screen.cursor
    end = max((at for at, line in enumerate(lines) if "Enter to submit" in line.text), default=0)
    if end and _REVIEW.search(" ".join(line.text for line in lines[end:])):
        submit = Choice("Submit", selected=True, means="yes")
        return with_cancel(with_menu(seen, lines, end, end, Menu([submit])))
    for at, line in reversed(list(enumerate(lines[:end]))):
        if line.text.startswith("> ") and line.row <= row < lines[end].row:
            typed = "" if (row, column) == (line.row, line.column + 2) else line.text[2:]
            field = Choice("Enter your response", selected=True, text="needed")
            return with_menu(seen, lines, at, end, Menu([field], typed=typed))
    return None
