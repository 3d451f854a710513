"""`logs`."""

import argparse
import itertools
import json
import sys
from collections.abc import Iterable, Iterator, Mapping

from muxcore.cli import output
from muxcore.cli.parser import JSON, argument, flag, ref, verb
from muxcore.client import Client
from muxcore.client.handles import Launch
from muxcore.client.logs import LogPage, ReadLog, pages
from muxcore.model import wire
from muxcore.model.documents import LaunchStatus


@verb(
    JSON,
    ref(),
    flag("--follow", "go on printing until the command ends"),
    argument("--tail", "N", "start with the last N lines", type=int),
    flag("--raw", "print the bytes as they were, with their escape sequences"),
    examples=["build", "server --follow --tail 20"],
)
def logs(client: Client, args: argparse.Namespace) -> int:
    """print all that a command has printed"""
    request = ReadLog(args.ref, raw=args.raw, tail=args.tail, follow=args.follow)
    _print(pages(client, request), {} if args.json else None, args.raw)
    return 0


def print_output(launch: Launch, status: LaunchStatus | None) -> None:
    """For `launch --wait`: the output as text, or within the status as JSON."""
    found = _trimmed(pages(launch.client, ReadLog(launch.id)), "" if status else "\n")
    _print(found, wire.to_plain(status), raw=False)


def _trimmed(found: Iterable[LogPage], line_end: str) -> Iterator[LogPage]:
    """With `line_end` in place of the white space at the end of the text, if there is any text."""
    held, is_blank = "", True
    for page in found:
        text = page.text.rstrip()
        is_blank = is_blank and not text
        shown, held = (held + text, page.text[len(text) :]) if text else ("", held + page.text)
        yield page._replace(text=shown + (line_end if page.at_end and not is_blank else ""))


def _print(found: Iterator[LogPage], document: Mapping[str, object] | None, raw: bool) -> None:
    """A page at a time. With `document`, as that JSON with `output` and `complete` added."""
    found = itertools.chain([next(found)], found)  # most errors come before anything is printed
    last = _print_text(found, raw) if document is None else _print_json(found, document)
    if last.source == "screen":
        output.note(f"muxcore: launch {last.launch} has no recording, so this is from its screen")
    elif not last.complete:
        output.note(f"muxcore: the log of launch {last.launch} is incomplete")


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
