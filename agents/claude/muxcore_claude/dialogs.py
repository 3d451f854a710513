"""Reads the options of Claude Code's dialogs."""

from muxcore.agent_protocol import Observation
from muxcore.dialog_toolkit import with_choices
from muxcore.screen import Screen

# Of the ways to approve a plan, these two go on asking before each action.
_YES = (
    r"Yes|Yes, I trust this folder|Yes, manually approve edits|Submit answers"
    r"|Yes, and switch to default \(ask each time\).*"
)
_NO = r"No\b.*|Cancel"
_TEXT = r"Type something( else|\.)?|No, keep planning|(Type here to t|T)ell Claude what to .*"


def read(seen: Observation, screen: Screen) -> Observation:
    return with_choices(
        seen, screen, marker="\u276f", yes=_YES, no=_NO, text=_TEXT, buttons="Next|Submit"
    )
