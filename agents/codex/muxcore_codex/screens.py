"""Reads Codex's screen. Its input box has the cursor in it, and a footer under it."""

import re
from typing import Literal

from muxcore.agent_protocol import Observation
from muxcore.agent_toolkit import dialog
from muxcore.screen import Screen

_PROMPTS = "\u203a\u00bb"  # the second is for the effort `ultra`
_PLACEHOLDER = "Ask Codex to do anything"
_OTHER_PLACEHOLDERS = ("Ask a follow-up", "Viewing sub-agent")
_CHOICE = re.compile(rf" *[{_PROMPTS}>] \d+\. ")
_KEY_HINT = re.compile(
    r"\b([Ee]nter|[Ee]sc) (to )?(back|cancel|close|confirm|continue|quit|select|submit)"
)
_QUESTIONS = re.compile(r"  \? \d+ questions?\b")
_BACKGROUND = re.compile(r"  (\d+) background terminals? running ·")
_SPINNER = re.compile("[\u2801-\u28ff]")


def box(screen: Screen) -> Literal["empty", "filled", "hidden"]:
    edges = _edges(screen)
    # A question that does not stop the turn has the title of a dialog too.
    if not edges or ("Action Required" in screen.title and not _notice(screen, _QUESTIONS)):
        return "hidden"
    first, end = edges
    if end > first + 1 or screen.cursor[1] != 2 or screen.rows[first][0] not in _PROMPTS:
        return "filled"
    cells = [cell for cell in screen.cells[first][2:] if cell.character != " "]
    is_empty = all(cell.dim for cell in cells) or screen.rows[first][2:] == _PLACEHOLDER
    return "empty" if is_empty else "filled"


def other_view(screen: Screen) -> Observation | None:
    """A side chat, or a subagent's thread. What is typed there misses the main conversation."""
    if not (edges := _edges(screen)):
        return None
    rows = screen.rows[edges[0] :]
    is_named = screen.cursor[1] == 2 and rows[0][2:].startswith(_OTHER_PLACEHOLDERS)
    if is_named or any("Side from " in row for row in _footer(screen)):
        return dialog(["Codex shows a side chat or a subagent, not its main conversation.", *rows])
    return None


def background(screen: Screen) -> int | None:
    found = _notice(screen, _BACKGROUND)
    return int(found[1]) if found else None


def shows_no_entry(screen: Screen) -> bool:
    """Is there only the box under its banner?"""
    _, banner, rest = "\n".join(screen.rows).rpartition(">_ OpenAI Codex")
    return bool(banner) and len(re.findall(f"^[{_PROMPTS}] ", rest, re.M)) <= 1


def names_model(screen: Screen) -> bool:
    return any("·" in row for row in _footer(screen))


def shows_work(screen: Screen) -> bool:
    return bool(_SPINNER.search(screen.title)) or any(
        "esc to interrupt" in row for row in _footer(screen)
    )  # the status line above the box is no evidence: an answer could quote it


def shows_queued(screen: Screen, text: str) -> bool:
    """Is the text listed above the box, as waiting for a tool to end?"""
    _, heading, queued = "\n".join(screen.rows).rpartition("Messages to be submitted")
    start = "".join(text.strip().partition("\n")[0].split())[:40]
    return bool(heading) and f"↳{start}" in "".join(queued.split())


def dialog_on(screen: Screen) -> Observation | None:
    rows = screen.rows
    last = [row for row in rows if row][-2:]
    chosen = [index for index, row in enumerate(rows) if _CHOICE.match(row)]
    if not (chosen or "Action Required" in screen.title or any(map(_KEY_HINT.search, last))):
        return None
    # The conversation's entries begin in the first column, and two empty rows follow the last.
    above = range(chosen[-1] if chosen else len(rows))
    entry = max((index for index in above if rows[index][:1].strip()), default=None)
    gaps = [] if entry is None else [i for i in above[entry:-2] if rows[i : i + 2] == ["", ""]]
    return dialog(rows[gaps[0] if gaps else 0 :])


def _edges(screen: Screen) -> tuple[int, int] | None:
    """The box's first row, and the row after its last. It is set off by rules or by empty rows."""
    rows, cursor = screen.rows, screen.cursor[0]
    starts = [index for index, row in enumerate(rows[: cursor + 1]) if row[:1].strip()]
    if not starts or not re.match(f"[{_PROMPTS}!]( |$)", rows[starts[-1]]):
        return None
    first, below = starts[-1], range(cursor + 1, len(rows))
    if rows[first - 1].startswith("───"):
        end = next((index for index in below if rows[index].startswith("───")), None)
    elif rows[first - 1] or _CHOICE.match(rows[first]):
        return None
    else:
        end = max((index for index in below if not rows[index] and any(rows[index:])), default=None)
    return None if end is None else (first, end)


def _notice(screen: Screen, pattern: re.Pattern[str]) -> re.Match[str] | None:
    """Among the rows just above the box. A notice is dim, unlike an answer that quotes it."""
    first, _ = _edges(screen) or (0, 0)
    for index in range(max(0, first - 5), first):
        if (found := pattern.match(screen.rows[index])) and screen.cells[index][2].dim:
            return found
    return None


def _footer(screen: Screen) -> list[str]:
    edges = _edges(screen)
    return screen.rows[edges[1] :] if edges else []
