"""Reads Claude Code's screen. Its input box lies between two rules, and has the cursor in it."""

import re
from typing import Literal

from muxcore.agent_protocol import Observation
from muxcore.agent_toolkit import dialog
from muxcore.screen import Screen

_RULE = re.compile("[─▔]{4}|─+ [↑↓] ")
_SCROLLED = re.compile(r"─+ ↑ \d+ more")  # the box's top, once its first row is out of sight
_PROMPT = "\u276f\xa0"
_PLACEHOLDER = re.compile(r'Try ".*["…]|Press up to edit queued messages')
_KEY_HINT = re.compile(r"\b(enter|esc) to (?!interrupt)\w", re.I)


def box(screen: Screen) -> Literal["empty", "filled", "hidden"]:
    edges = _edges(screen)
    # The list of background sessions has a box too, but text typed there starts a new session.
    if not edges or screen.title.endswith("claude agents"):
        return "hidden"
    first, bottom = edges[0] + 1, edges[1]
    if bottom > first + 1 or screen.cursor[1] != 2 or not screen.rows[first].startswith(_PROMPT):
        return "filled"
    text = screen.rows[first][2:]
    # A placeholder is dim, except for its first letter, which is under the cursor.
    rest = [cell for cell in screen.cells[first][3:] if cell.character != " "]
    is_placeholder = _PLACEHOLDER.fullmatch(text) or (rest and all(cell.dim for cell in rest))
    return "empty" if not text or is_placeholder else "filled"


def offers_keys(screen: Screen) -> bool:
    """Does it end as dialogs and menus do, with keys to press or a numbered choice?"""
    rows = [row for row in screen.rows if row]
    return any(map(_KEY_HINT.search, rows[-2:])) or any(
        re.match(r" +\u276f \d+\. ", row) for row in rows
    )


def defers_dialog(screen: Screen) -> bool:
    return any("Send or clear your message" in row for row in screen.rows)


def dialog_on(screen: Screen) -> Observation:
    edges = _edges(screen)
    rows = screen.rows[: edges[0]] if edges else screen.rows
    # A dialog begins with a rule. One near the end only sets off its last choice.
    rules = [index for index, row in enumerate(rows) if _RULE.match(row)]
    top = next((index for index in reversed(rules) if sum(map(bool, rows[index:])) > 3), 0)
    return dialog(rows[top:])


def _edges(screen: Screen) -> tuple[int, int] | None:
    rules = [index for index, row in enumerate(screen.rows) if _RULE.match(row)]
    above = [index for index in rules if index < screen.cursor[0]]
    below = [index for index in rules if index > screen.cursor[0]]
    if not (above and below):
        return None
    top, first = screen.rows[above[-1] : above[-1] + 2]
    return (
        (above[-1], below[0]) if first.startswith((_PROMPT, "!")) or _SCROLLED.match(top) else None
    )
