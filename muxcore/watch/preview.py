"""Follows the selected row's conversation, what it prints, or the dialog that it is at."""

import contextlib
import threading
import time
from collections.abc import Callable

from muxcore.client import Client
from muxcore.errors import MuxcoreError
from muxcore.feed import explained
from muxcore.hints import hint
from muxcore.model.documents import LaunchStatus
from muxcore.model.rows import Row
from muxcore.model.transcripts import as_lines, compact
from muxcore.verbs.capture import Capture
from muxcore.verbs.diff import Diff
from muxcore.verbs.logs import ReadLog, pages
from muxcore.verbs.status import Status
from muxcore.verbs.transcript import ReadTranscript

_LINES, _CHARACTERS, _ENTRIES = 200, 20_000, 60
_LONGEST_DIFF = 200_000  # bytes
_SETTLING = 0.05  # seconds on a row before it is read, so that scrolling past costs nothing
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.3, 3.0
_DIALOG_PAUSE = 1.0


def follow(client: Client, row: Row, show: Callable[[str], object], stop: threading.Event) -> None:
    """Until `stop`. It looks less often while nothing changes, or when looking is slow."""
    shown, pause = None, _SETTLING
    while row.launch and not stop.wait(pause):
        began = time.monotonic()
        try:
            output = _conversation(client, row, stop)
            output = output or _read(client, row.launch, bool(row.activity), stop)
        except Exception as error:
            output = explained(error)
        if output == shown:
            pause = min(pause * 1.5, _LONGEST_PAUSE)
        else:
            show(shown := output)
            pause = max(_SHORTEST_PAUSE, min(5 * (time.monotonic() - began), _LONGEST_PAUSE))
        if not row.is_live:
            return


def follow_dialog(
    client: Client, row: Row, show: Callable[[str], object], stop: threading.Event
) -> None:
    """Until `stop`. No event tells of a mark that has moved to another choice."""
    while row.launch and not stop.is_set():
        with contextlib.suppress(Exception):  # the feed reports a host that fails
            status = client.call(Status(row.launch), cancel=stop).status
            if isinstance(status, LaunchStatus) and status.dialog:
                show(status.dialog)
        stop.wait(_DIALOG_PAUSE)


def diff(client: Client, row: Row, stop: threading.Event) -> tuple[str, str]:
    """A heading, and the diff or why there is none."""
    try:
        page = client.call(Diff(row.ref, limit=_LONGEST_DIFF), cancel=stop)
    except Exception as error:
        return f"No diff of {row.title}", explained(error)
    rest = f"\nThe rest is left out. See {hint('diff', row.ref)}." if page.cursor else ""
    text = page.text.replace("\r\n", "\n") + rest
    size = f"+{page.changes.added} -{page.changes.removed}"
    return f"{row.title}, on {page.branch}: {size}", text or "Nothing has changed."


def _conversation(client: Client, row: Row, stop: threading.Event) -> str:
    """Empty if there is none, or if the screen or the log says more about what is going on."""
    if row.runs_command or row.activity in ("starting", "unknown"):
        return ""
    try:
        page = client.call(ReadTranscript(row.ref, tail=_ENTRIES, is_glance=True), cancel=stop)
    except MuxcoreError:
        return ""
    return _end_of("\n".join(f"{e.kind}: " + "\n".join(as_lines(e)) for e in page.entries))


def _read(client: Client, launch: str, is_agent: bool, stop: threading.Event) -> str:
    if is_agent:  # it redraws its screen, which therefore says more than its log does
        output = compact(client.call(Capture(launch, is_glance=True), cancel=stop))
    else:
        output = ""
        for page in pages(client, ReadLog(launch, tail=_LINES), stop):
            output = (output + page.text)[-_CHARACTERS:]
    return _end_of(output)


def _end_of(output: str) -> str:
    return "\n".join(line.rstrip() for line in output.rstrip()[-_CHARACTERS:].split("\n")[-_LINES:])
