"""Reads the options of pi's dialogs, and of those that its extensions open."""

import re

from muxcore.agent_protocol import Choice, Menu, Observation
from muxcore.dialog_toolkit import lines_of, with_choices, with_menu
from muxcore.screen import Screen

_YES = r"Yes|Allow( once)?|Trust \(this session only\)"
_NO = r"No|Deny|Block|Do not trust \(this session only\)"
_SUBMITS = re.compile(r"enter submit +escape")


def read(seen: Observation, screen: Screen) -> Observation:
    listed = with_choices(seen, screen, marker="→\u203a", yes=_YES, no=_NO)
    if not listed.menu or listed.menu.choices:
        return listed
    lines = lines_of(seen, screen)
    fields = [at for at, line in enumerate(lines) if re.match(">( |$)", line.text)]
    if not (fields and _SUBMITS.search(seen.dialog or "")):
        return listed
    at, only = fields[-1], Choice("Type an answer", selected=True, text="needed")
    return with_menu(seen, lines, at, at + 1, Menu([only], typed=lines[at].text[2:]))
