"""What agent plugins have in common: naming a program, and reading its screen and records."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import textwrap
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from muxcore.agent_protocol import AgentProcess, Observation
from muxcore.entries import Damage, Entry, Mark, Rewritten, Unknown
from muxcore.screen import Screen

__all__ = [
    "INVISIBLE",
    "changed_since",
    "dialog",
    "first_line",
    "installed_version",
    "is_program",
    "is_slash_command",
    "is_unpaid",
    "letters",
    "open_files",
    "option",
    "read_lines",
    "seconds_in",
    "shows",
    "summary_of",
    "text_of",
    "time_of",
    "unrecognised",
    "without_options",
]

Line = dict[str, Any]

INVISIBLE = "\u2060"  # hides a prefix such as `/` from an agent that would trim a space
_LAST_LINES = 3  # an agent may redraw a line beyond recognition, as it does a table or a link
_LETTERS = 60  # compared at the end of each line
_TELLING_ARGUMENTS = ("command", "cmd", "file_path", "filePath", "path", "url", "description")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_NO_CREDIT = (
    "(?i)insufficient.(quota|balance|credit|funds)|credit(s?error| balance)|usage_not_included"
)
_FIRST_PROCESSES = 4
_LONGEST_LINE = 64 << 20
_BETWEEN_MARKS = 64 << 10  # bytes
_CHECKED = 256  # the bytes before a mark, which show whether the file has been rewritten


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


def without_options(args: Sequence[str], *names: str) -> list[str]:
    """The arguments without these options, and without the value that may follow each."""
    kept, takes_value = list[str](), False
    for index, word in enumerate(args):
        if word == "--":
            return [*kept, *args[index:]]
        if word.partition("=")[0] not in names and (word.startswith("-") or not takes_value):
            kept.append(word)
        takes_value = word in names
    return kept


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


def shows(screen: Screen | None, text: str) -> bool:
    """Does a row of the screen end in the text's last words, however they are wrapped or styled?"""
    page, ends = "", {0}
    for row in screen.rows if screen else ():  # joined, as a long line is wrapped over several
        page += letters(row)
        ends.add(len(page))
    lines = (letters(line[-20 * _LETTERS :])[-_LETTERS:] for line in text.rsplit("\n", 100)[-100:])
    for line in list(filter(None, lines))[-_LAST_LINES:]:
        starts = {end - len(line) for end in ends if page.endswith(line, 0, end)}
        if starts if len(line) == _LETTERS else starts & ends:  # a short line fills its rows
            return True
    return False


def read_lines(
    path: str,
    since: str | None,
    translate: Callable[[Line, Line], Iterable[Entry]],
    at_end: Callable[[Line], Iterable[Entry]] = lambda memory: (),
) -> Iterator[Entry | Mark]:
    """A plugin's `read` for JSON Lines. It sees to marks, and to damaged and rewritten files.

    `translate(line, memory)` gives the entries of one object. `memory` is a small dictionary of
    plain values, which lasts from line to line. A line that `translate` trips over is `Unknown`.
    `at_end(memory)` adds what other files show, even if this file has not grown.
    """
    try:
        with open(path, "rb") as file:
            memory = _seek(file, since)
            if memory is None:
                yield Rewritten()
            yield from _lines_from(file, memory or {}, translate, at_end)
    except FileNotFoundError:
        if since is not None:
            yield Damage()
    except (OSError, ValueError):
        yield Damage()


def first_line(path: str) -> Line:
    """The first object of a JSON Lines file. It is empty if there is none."""
    try:
        with open(path, "rb") as file:
            return _parsed(file.readline(_LONGEST_LINE)) or {}
    except (OSError, ValueError):
        return {}


def changed_since(paths: Iterable[str | Path], since: float) -> Iterator[str]:
    for path in paths:
        try:
            if os.path.getmtime(path) >= since - 1:  # a file's time may be rounded down
                yield str(path)
        except OSError:
            continue


def summary_of(arguments: object) -> str:
    """What a person would want to see of a tool call's arguments."""
    if not isinstance(arguments, dict):
        return arguments if isinstance(arguments, str) else ""
    for name in _TELLING_ARGUMENTS:
        if isinstance(value := arguments.get(name), str):
            return value
    return json.dumps(arguments, ensure_ascii=False)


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
    except (ValueError, OverflowError):
        return None


def seconds_in(text: str) -> float:
    """The length of a wait such as "90 min" or "6m0.5s". 0 if the text has none."""
    parts = re.findall(r"(\d+(?:\.\d+)?) ?(ms|[smhdw])", text)
    return sum(float(number) * _SECONDS[unit] for number, unit in parts)


def is_unpaid(status: int | None, words: str) -> bool:
    """Does a provider's error mean an empty balance? Some give that the status of a limit."""
    return status == 402 or bool(re.search(_NO_CREDIT, words))


def letters(text: str) -> str:
    """What is left of a text however it is wrapped, framed or rendered from Markdown."""
    return re.sub(r"[\W_]+", "", text)


def open_files(process: AgentProcess) -> Iterator[tuple[int, dict[str, int]]]:
    """The pid of each of its first processes, with its position in each file that it has open.

    Launchers come before the agent, and its tools after it. A position is 0 if it is unknown.
    """
    import psutil  # slow to import, and a plugin may be loaded only to recognise a command

    for pid in process.family[:_FIRST_PROCESSES]:
        with contextlib.suppress(psutil.Error, OSError):
            files = psutil.Process(pid).open_files()
            yield pid, dict(sorted((file.path, getattr(file, "position", 0)) for file in files))


def _seek(file: IO[bytes], mark: str | None) -> Line | None:
    """Go to the mark, and return its memory. None, at the start, if the mark no longer fits.

    A mark is an offset, a checksum and the memory. Those of version 0.1 are only an offset.
    """
    if mark is None:
        return {}
    offset, checksum, memory = [*mark.split(":", 2), "", ""][:3]
    before = _before(file, int(offset))
    if str(zlib.crc32(before)) == checksum if checksum else before.endswith(b"\n"):
        file.seek(int(offset))
        return dict(json.loads(memory or "{}"))
    file.seek(0)
    return None


def _before(file: IO[bytes], offset: int) -> bytes:
    length = min(offset, _CHECKED)
    found = os.pread(file.fileno(), length, offset - length)
    return found if len(found) == length else b"cut"


def _lines_from(
    file: IO[bytes],
    memory: Line,
    translate: Callable[[Line, Line], Iterable[Entry]],
    at_end: Callable[[Line], Iterable[Entry]],
) -> Iterator[Entry | Mark]:
    def mark() -> Mark:
        return Mark(f"{offset}:{zlib.crc32(_before(file, offset))}:{json.dumps(memory)}")

    offset = marked = file.tell()
    while text := file.readline(_LONGEST_LINE):
        line = _parsed(text)
        if line is None and not text.endswith(b"\n") and len(text) < _LONGEST_LINE:
            break  # it may be half written
        offset += len(text)
        if line is not None:
            try:
                yield from list(translate(line, memory))
            except (TypeError, LookupError, AttributeError, ValueError, ArithmeticError):
                yield Unknown(is_message=True)
        elif text.strip():
            yield Damage()
        if offset - marked > _BETWEEN_MARKS:
            marked = offset
            yield mark()
    yield from at_end(memory)
    yield mark()
    if text.strip():
        yield Damage()


def _parsed(line: bytes) -> Line | None:
    try:
        found = json.loads(line.decode("utf-8-sig", errors="replace"))
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None
