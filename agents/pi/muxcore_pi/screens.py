"""Reads pi's screen. Its input box lies between two rules, and a dialog takes the box's place."""

import re
from collections.abc import Sequence

from muxcore.agent_protocol import Observation, Turn
from muxcore.agent_toolkit import dialog, letters
from muxcore.screen import Screen

_RULE = re.compile(r"─+( .* ─+)*")  # it may hold a status, or a count of hidden lines
_SPINNER = re.compile(r"[─ ]+[\u2801-\u28ff] ")
_DIALOG = re.compile(
    r"^ *[→\u203a] |\besc(ape)?\b.*\b(cancel|close|back)\b|↑/?↓|Type to search", re.I | re.M
)
_PADDING = 3  # the most that a setting can put before the box's text
_STATUS_ROWS = 12  # above the box, with room for what extensions show there
_LAST_WORDS = 4000  # characters of an answer, which are more than those rows hold


def read(screen: Screen, turn: Turn | None) -> Observation:
    """Without `takes_prompt`, which depends on more than the screen."""
    rows = screen.rows
    rules = [number for number, row in enumerate(rows) if _RULE.fullmatch(row)]
    if not rules:
        return Observation("unknown")
    bottom = rules[-1]
    # A small pane has no room for a dialog's lower rule. Completions also stand under a rule.
    if screen.cursor[0] > bottom and _DIALOG.search("\n".join(rows[bottom + 1 :])):
        return dialog(rows[bottom + 1 :])
    rules = [number for number in rules if len(rows[number]) == len(rows[bottom])]
    top = rules[-2] if len(rules) > 1 else -1
    inside = rows[top + 1 : bottom]
    text = "\n".join(inside).strip()
    # A dialog starts with a blank row or a search field, unless it is taller than the screen.
    if _DIALOG.search(text) and (top < 0 or not inside[0] or inside[0].startswith(">")):
        return dialog(inside)
    # pi draws a cursor of its own in the box, and moves the terminal's there if the box has focus.
    has_cursor = any(cell.reverse for row in screen.cells[top + 1 : bottom] for cell in row)
    has_focus = top < screen.cursor[0] < bottom
    if top < 0 or not has_cursor or not (text or has_focus):
        return Observation("unknown")
    is_empty = inside == [""] and screen.cursor[1] <= _PADDING
    is_working = _has_spinner(rows[max(0, top - _STATUS_ROWS) : top + 1], turn)
    return Observation("working" if is_working else "idle", box="empty" if is_empty else "filled")


def _has_spinner(rows: Sequence[str], turn: Turn | None) -> bool:
    """Once a turn has ended, a spinner counts only below its last words, or it is a quotation."""
    has_ended = turn is not None and turn.state != "working"
    said = (turn.answer or "Operation aborted")[-_LAST_WORDS:] if turn and has_ended else ""
    ending = letters(said)
    for row in reversed(rows):
        if _SPINNER.match(row) and row.strip() not in said:
            return True
        if (words := letters(row.removeprefix(" Error:"))) and ending.endswith(words):
            break
    return False


def has_queued(screen: Screen, text: str) -> bool:
    """pi lists the start of each prompt that waits for a pause in the turn."""
    rows = (re.fullmatch(r" *Steering: (.+?)(\.\.\.|…)?", row) for row in screen.rows)
    return any("".join(text.split()).startswith("".join(row[1].split())) for row in rows if row)
