"""Reads the options of Codex's dialogs. Any answer to a question can have a note."""

import re

from muxcore.agent_protocol import Observation
from muxcore.dialog_toolkit import lines_of, with_choices
from muxcore.screen import Screen

_YES = r"Yes(, proceed|, just this once|, implement this plan)?( \(y\))?|Trust and continue|Allow"
_NO = r"No\b(?!.* in the future).*|Back to .*|Quit|Cancel|Deny"
_TAKES_NOTES = re.compile(r"tab\s+(to\s+add|or\s+esc\s+to\s+clear)\s+notes")
_OTHER = "None of the above"
_NOTE = re.compile("\u203a (?!\\d+\\. )(.*)")


def read(seen: Observation, screen: Screen) -> Observation:
    lines, text = lines_of(seen, screen), seen.dialog or ""
    note = None
    if (hint := _TAKES_NOTES.search(text)) and "clear" in hint[0]:
        # The note's field has the same mark as the selected choice, and stands below it.
        notes = [(at, found) for at, line in enumerate(lines) if (found := _NOTE.match(line.text))]
        if notes:
            at, found = notes[-1]
            note = "" if found[1] == "Add notes" else found[1]
            rows = text.split("\n")
            rows[at] = rows[at].replace("\u203a", " ", 1)
            seen = seen._replace(dialog="\n".join(rows))
    seen = with_choices(seen, screen, marker="\u203a>", yes=_YES, no=_NO)
    if not (seen.menu and hint):
        return seen
    choices = [
        choice._replace(text="needed" if choice.label == _OTHER else "optional")
        for choice in seen.menu.choices
    ]
    return seen._replace(menu=seen.menu._replace(choices=choices, typed=note, edit="Tab"))
