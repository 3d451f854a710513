"""Reads OpenCode's screen.

Its input box has a bar on the left and a line below. A permission request or a question takes the
box's place, and keeps the bar. A menu is drawn on top of everything, and takes the cursor.
"""

import itertools
import re

from muxcore.agent_protocol import Observation
from muxcore.agent_toolkit import dialog
from muxcore.screen import Screen

_BOTTOM = re.compile(r" *(╹▀+)")
_BUSY = re.compile(r"[■⬝]{4}|\[⋯\]|\besc (again to )?interrupt")
_REQUEST = re.compile(r"△ |\besc dismiss\b|\benter confirm\b")
_MENU_TITLE = re.compile(r"(\S+(?: \S+)*) {3,}esc(?:/enter)?(?= {2}|$)")
_MARGIN = 3  # from the bar to the text


def read(screen: Screen) -> Observation:
    rows = screen.rows
    bottoms = [number for number, row in enumerate(rows) if _BOTTOM.match(row)]
    if bottoms and (seen := _read_box(screen, bottoms[-1])):
        return seen
    if lines := _menu(rows) or ([] if bottoms else _request(rows)):
        return dialog(lines)
    return Observation("unknown")


def _read_box(screen: Screen, bottom: int) -> Observation | None:
    """None unless the cursor is in the box. Its last two rows are a gap and the model's name."""
    rows, (row, column) = screen.rows, screen.cursor
    left = rows[bottom].index("╹")
    right = rows[bottom].rindex("▀") + 1  # a sidebar may follow
    box = [line[left:right] for line in rows[max(0, row - 1) : bottom]]
    if len(box) < 4 or column < left + _MARGIN or not all(line.startswith("┃") for line in box):
        return None
    above, text, *below, mode = (line[1:].strip() for line in box)
    is_empty = (
        (above, below, column) == ("", [""], left + _MARGIN)
        and (not text or text.startswith("Ask anything"))
        and mode != "Shell"
    )
    is_working = any(map(_BUSY.search, rows[bottom + 1 :]))
    return Observation(
        "working" if is_working else "idle",
        box="empty" if is_empty else "filled",
        takes_prompt=not is_working,  # in a turn, a dialog could open and take the Enter
    )


def _menu(rows: list[str]) -> list[str]:
    """A dialog is as wide as its title and `esc` show, and two blank rows end it."""
    for number, row in enumerate(rows):
        if title := _MENU_TITLE.search(row):
            lines = (line[max(0, title.start() - 2) : title.end()] for line in rows[number:])
            text = "\n".join(line.rstrip() for line in lines if "▀" not in line)
            return text.split("\n\n\n")[0].split("\n")
    return []


def _request(rows: list[str]) -> list[str]:
    lowest_first = itertools.dropwhile(lambda row: not _has_bar(row), reversed(rows))
    lines = [row.lstrip()[1:] for row in itertools.takewhile(_has_bar, lowest_first)]
    return lines[::-1] if any(map(_REQUEST.search, lines)) else []


def _has_bar(row: str) -> bool:
    return row.lstrip().startswith("┃")
