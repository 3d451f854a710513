"""Reads the options of Claude Code's dialogs."""

import re

from muxcore.agent_protocol import Observation
from muxcore.dialog_toolkit import with_cancel, with_choices
from muxcore.screen import Screen

_YES = (
    r"Yes|Yes, I trust this folder|Submit answers"
    # Of the ways to approve a plan, these go on asking before each action.
    r"|Yes, manually approve edits|Yes, and switch to default \(ask each time\).*"
)
_NO = r"No\b.*|Cancel"
_TEXT = r"Type something else|Tell Claude what to change"
_OF_PLAN = re.compile("Yes, manually approve edits|Tell Claude what to change")


def read(seen: Observation, screen: Screen) -> Observation:
    seen = with_choices(
        seen, screen, marker="\u276f", yes=_YES, no=_NO, text=_TEXT, buttons="Next|Submit"
    )
    is_plan = seen.menu and any(_OF_PLAN.fullmatch(each.label) for each in seen.menu.choices)
    return with_cancel(seen) if is_plan else seen
