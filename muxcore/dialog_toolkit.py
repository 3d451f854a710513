"""Reads the usual list of choices in an agent's dialog, so that `answer` can pick one."""

import itertools
import re
import textwrap
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from muxcore.agent_protocol import Choice, Menu, Observation
from muxcore.screen import Cell, Screen

__all__ = ["Line", "lines_of", "with_cancel", "with_choices", "with_menu"]

_NUMBER = re.compile(r"(\d{1,3})[.)] +")
_CHECK_BOX = re.compile(r"\[([ x✓✔])\] +")
_ARROW = re.compile("[▲▼↑↓]")
_MORE = re.compile(r"[↑↓] +(?=\d+\. )")  # before the first or last choice that is in sight
_SCROLLS = re.compile(r"[▲▼↑↓]( \d+ more)?|\(\d+/\d+\)|option \d+/\d+ .*|.*\+\d+ more options?")
_LEFT_OUT = re.compile(r"[↑↓] \d+ more lines?\b.*|\[… \d+ lines?\].*|\.\.\. .*\d+ .*hidden.*")
_MARGIN = 4  # columns at the right, which a wrapped label may leave unused


class Line(NamedTuple):
    """A line of a dialog's text, and where the screen has it."""

    text: str  # without its indent
    indent: int
    row: int = -1
    column: int = 0
    cells: Sequence[Cell] = ()  # one for each character of `text`


class _Item(NamedTuple):
    """The line on which a choice begins."""

    at: int  # among the lines
    selected: bool
    number: int | None
    edge: int  # the indent of its number, or else of its label
    start: int  # of its label in the line's text, check box included


def with_choices(
    seen: Observation,
    screen: Screen,
    *,
    marker: str | Callable[[Line], bool],
    yes: str = "Yes",
    no: str = r"No\b.*",
    text: str | None = None,
    buttons: str | None = None,
) -> Observation:
    """Adds the `menu` to an observation whose dialog lists its choices one below another.

    `marker` has the characters that can stand before the selected choice. If only its style sets
    that choice off, give a function of a numbered line. The others are patterns for a whole label:
    the one-time `yes`, the `no`, a choice that is a field for `text` while it has the cursor, and
    `buttons` that have no number in a numbered list.
    """
    if seen.activity != "blocked" or seen.box != "hidden":
        return seen
    lines = lines_of(seen, screen)
    items = _items(lines, marker, buttons)
    scrolls = any(_SCROLLS.fullmatch(line.text) or _MORE.match(line.text) for line in lines)
    if not items:
        return with_menu(seen, lines, len(lines), len(lines), Menu((), scrolls=scrolls))
    width = max(len(row) for row in screen.rows) - _MARGIN
    choices, typed, end = [], None, 0
    for item, limit in zip(items, [*(each.at for each in items[1:]), len(lines)], strict=True):
        first = lines[item.at]
        below = itertools.takewhile(
            lambda line, edge=item.edge: line.text and line.indent > edge,  # type: ignore[misc]
            lines[item.at + 1 : limit],
        )
        own = [first, *below]
        box = _CHECK_BOX.match(first.text, item.start)
        start = box.end() if box else item.start
        label, end = _label(own, start, width), item.at + len(own)
        is_empty = bool(text and re.fullmatch(text, label))
        row, column = screen.cursor
        has_cursor = first.row <= row <= own[-1].row and column >= first.column + start
        if is_field := bool(text and item.selected and has_cursor):
            typed = "" if is_empty else label
        means: Literal["yes", "no"] | None = None
        if is_empty or not (is_field or box):
            means = "yes" if re.fullmatch(yes, label) else "no" if re.fullmatch(no, label) else None
        takes: Literal["needed"] | None = "needed" if is_field or is_empty else None
        ticked = box[1] != " " if box else None
        choices.append(Choice(label, item.selected, means, takes, ticked, item.number))
    marks = [line.text for line in lines]
    may_go_on = any(map(_LEFT_OUT.fullmatch, marks)) or lines[end - 1].row == len(screen.rows) - 1
    scrolls |= (
        len(items) == 1 or (items[0].number or 1) > 1 or (may_go_on and choices[-1].means != "no")
    )
    top = items[0].at
    while (items[0].number or 1) > 1 and top and lines[top - 1].indent > items[0].edge:
        top -= 1  # the rest of a choice that has scrolled away
    return with_menu(seen, lines, top, end, Menu(choices, scrolls=scrolls, typed=typed))


def with_menu(
    seen: Observation, lines: Sequence[Line], top: int, end: int, menu: Menu
) -> Observation:
    """For choices of another shape, in `lines[top:end]`. What stands above them is the question."""
    asked = [line for line in lines[:top] if not _is_mark(line)]
    is_cut = (
        any(0 <= line.row <= 1 or _LEFT_OUT.fullmatch(line.text) for line in lines)
        or any(line.text.endswith("…") for line in asked)
    )  # fmt: skip
    parts = (_unpadded(part) for part in (lines[:top], lines[top:end], lines[end:]) if part)
    return seen._replace(
        dialog=re.sub(r"\n{3,}", "\n\n", "\n".join(parts)).strip("\n"),
        menu=menu._replace(question=_unpadded(asked).strip("\n"), is_cut=is_cut),
    )


def with_cancel(seen: Observation) -> Observation:
    """Adds an option for a dialog that only Escape declines."""
    if seen.menu is None:
        return seen
    cancel = Choice("Cancel", means="no", shortcut="Escape")
    return seen._replace(menu=seen.menu._replace(choices=[*seen.menu.choices, cancel]))


def lines_of(seen: Observation, screen: Screen) -> list[Line]:
    lines, below = [], len(screen.rows)
    for whole in reversed((seen.dialog or "").split("\n")):
        line = Line(text := whole.strip(), len(whole) - len(whole.lstrip()))
        rows = (row for row in reversed(range(below)) if text and text in screen.rows[row])
        if (row := next(rows, None)) is not None:
            below, column = row, screen.rows[row].index(text)
            cells = screen.cells[row][column : column + len(text)]
            line = line._replace(row=row, column=column, cells=cells)
        lines.append(line)
    return lines[::-1]


def _items(
    lines: Sequence[Line], marker: str | Callable[[Line], bool], buttons: str | None
) -> list[_Item]:
    """A command or a description can quote a list. The real one is the outermost, and the last."""
    found = []
    for at, line in enumerate(lines):
        mark = isinstance(marker, str) and re.match(f"[{re.escape(marker)}] +", line.text)
        start = gutter.end() if (gutter := mark or _MORE.match(line.text)) else 0
        number = _NUMBER.match(line.text, start)
        selected = bool(mark if isinstance(marker, str) else number and marker(line))
        if line.text and not _is_mark(line):
            label = number.end() if number else start
            found.append(_Item(at, selected, number and int(number[1]), line.indent + start, label))
    is_button = {
        i.at for i in found if buttons and re.fullmatch(buttons, lines[i.at].text[i.start :])
    }
    marked = [item for item in found if item.selected]
    chosen = min(reversed(marked), key=lambda item: lines[item.at].indent, default=None)
    numbered = [item for item in found if item.number]
    if chosen and not chosen.number and chosen.at not in is_button:
        return _block(lines, found, chosen)
    # With a button selected, or the selection out of sight, the list ends at the last number.
    candidates = [item for item in numbered if not chosen or item.at <= chosen.at]
    if not candidates or (not chosen and isinstance(marker, str)):
        return [chosen] if chosen else []
    items = [candidates[-1]]
    for item in reversed(candidates[:-1]):
        if _follows(items[0], item):
            items.insert(0, item._replace(selected=False))
    for item in found:
        is_next = _follows(item, items[-1]) or (item.at in is_button and item.at > items[-1].at)
        if is_next:
            items.append(item._replace(selected=item == chosen))
    return items


def _follows(item: _Item, earlier: _Item) -> bool:
    """Numbers may be aligned at their right."""
    is_next = item.number is not None and item.number - 1 == earlier.number
    return is_next and item.at > earlier.at and abs(item.edge - earlier.edge) <= (item.number == 10)


def _block(lines: Sequence[Line], found: Sequence[_Item], chosen: _Item) -> list[_Item]:
    """Choices with no numbers are the adjacent lines that begin where the selected label does."""
    inside = {item.at: item for item in found if item.edge >= chosen.edge}
    top = end = chosen.at
    while top - 1 in inside:
        top -= 1
    while end in inside:
        end += 1
    items = (inside[at] for at in range(top, end) if inside[at].edge == chosen.edge)
    return [item._replace(selected=item == chosen, number=None) for item in items]


def _label(lines: Sequence[Line], start: int, width: int) -> str:
    """A description stands in a column of its own, or below in another style or on a fresh line."""
    last, edge = lines[0], lines[0].indent + start
    label, *described = re.split("  +", last.text[start:])
    for line in lines[1:]:
        would_fit = last.column + len(last.text) + len(line.text.split()[0]) < width
        styles = {(cell.colour, cell.dim) for cell in (*last.cells[-1:], *line.cells[:1])}
        is_apart = line.indent > edge + 1 if described else would_fit or len(styles) > 1
        if is_apart or _is_mark(line):
            break
        label, last = f"{label} {re.split('  +', line.text)[0]}", line
    return label


def _is_mark(line: Line) -> bool:
    return bool(_SCROLLS.fullmatch(line.text) or _LEFT_OUT.fullmatch(line.text))


def _unpadded(lines: Sequence[Line]) -> str:
    edge = min((line.indent for line in lines if line.text and not _is_mark(line)), default=0)
    kept = (line for line in lines if not _ARROW.fullmatch(line.text))
    return textwrap.dedent("\n".join(" " * (line.indent - edge) + line.text for line in kept))
