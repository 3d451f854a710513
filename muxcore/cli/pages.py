"""Prints a log a page at a time, as text or within a JSON document."""

from __future__ import annotations

import itertools
import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from muxcore import verbs
from muxcore.cli import output
from muxcore.cli.invocation import Invocation
from muxcore.hints import hint
from muxcore.model import wire
from muxcore.model.documents import LaunchStatus

if TYPE_CHECKING:
    from muxcore.verbs.logs import LogPage


def print_output(cli: Invocation, launch_id: str, status: LaunchStatus | None) -> None:
    """For `launch --wait`: the output as text, or within the status as JSON."""
    found = verbs.logs.pages(cli, verbs.logs.ReadLog(launch_id))
    print_pages(_trimmed(found, "" if status else "\n"), wire.to_plain(status), raw=False)


def _trimmed(found: Iterable[LogPage], line_end: str) -> Iterator[LogPage]:
    """With `line_end` in place of the white space at the end of the text, if there is any text."""
    held, is_blank = "", True
    for page in found:
        text = page.text.rstrip()
        is_blank = is_blank and not text
        shown, held = (held + text, page.text[len(text) :]) if text else ("", held + page.text)
        yield page._replace(text=shown + (line_end if page.at_end and not is_blank else ""))


def print_pages(found: Iterator[LogPage], document: Mapping[str, object] | None, raw: bool) -> None:
    """A page at a time. With `document`, as that JSON with `output` and `complete` added."""
    found = itertools.chain([next(found)], found)  # most errors come before anything is printed
    last = _print_text(found, raw) if document is None else _print_json(found, document)
    if last.source == "screen":
        output.note(f"muxcore: launch {last.launch} has no recording, so this is from its screen")
    elif not last.complete:
        output.note(f"muxcore: the log of launch {last.launch} is incomplete")
    if last.has_transcript:
        output.note(f"muxcore: for its conversation, use {hint('transcript', last.launch)}")


def _print_text(found: Iterable[LogPage], raw: bool) -> LogPage:
    for page in found:
        if raw:
            sys.stdout.buffer.write(page.text.encode(errors="surrogateescape"))
        else:
            sys.stdout.write(page.text)
        sys.stdout.flush()
    return page


def _print_json(found: Iterable[LogPage], document: Mapping[str, object]) -> LogPage:
    sys.stdout.write(json.dumps({**document, "output": ""}).removesuffix('"}'))
    for page in found:
        sys.stdout.write(json.dumps(page.text)[1:-1])
    print(f'", "complete": {json.dumps(page.complete)}}}')
    return page
