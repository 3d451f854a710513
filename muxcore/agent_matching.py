"""Tells which conversation a pane shows, for agents whose records do not name their process.

Two such agents in one directory write their transcripts side by side. What each has on its
screen is then the only evidence of which is whose.
"""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from muxcore.agent_protocol import Activity, AgentProcess, Turn
from muxcore.screen import Screen

INVISIBLE = "\u2060"  # hides a prefix such as `/` from an agent that would trim a space
_OLD_FILES = 5  # how many are considered as one that was resumed, and has not changed yet
_LINES = 60  # about a screenful
_LAST_LINES = 3  # an agent may redraw a line beyond recognition, as it does a table or a link
_LETTERS = 60  # compared at the end of each line


def shown(screen: Screen | None, conversations: Mapping[str, Sequence[Turn]]) -> str | None:
    """The conversation whose end is on the screen. None if none is, or if that leaves a doubt.

    Those that are the same word for word can stand for each other, and the first is given.
    """
    rows = [_letters(row) for row in screen.rows] if screen else []
    scores = {name: _letters_shown(turns, rows) for name, turns in conversations.items()}
    best = [name for name, score in scores.items() if 0 < score == max(scores.values())]
    wordings = {tuple(turn._replace(began=None) for turn in conversations[name]) for name in best}
    return best[0] if len(wordings) == 1 else None


def own_file(
    process: AgentProcess,
    activity: Activity,
    *,
    named: str | None,
    paths: Iterable[str],
    recent_turns: Callable[[str], Sequence[Turn]],
    is_agent: Callable[[Sequence[str]], bool],
) -> str | None:
    """Which of a directory's transcripts is this process's. Its arguments may have `named` one."""
    if named and activity != "idle":
        return named
    # Even a named conversation is left behind when a person starts or resumes another.
    since = max(process.started_at, _changed_at(named) if named else 0)
    paths = sorted(paths, key=_changed_at, reverse=True)
    changed = [path for path in paths if _changed_at(path) > since]
    paths = [named, *changed] if named else paths[: len(changed) + _OLD_FILES]
    conversations = {path: recent_turns(path) for path in paths}
    if activity == "working":
        conversations = {path: turns for path, turns in conversations.items() if _is_open(turns)}
    if found := shown(process.screen, conversations) or named:
        return found
    if len(changed) == 1 and changed[0] in conversations and not _has_neighbour(process, is_agent):
        return changed[0]
    return None


def began_with(turns: Sequence[Turn], prompt: str, since: float) -> bool:
    """Was this the first prompt, give or take white space and what disarmed it, and after then?"""
    if not turns or (turns[0].began or 0) < since:
        return False
    return turns[0].prompt.replace(INVISIBLE, "").split() == prompt.replace(INVISIBLE, "").split()


def _is_open(turns: Sequence[Turn]) -> bool:
    return not turns or turns[-1].state != "done"


def _changed_at(path: str) -> float:
    try:
        return os.path.getmtime(path)
    except OSError:
        return 0


def _has_neighbour(process: AgentProcess, is_agent: Callable[[Sequence[str]], bool]) -> bool:
    """Is another process of this agent running in the same directory?"""
    import psutil

    own = {*process.family}
    with contextlib.suppress(psutil.Error):
        own.update(parent.pid for parent in psutil.Process(process.pid).parents())
    for other in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if other.pid not in own and other.cwd() == process.cwd:
                argv = other.cmdline()
                if is_agent(argv) or is_agent(argv[1:]):  # the second for `node SCRIPT`
                    return True
    return False


def _letters_shown(turns: Sequence[Turn], rows: Sequence[str]) -> int:
    """How much of the conversation ends a row of the screen. 0 unless its last words do."""
    texts = [_lines(text) for turn in turns for text in (turn.prompt, _answer(turn))]
    texts = [lines for lines in texts if lines]
    page, ends = "", {0}
    for row in rows:  # joined, because a long line is wrapped over several
        page += row
        ends.add(len(page))

    def is_shown(line: str) -> bool:
        starts = {end - len(line) for end in ends if page.endswith(line, 0, end)}
        return bool(starts if len(line) == _LETTERS else starts & ends)  # a short one fills rows

    if not texts or not any(map(is_shown, texts[-1][-_LAST_LINES:])):
        return 0
    recent = [line for lines in texts for line in lines][-_LINES:]
    return sum(len(line) for line in recent if is_shown(line))


def _answer(turn: Turn) -> str:
    """An error is left out, since agents reword it."""
    return (turn.answer or "") if turn.state == "done" else ""


def _lines(text: str) -> list[str]:
    lines = (_letters(line)[-_LETTERS:] for line in text.rsplit("\n", 2 * _LINES)[-2 * _LINES :])
    return [line for line in lines if line]


def _letters(text: str) -> str:
    """What is left of a text however it is wrapped, framed or rendered from Markdown."""
    return re.sub(r"[\W_]+", "", text)
