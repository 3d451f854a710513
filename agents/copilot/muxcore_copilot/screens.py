"""Reads Copilot's input box, and the footer below it, which no answer can imitate.

The box lies between two rules. On a terminal that tells its colours, it is a shaded bar instead.
The cursor is no sign, as Copilot hides it whenever the terminal loses the focus.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from muxcore.screen import Screen

KEY_HINT = re.compile(
    r"\b(?<!esc )esc (to )?(cancel|close|go back|back|exit\b(?! shell)|dismiss)"
    r"|\benter (to )?(select|accept|confirm|submit)",
    re.I,
)
_TOP, _BOTTOM = re.compile("─{8,}|╻▄{8,}"), re.compile("─{8,}|╹▀{8,}")
_SPINNER = re.compile(r"(?:^|· )[●◉◎○∙] (?!Waiting for background shells)\w|esc edit prompt")
_REST = re.compile(r"(open|use) sidebar|← use|/ commands|@ files")
_OTHER_FOOTERS = re.compile(
    r"Interactive|Plan|Autopilot|[Ss]hell|background|again to|/help|Update: |& send|copied to"
)


class Box(NamedTuple):
    top: int  # the row of its upper edge
    text: str  # or a placeholder, which only a box that takes no prompt has
    footer: str

    @property
    def is_main(self) -> bool:
        """Menus and questions have boxes too."""
        is_known = self.shows_work or self.shows_rest or _OTHER_FOOTERS.search(self.footer)
        has_no_keys = KEY_HINT.search(self.footer) or "focus timeline" in self.footer
        return bool(is_known and not has_no_keys)

    @property
    def shows_work(self) -> bool:
        return bool(_SPINNER.search(self.footer))

    @property
    def shows_rest(self) -> bool:
        return bool(_REST.search(self.footer))

    @property
    def shows_tasks(self) -> bool:
        return "background /tasks" in self.footer


def main_rows(screen: Screen) -> list[str]:
    """Without the side bar, and without blank rows at the end."""
    rows = screen.rows
    if min(rows[0].find("│"), rows[-1].find("│")) > 0:
        rows = [row.partition("│")[2] for row in rows]
    return "\n".join(rows).rstrip().split("\n")


def box_on(rows: Sequence[str]) -> Box | None:
    """The lowest box. Only its edges begin in the first column."""
    bottom = last_row(rows, _BOTTOM)
    top = last_row(rows[: bottom or 0], _TOP)
    if top is None or bottom is None or not rows[top + 1].startswith(("\u276f", "!", "┃")):
        return None
    first, *others = rows[top + 1 : bottom]
    if any(row[:1].strip(" ┃") for row in others):
        return None
    lines = [first.removeprefix("\u276f").removeprefix("┃"), *(row[1:] for row in others)]
    footer = " ".join(" ".join(rows[bottom + 1 :]).split())
    return Box(top, "\n".join(line.strip() for line in lines), footer)


def last_row(rows: Sequence[str], pattern: re.Pattern[str]) -> int | None:
    return next((at for at in reversed(range(len(rows))) if pattern.fullmatch(rows[at])), None)
