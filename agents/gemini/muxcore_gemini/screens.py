"""Reads Gemini CLI's screen and title. A dialog is a framed panel in the input box's place."""

import re

from muxcore.agent_protocol import Observation
from muxcore.agent_toolkit import dialog
from muxcore.screen import Screen

_EDGE = re.compile(r" ?[╭╰]?[─▄▀]{8,}[╮╯]?")
_FIRST_ROW = re.compile(r"[ │]{0,2}([>*!]|\(r:\))( |$)")  # `*` in YOLO mode, `!` in shell mode
_EMPTY = re.compile(r"([ │]{0,2}[>*] ) +(Type your message|Press 'Esc' for NORMAL)")
_SPINNER = re.compile(r" *[\u2801-\u28ff] |.*\(esc to cancel, \d")
_CHOICE = re.compile(r"●|\b(Esc|Enter) to \w|Resume: Enter", re.IGNORECASE)
_RESTARTING = "Gemini CLI is restarting"
_STATUS_ROWS = 7  # above the box


def read(screen: Screen) -> Observation:
    rows, (row, column) = screen.rows, screen.cursor
    is_asking = screen.title.startswith("✋")
    top = _top_of_box(rows, row)
    if top is None:
        if _RESTARTING in "".join(rows).rstrip()[-100:]:  # the dialog above it has been answered
            return Observation("starting")
        panel = _session_list(rows) or _last_panel(rows)
        if is_asking or any(map(_CHOICE.search, panel)):
            return dialog(panel or rows)
        return Observation("unknown")
    status = rows[max(0, top - _STATUS_ROWS) : top]
    if is_asking:  # a command waits for input, or the dialog is about to be drawn
        return dialog(_last_panel(rows[:top]) or status)
    placeholder = _EMPTY.match(rows[row])
    is_empty = placeholder is not None and row == top + 1 and column == placeholder.end(1)
    is_working = screen.title.startswith(("✦", "⏲")) or any(map(_SPINNER.match, status))
    return Observation(
        "working" if is_working else "idle",
        box="empty" if is_empty else "filled",
        takes_prompt=not is_working,  # in a turn, a dialog could open and take the Enter
    )


def has_restarted(screen: Screen) -> bool:
    return any(row.lstrip().startswith(_RESTARTING) for row in screen.rows)


def _top_of_box(rows: list[str], cursor: int) -> int | None:
    """The row of the input box's upper edge, if the cursor is in that box."""
    edges = [number for number, row in enumerate(rows) if _EDGE.fullmatch(row)]
    above = [number for number in edges if number <= cursor]
    if above and above[-1] < cursor < edges[-1] and _FIRST_ROW.match(rows[above[-1] + 1]):
        return above[-1]
    return None


def _session_list(rows: list[str]) -> list[str]:
    """The one menu that has no frame."""
    starts = [number for number, row in enumerate(rows) if row.startswith(" Chat Sessions (")]
    return rows[starts[-1] :] if starts else []


def _last_panel(rows: list[str]) -> list[str]:
    """The text of the lowest frame, whose top may be off the screen."""
    inside: list[str] = []
    for row in reversed(rows):
        if re.match(" ?│", row):
            inside.append(row.strip(" ").strip("│"))
        elif inside:
            break
    return [re.sub("[│╭╮╰╯─]", " ", row).rstrip() for row in reversed(inside)]
