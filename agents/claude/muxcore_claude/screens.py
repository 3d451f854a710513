"""Reads Claude Code's screen. Its input box lies between two rules, and has the cursor in it."""

import re
from datetime import datetime, timedelta
from typing import Literal

from muxcore.agent_protocol import Observation
from muxcore.agent_toolkit import dialog
from muxcore.entries import Limit
from muxcore.screen import Screen
from muxcore_claude.transcripts import is_limit

_RULE = re.compile("[─▔]{4}|─+ [↑↓] ")
_SCROLLED = re.compile(r"─+ ↑ \d+ more")  # the box's top, once its first row is out of sight
_PROMPT = "\u276f\xa0"
_PLACEHOLDER = re.compile(r'Try ".*["…]|Press up to edit queued messages')
_KEY_HINT = re.compile(r"\b(enter|esc) to (?!interrupt)\w", re.I)
_EMPTY_HINT = re.compile(r"\? for shortcuts|← for agents")  # under the box, and only if it is empty
# Only the spinner is in the first column. An answer that quotes it is indented.
_RETRY = re.compile(r"[·✢✳✶✻✽*] (?P<words>.+?) · retrying in [^(·]*(\((?P<reset>.+?)\))?")
_RESET = re.compile(r"(?:(\w{3}) (\d+), )?(?:\d{4},? )?(\d+)(?::(\d+))?([ap])m")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


def box(screen: Screen, *, is_untouched: bool = False) -> Literal["empty", "filled", "hidden"]:
    """`is_untouched` says that no key has been pressed since the last prompt."""
    edges = _edges(screen)
    # The list of background sessions has a box too, but text typed there starts a new session.
    if not edges or screen.title.endswith("claude agents") or is_other_view(screen):
        return "hidden"
    first, bottom = edges[0] + 1, edges[1]
    if bottom > first + 1 or screen.cursor[1] != 2 or not screen.rows[first].startswith(_PROMPT):
        return "filled"
    text = screen.rows[first][2:]
    # A placeholder is dim, except for its first letter, which is under the cursor.
    rest = [cell for cell in screen.cells[first][3:] if cell.character != " "]
    is_placeholder = _PLACEHOLDER.fullmatch(text) or (rest and all(cell.dim for cell in rest))
    # Under NO_COLOR, a suggested prompt looks like a draft with the cursor at its start.
    is_suggestion = is_untouched or any(map(_EMPTY_HINT.search, screen.rows[bottom:]))
    return "empty" if not text or is_placeholder or is_suggestion else "filled"


def is_other_view(screen: Screen) -> bool:
    """The detailed transcript; or a subagent's conversation, whose box sends to the subagent."""
    rules = [index for index, row in enumerate(screen.rows) if _RULE.match(row)]
    footer = screen.rows[rules[-1] :] if rules else ()
    return any(re.match("[\u276f ] ◯ main\\b|  Showing detailed transcript", row) for row in footer)


def limit(screen: Screen, now: datetime) -> Limit | None:
    """The refusal that it is about to try again after, which its transcript does not have."""
    found = next(filter(None, map(_RETRY.match, reversed(screen.rows))), None)
    if not found or found["words"] == "API error":  # at first it does not say which
        return None
    if (status := found["words"][:3]).isdecimal() and not is_limit(int(status)):
        return None
    until = _reset_time(found["reset"] or "", now)
    return Limit(found["words"], until=until, resumes=until is None)


def _reset_time(text: str, now: datetime) -> float | None:
    """The end of a minute such as "6:26am" or "Jan 3, 7am", in local time."""
    if not (found := _RESET.fullmatch(text)):
        return None
    month, day, hour, minute, half = found.groups()
    days = (now + timedelta(count) for count in range(40))
    for date in (each for each in days if not month or _day_of(each) == (month, day)):
        midnight = date.replace(hour=0, minute=0, second=0, microsecond=0)
        hours = int(hour) % 12 + 12 * (half == "p")
        end = midnight + timedelta(hours=hours, minutes=int(minute or 0) + 1)
        if end > now - timedelta(minutes=5):
            return end.timestamp()
    return None


def _day_of(date: datetime) -> tuple[str, str]:
    return _MONTHS[date.month - 1], str(date.day)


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
