"""What agent plugins have in common: naming a program, and reading its screen and JSON Lines."""

import json
import os
import re
import shutil
import subprocess
import textwrap
import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from muxcore.agent_matching import INVISIBLE, began_with, own_file, shown
from muxcore.agent_protocol import AgentProcess, Judgement, Observation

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
    """From its npm package, which is quick, or else from `--version`. "" if neither tells."""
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
