"""Follows what the selected row prints, or the dialog that it is at."""

import contextlib
import re
import threading
import time
from collections.abc import Callable

from muxcore.client import Client
from muxcore.model.documents import LaunchStatus
from muxcore.verbs.capture import Capture
from muxcore.verbs.logs import ReadLog, pages
from muxcore.verbs.status import Status
from muxcore.watch.feed import explained
from muxcore.watch.rows import Row

_LINES, _CHARACTERS = 200, 20_000
_SETTLING = 0.05  # seconds on a row before it is read, so that scrolling past costs nothing
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.3, 3.0
_DIALOG_PAUSE = 1.0


def follow(client: Client, row: Row, show: Callable[[str], object], stop: threading.Event) -> None:
    """Until `stop`. It looks less often while nothing changes, or when looking is slow."""
    shown, pause = None, _SETTLING
    while row.launch and not stop.wait(pause):
        began = time.monotonic()
        try:
            output = _read(client, row.launch, bool(row.activity), stop)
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


def _read(client: Client, launch: str, is_agent: bool, stop: threading.Event) -> str:
    if is_agent:  # it redraws its screen, which therefore says more than its log does
        output = _compact(client.call(Capture(launch), cancel=stop))
    else:
        output = ""
        for page in pages(client, ReadLog(launch, tail=_LINES), stop):
            output = (output + page.text)[-_CHARACTERS:]
    return "\n".join(line.rstrip() for line in output.rstrip()[-_CHARACTERS:].split("\n")[-_LINES:])


def _compact(screen: str) -> str:
    """Shorten the rules and padding with which an agent fills its own, larger, pane."""
    screen = re.sub(r"([ \u2500-\u259f])\1{20,}", lambda found: found[1] * 20, screen)
    return re.sub(r"\n( *\n)+", "\n\n", screen)
