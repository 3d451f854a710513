"""What a caller gets: results on stdout, progress and errors on stderr, and an exit status."""

import contextlib
import functools
import itertools
import json
import operator
import os
import re
import sys
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, Self, TextIO

from muxcore.errors import LaunchFailed, MuxcoreError, NoMatch, NoOutcome
from muxcore.model import wire
from muxcore.model.documents import LaunchStatus, Report
from muxcore.model.events import Event
from muxcore.threads import in_thread

_COLOURS = {
    "32": ("running", "done", "delivered", "succeeded", "idle", "finished", "merged"),
    "33": ("pending", "interrupted", "parked", "queued", "unknown", "blocked", "limited"),
    "31": ("failed", "lost", "aborted"),
}
_REST = Event.__match_args__[5:]  # the fields of an event that follow `launch`
_REST_FORMAT = ", ".join(f'"{name}": {{}}' for name in _REST)
_rest_of, _quoted = operator.itemgetter(*_REST), json.encoder.encode_basestring_ascii


def safe(text: str) -> str:
    """Users' text, with nothing in it that a terminal would obey."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)


def paint(text: str, state: str) -> str:
    code = next((code for code, states in _COLOURS.items() if state in states), None)
    return f"\x1b[{code}m{text}\x1b[0m" if code and has_colours() else text


def has_colours() -> bool:
    return _is_terminal(sys.stdout) and not os.environ.get("NO_COLOR")


def print_json(document: object, **extra: object) -> None:
    print(json.dumps(wire.to_plain(document) | extra))


def print_events(events: Iterable[Event]) -> None:
    """As `print_json` would print each, but several times as quick."""
    lines = map(_event_json, map(vars, events))
    while page := list(itertools.islice(lines, 1000)):
        print("\n".join(page))


def _event_json(event: dict[str, Any]) -> str:
    launch = "null" if event["launch"] is None else _quoted(event["launch"])
    return (
        f'{{"seq": {event["seq"]}, "time": {event["time"]!r}, "type": {_quoted(event["type"])}, '
        f'"ref": {_quoted(event["ref"])}, "launch": {launch}, {_rest_as_json(_rest_of(event))}}}'
    )


@functools.lru_cache(256)  # most of these fields are null, so many events share them
def _rest_as_json(values: tuple[object, ...]) -> str:
    texts = ["null" if value is None else json.dumps(value) for value in values]
    return _REST_FORMAT.format(*texts)


def note(text: str) -> None:
    _write(f"{safe(text)}\n")


def fail(error: MuxcoreError, as_json: bool) -> int:
    note(f"muxcore: {error}")
    if as_json and isinstance(error, LaunchFailed):
        print_json(error.status, screen=error.screen)
    elif as_json:
        launch = {"id": error.launch_id} if isinstance(error, NoOutcome) else {}
        print_json({"error": str(error), "exit_status": error.exit_status}, **launch)
    return error.exit_status


@contextlib.contextmanager
def status_stands() -> Iterator[None]:
    """Output that cannot be written is no failure of the verb: its caller would do it again."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        silence(sys.stdout)
        if not isinstance(error, BrokenPipeError):
            note(f"muxcore: that was done, but its output was lost: {error}")


def silence(stream: TextIO) -> None:
    """Once a stream's reader has gone, so that not even Python's last flush complains."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class Progress:
    """Plain lines in a pipe. On a terminal, also a last line that shows the time passing.

    A thread does the writing, so that Ctrl-S or a full pipe holds up no timeout and no drain.
    """

    def __init__(self, activity: str, *, keep_lines: bool = False) -> None:
        self._activity, self._keep_lines = activity, keep_lines
        self._live = _is_terminal(sys.stderr)
        self._lines: deque[str] = deque(maxlen=10_000)
        self._news = threading.Event()
        self._done = False

    def __enter__(self) -> Self:
        self._writing = in_thread(self._keep_writing)
        return self

    def __exit__(self, *_: object) -> None:
        self._done = True
        self._news.set()
        self._writing.result()

    def __call__(self, text: str) -> None:
        if self._live and not self._keep_lines:
            self._activity = text
        else:
            self._lines.append(text)
            self._news.set()

    def _keep_writing(self) -> None:
        began, marks, done, erase = time.monotonic(), itertools.cycle("|/-\\"), False, ""
        while not done:
            self._news.wait(0.25 if self._live else None)
            self._news.clear()
            done = self._done
            text, erase = erase, ""
            while self._lines:
                text += f"{safe(self._lines.popleft())}\n"
            if not done and _is_terminal(sys.stderr):
                minutes, seconds = divmod(int(time.monotonic() - began), 60)
                line = f"{next(marks)} {minutes}:{seconds:02} {safe(self._activity)}"
                text += f"\x1b[?7l{line}\x1b[?7h"  # with wrapping off, so it stays one line
                erase = "\r\x1b[K"
            _write(text)


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def _write(text: str) -> None:
    try:
        sys.stderr.write(text)
        sys.stderr.flush()
    except OSError:  # the terminal was closed, which must stop nothing
        silence(sys.stderr)


BLOCKED = 5
INTERRUPTED = 75
NO_STATUS = 125


def status_of_launch(status: LaunchStatus) -> int:
    if status.state in ("running", "asleep", "woken"):  # it went idle
        return 0
    return NO_STATUS if status.exit_code is None else status.exit_code


def status_of_report(report: Report, may_go_on: bool) -> int:
    if report.matched:
        return 0
    return _status_of_ending(report, may_go_on) or (NoMatch.exit_status if report.no_match else 0)


def _status_of_ending(report: Report, may_go_on: bool) -> int:
    status = report.status
    if isinstance(status, LaunchStatus):
        return status_of_launch(status)
    job_ended = report.kind == "job" and status.jobs[0].state in ("done", "parked", "aborted")
    return status_of_run(status.jobs[0].state if job_ended else status.state, may_go_on=may_go_on)


def status_of_run(state: str, *, may_go_on: bool) -> int:
    """`may_go_on`: the caller did not ask to see it end, so a live driver is a success."""
    if state == "done" or (state == "running" and may_go_on):
        return 0
    return INTERRUPTED if state in ("running", "interrupted") else 1
