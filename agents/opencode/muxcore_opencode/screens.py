"""Reads OpenCode's screen.

Its input box has a bar on the left, and a line below unless the theme is transparent.
A permission request or a question takes the box's place, and keeps the bar. A menu is drawn on top
of everything, and takes the cursor.
"""

import itertools
import re
import time

from muxcore.agent_protocol import Observation
from muxcore.agent_toolkit import dialog, seconds_in
from muxcore.entries import Limit
from muxcore.screen import Cell, Screen

_BOTTOM = re.compile(r" *(╹▀+)")
_BUSY = re.compile(r"^ *[■⬝]|\[⋯\]|\besc (again to )?interrupt|#\d+\]")
_FOOTER = re.compile(rf"{_BUSY.pattern}|\bcommands\b|exit shell mode")
_RETRY = re.compile(r"retrying (?:in (.*?) )?attempt #")
_REQUEST = re.compile(r"△ |\besc (dismiss|close)\b|\benter confirm\b")
_MENU_TITLE = re.compile(r"(\S+(?: \S+)*) {3,}esc(?:/enter)?(?= {2}|$)")
_SIDEBAR = re.compile("(?<=#{20}) {1,3}#{1,42}$")
_MARGIN = 3  # from the bar to the text
_NARROWEST = 70  # of a box that has the sidebar beside it


def read(screen: Screen) -> Observation:
    rows = screen.rows
    bottoms = [number for number, row in enumerate(rows) if _BOTTOM.match(row)]
    if bottoms:
        row = rows[bottoms[-1]]
        seen = _read_box(screen, bottoms[-1], row.index("╹"), row.rindex("▀") + 1)
    else:
        seen = None if _request(screen) else _read_open_box(screen)
    if seen:
        return seen
    if lines := _menu(rows) or ([] if bottoms else _request(screen)):
        return dialog(lines)
    return Observation("unknown")


def _read_open_box(screen: Screen) -> Observation | None:
    """With no line below it, the box is the lowest thing with a bar, and the footer follows it."""
    rows = screen.rows
    last = max((number for number, row in enumerate(rows) if _has_bar(row)), default=len(rows))
    if not any(map(_FOOTER.search, rows[last + 2 :])):
        return None
    left = rows[last].index("┃")
    return _read_box(screen, last + 1, left, left + _NARROWEST)


def _read_box(screen: Screen, bottom: int, left: int, right: int) -> Observation | None:
    """None unless the cursor is in the box. Its last two rows are a gap and the model's name."""
    rows, (row, column) = screen.rows, screen.cursor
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
        limit=_limit(rows[bottom + 1 :]),
    )


def _limit(footer: list[str]) -> Limit | None:
    """It counts down to its next try, as in "1h 5m" or "~2 days". A long error wraps."""
    text = " ".join(row.strip().split("   ")[0] for row in footer)
    if not (retry := _RETRY.search(text)) or "retrying attempt #1" in text:  # it has no time yet
        return None
    wait = seconds_in(retry[1] or "")
    words = re.sub(r"[■⬝]+|\[⋯\]", " ", text[: retry.start()]).strip(" [")
    return Limit(words, until=time.time() + wait if wait else None)


def _menu(rows: list[str]) -> list[str]:
    """A dialog is as wide as its title and `esc` show, and two blank rows end it."""
    for number, row in enumerate(rows):
        if title := _MENU_TITLE.search(row):
            lines = (line[max(0, title.start() - 2) : title.end()] for line in rows[number:])
            text = "\n".join(line.rstrip() for line in lines if "▀" not in line)
            return text.split("\n\n\n")[0].split("\n")
    return []


def _request(screen: Screen) -> list[str]:
    lines = barred_text(screen)
    return lines if any(map(_REQUEST.search, lines)) else []


def barred_text(screen: Screen) -> list[str]:
    """The lowest rows that have a bar, from the bar to the sidebar."""
    rows = screen.rows
    lowest_first = itertools.dropwhile(lambda at: not _has_bar(rows[at]), range(len(rows))[::-1])
    barred = list(itertools.takewhile(lambda at: _has_bar(rows[at]), lowest_first))[::-1]
    return [rows[at][: _sidebar(screen.cells[at])].strip()[1:] for at in barred]


def _sidebar(cells: list[Cell]) -> int | None:
    """Where it begins: after a gap that has the background of the row's first cell."""
    shades = "".join(" " if cell.background == cells[0].background else "#" for cell in cells)
    found = _SIDEBAR.search(shades)
    return found.start() if found else None


def _has_bar(row: str) -> bool:
    return row.lstrip().startswith("┃")
