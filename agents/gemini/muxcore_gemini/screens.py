"""Reads Gemini CLI's screen and title. A dialog is a framed panel in the input box's place."""

import contextlib
import itertools
import os
import re
import time
from collections.abc import Iterable
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from muxcore.agent_protocol import AgentProcess, Observation
from muxcore.agent_toolkit import dialog
from muxcore.entries import Limit
from muxcore.screen import Screen

_EDGE = re.compile(r" ?[─▄]*")  # blank on a terminal without true colour
_INDENT = "  "  # of the rows after the first
_FIRST_ROW = re.compile(r" ?([>*!]|\(r:\))( |$)")  # `*` in YOLO mode, `!` in shell mode
_EMPTY = re.compile(r"( ?[>*] ) +(Type your message|Press 'Esc' for NORMAL)")
# An answer can quote a status line, but its rows are indented further, or begin with a sign.
_SPINNER = re.compile(r" ?[\u2801-\u28ff] | \w.*\(esc to cancel, \d")
_RETRYING = re.compile(r"Rate limit reached|Trying to reach \S+|This is taking a bit longer")
_LIMIT = re.compile(r"Usage limit reached for .*|We are currently experiencing high demand.*")
_RESET = re.compile(r"Access resets at (\d\d?):([0-5]\d)\s([AP])M")
_IN_PANEL = re.compile(" ?│")
_CHOICE = re.compile(r"●|\b(Esc|Enter) to \w|Resume: Enter", re.IGNORECASE)
_RESTARTING = "Gemini CLI is restarting"
_HINT_ROWS = 5  # below a dialog
_STATUS_ROWS = 7  # above the box


def read(process: AgentProcess, screen: Screen) -> Observation:
    rows, (row, column) = screen.rows, screen.cursor
    is_asking = screen.title.startswith("✋")
    top = _top_of_box(rows, row, column)
    if top is None:
        # A dialog that was answered can stay on the screen, with what came next below it.
        below = [row for row in _after_panel(rows) if row]
        if any(_RESTARTING in row for row in below[:_HINT_ROWS]):
            return Observation("starting")
        panel = _session_list(rows) or (_last_panel(rows) if len(below) <= _HINT_ROWS else [])
        if is_asking or any(map(_CHOICE.search, panel)):
            return dialog(panel or rows)._replace(limit=_limit(process, panel))
        return Observation("unknown")
    status = rows[max(0, top - _STATUS_ROWS) : top]
    if is_asking:  # a command waits for input, or the dialog is about to be drawn
        return dialog(_last_panel(rows[:top]) or status)
    placeholder = _EMPTY.match(rows[row])
    is_empty = placeholder is not None and row == top + 1 and column == placeholder.end(1)
    spinner = next(filter(_SPINNER.match, status), "")
    is_working = bool(spinner) or screen.title.startswith(("✦", "⏲"))
    retrying = _RETRYING.match(spinner.lstrip().partition(" ")[2])
    return Observation(
        "working" if is_working else "idle",
        box="empty" if is_empty else "filled",
        takes_prompt=not is_working,  # in a turn, a dialog could open and take the Enter
        limit=Limit(retrying[0]) if retrying else None,
    )


def has_restarted(screen: Screen) -> bool:
    return any(row.lstrip().startswith(_RESTARTING) for row in screen.rows)


def _limit(process: AgentProcess, panel: list[str]) -> Limit | None:
    """At a distant reset it offers another model, and waits for a choice even after the reset."""
    lines = [row.strip() for row in panel if row.strip()]
    if not (lines and _LIMIT.match(lines[0])):
        return None
    reset = _RESET.search(" ".join(lines))
    return Limit(lines[0], until=_reset_time(process, reset) if reset else None, resumes=False)


def _reset_time(process: AgentProcess, clock: re.Match[str]) -> float:
    """The end of the first such minute after its last request. It shows no day and no seconds."""
    asked, zone = time.time(), None
    with contextlib.suppress(OSError):
        asked = os.path.getmtime(process.transcript or "")
    with contextlib.suppress(LookupError, ValueError, OSError):
        zone = ZoneInfo(process.env["TZ"].lstrip(":"))
    hour = int(clock[1]) % 12 + 12 * (clock[3] == "P")
    day = datetime.fromtimestamp(asked, zone).replace(hour=hour, minute=int(clock[2]), second=59)
    return float(int((day + timedelta(days=day.timestamp() < asked)).timestamp()) + 1)


def _top_of_box(rows: list[str], row: int, column: int) -> int | None:
    """The row of the input box's upper edge, if the cursor is in that box."""
    if row >= len(rows) or column < len(_INDENT):
        return None
    while row > 0 and (not rows[row] or rows[row].startswith(_INDENT)):
        row -= 1
    is_box = row > 0 and _FIRST_ROW.match(rows[row]) and _EDGE.fullmatch(rows[row - 1])
    return row - 1 if is_box else None


def _session_list(rows: list[str]) -> list[str]:
    """The one menu that has no frame."""
    starts = [number for number, row in enumerate(rows) if row.startswith(" Chat Sessions (")]
    return rows[starts[-1] :] if starts else []


def _after_panel(rows: list[str]) -> Iterable[str]:
    return itertools.takewhile(lambda row: not _IN_PANEL.match(row), reversed(rows))


def _last_panel(rows: list[str]) -> list[str]:
    """The text of the lowest frame, whose top may be off the screen."""
    inside: list[str] = []
    for row in reversed(rows):
        if _IN_PANEL.match(row):
            inside.append(row.strip(" ").strip("│"))
        elif inside:
            break
    return [re.sub("[│╭╮╰╯─]", " ", row).rstrip() for row in reversed(inside)]
