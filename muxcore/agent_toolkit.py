"""What agent plugins have in common: naming a program, reading its screen and its JSON Lines,
and telling which conversation a pane shows.

Two such agents in one directory write their transcripts side by side. What each has on its
screen is then the only evidence of which is whose.
"""

import contextlib
import json
import os
import re
import shutil
import subprocess
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from muxcore.agent_protocol import Activity, AgentProcess, Judgement, Observation, Turn
from muxcore.screen import Screen

INVISIBLE = "\u2060"  # hides a prefix such as `/` from an agent that would trim a space
_OLD_FILES = 5  # how many unchanged transcripts are tried, in case one was resumed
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
    """Did the conversation begin with this prompt, after that time? Spacing is ignored."""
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
    import psutil  # too slow to import for `status`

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
        return bool(starts if len(line) == _LETTERS else starts & ends)  # a short line fills rows

    if not texts or not any(map(is_shown, texts[-1][-_LAST_LINES:])):
        return 0
    recent = [line for lines in texts for line in lines][-_LINES:]
    return sum(len(line) for line in recent if is_shown(line))


def _answer(turn: Turn) -> str:
    """An error message is left out, since agents reword errors on the screen."""
    return (turn.answer or "") if turn.state == "done" else ""


def _lines(text: str) -> list[str]:
    lines = (_letters(line)[-_LETTERS:] for line in text.rsplit("\n", 2 * _LINES)[-2 * _LINES :])
    return [line for line in lines if line]


def _letters(text: str) -> str:
    """What is left of a text however it is wrapped, framed or rendered from Markdown."""
    return re.sub(r"[\W_]+", "", text)


__all__ = [
    "DAMAGED",
    "INVISIBLE",
    "UNRECOGNISED",
    "began_with",
    "dialog",
    "end_mark",
    "entries",
    "entries_backwards",
    "installed_version",
    "is_program",
    "is_slash_command",
    "option",
    "own_file",
    "shown",
    "text_of",
    "time_of",
    "unrecognised",
]

DAMAGED = Judgement("park", "its transcript is cut off or cannot be read")
UNRECOGNISED = Judgement("park", "its transcript is not in a form that the plugin knows")
_BLOCK = 65536


def is_program(argv: Sequence[str], name: str, *packages: str) -> bool:
    """Is `argv[0]` the program `name`, one of its npm packages, or a script of one of those?"""
    first = argv[0] if argv else ""
    return os.path.basename(first) == name or any(
        re.fullmatch(
            rf"{package}(@[^/]+)?|.*/node_modules/{package}/(bin/|dist/|bundle/)?[^/]+", first
        )
        for package in map(re.escape, packages)
    )


def installed_version(program: str, *packages: str) -> str:
    """The version in the npm package, which is quick to read, or from `--version`, or ""."""
    if not (path := shutil.which(program)):
        return ""
    for directory in Path(path).resolve().parents[:3]:
        try:
            package = json.loads((directory / "package.json").read_bytes())
            if package["name"] in packages:
                return str(package["version"])
        except (OSError, ValueError, LookupError, TypeError):
            continue
    try:
        printed = subprocess.check_output(
            [path, "--version"], stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT, timeout=20
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    found = re.search(rb"\d+(\.\d+)+", printed)
    return found[0].decode() if found else ""


def option(argv: Sequence[str], *names: str) -> str | None:
    """The last value given to an option. "" if it has none, and None if it is absent."""
    value = None
    for argument, following in zip(argv[1:], [*argv[2:], ""], strict=False):
        name, equals, attached = argument.partition("=")
        if argument == "--":
            break
        if name in names:
            value = attached if equals else "" if following.startswith("-") else following
    return value


def is_slash_command(text: str) -> bool:
    """True for "/model x", and false for "/tmp is full", which begins with a path."""
    first = re.match(r"/[\w:-]+(?!\S)", text)
    return bool(first and not os.path.exists(first[0]))


def dialog(rows: Sequence[str]) -> Observation:
    """A blocked agent, with these rows of its screen as the dialog's text."""
    text = textwrap.dedent("\n".join(row for row in rows if row.strip("─━╌▔ ") or not row))
    return Observation("blocked", re.sub(r"\n{3,}", "\n\n", text).strip("\n"))


def unrecognised(process: AgentProcess, startup: float = 10.0) -> Observation:
    """For a screen with no known sign: "starting" in the first seconds, and then "unknown"."""
    return Observation("starting" if time.time() < process.started_at + startup else "unknown")


def end_mark(path: str) -> str | None:
    """The offset after the file's last whole line, for `entries`. None if it has none."""
    try:
        with open(path, "rb") as file:
            end = file.seek(0, os.SEEK_END)
            while end > 0:
                start = file.seek(max(0, end - _BLOCK))
                if length := file.read(end - start).rfind(b"\n") + 1:
                    return str(start + length)
                end = start
    except OSError:
        pass
    return None


def entries(path: str, since: str | None = None) -> Iterator[dict[str, Any] | None]:
    """The JSON objects after a mark from `end_mark`, a line at a time. No file has none.

    None stands for damage: a line that is cut off or is no object, a file that cannot be read,
    or a mark that is no longer at the end of a line.
    """
    try:
        with open(path, "rb") as file:
            if since is not None:
                file.seek(int(since) - 1)
                if file.read(1) != b"\n":
                    yield None
                    return
            yield from map(_entry, filter(bytes.strip, file))
    except FileNotFoundError:
        if since is not None:
            yield None
    except (OSError, ValueError):
        yield None


def entries_backwards(path: str) -> Iterator[dict[str, Any] | None]:
    """The JSON objects from the last to the first, with None for a damaged line. Raises OSError."""
    with open(path, "rb") as file:
        end, rest = file.seek(0, os.SEEK_END), b""
        while end > 0:
            start = file.seek(max(0, end - max(_BLOCK, len(rest))))
            lines = (file.read(end - start) + rest).split(b"\n")
            end, rest = start, lines.pop(0) if start else b""
            yield from map(_entry, filter(bytes.strip, reversed(lines)))


def text_of(content: object) -> str:
    """The text of a message's content, which is a string or a list of parts with a "text"."""
    if isinstance(content, list):
        texts = (part.get("text") for part in content if isinstance(part, dict))
        return "".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else ""


def time_of(stamp: object) -> float | None:
    """An ISO 8601 time, in seconds since the epoch."""
    try:
        return datetime.fromisoformat(str(stamp)).timestamp()
    except ValueError:
        return None


def _entry(line: bytes) -> dict[str, Any] | None:
    try:
        entry = json.loads(line.decode("utf-8-sig", errors="replace"))
    except (ValueError, RecursionError):
        return None
    return entry if isinstance(entry, dict) else None
