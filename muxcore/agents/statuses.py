"""What a program says of its own state with OSC 7501, read from the launch's log."""

import base64
import contextlib
import json
import re
from typing import get_args

from muxcore.agent_protocol import ProgramState, ProgramStatus
from muxcore.launches.folder import LaunchFolder
from muxcore.logs.files import Stored
from muxcore.terminal import escapes

_FILE = "statuses"
_REPORT = re.compile(escapes.PROGRAM_STATUS.encode())
_LONGEST_REPORT = 4200  # bytes
_MOST_READ = 4 << 20  # at one look. Reports before that are forgotten, as they may be out of date
_READ_AGAIN = 64 << 10  # so that the place need not be saved at each look
_MOST_KEPT = 64


def statuses_of(folder: LaunchFolder) -> list[ProgramStatus]:
    """The last report for each id, newest last. There are none if the pane has no log."""
    offset, known = 0, list[ProgramStatus]()
    with contextlib.suppress(OSError, ValueError, TypeError):
        place, rows = json.loads((folder / _FILE).read_bytes())
        offset, known = int(place), [ProgramStatus(*row) for row in rows]
    try:
        stored = Stored.look(folder / "log")
        start, data = stored.read(max(offset, stored.size - _MOST_READ), _MOST_READ)
    except OSError:
        return []
    if start + len(data) < stored.size:  # the log has a gap
        return []
    found = {status.id: status for status in known} if start == offset else {}
    end = start + len(data) - _LONGEST_REPORT  # the last report may be half written
    for report in _REPORT.finditer(data):
        _apply(report["pairs"].decode(errors="replace"), found)
        end = max(end, start + report.end())
    statuses = list(found.values())
    if statuses != known or end - offset > _READ_AGAIN:
        with contextlib.suppress(OSError):
            folder.write(_FILE, json.dumps([max(end, start), statuses]))
    return statuses


def _apply(report: str, found: dict[str, ProgramStatus]) -> None:
    pairs = dict(pair.partition("=")[::2] for pair in report.split(":"))
    state, name = pairs.get("state"), pairs.get("id", "")
    if state == "clear":  # with those beneath it, whose ids go on after a slash
        for each in [each for each in found if not name or f"{each}/".startswith(f"{name}/")]:
            del found[each]
    for known in get_args(ProgramState):
        if state == known:
            found.pop(name, None)
            message = _decoded(pairs.get("msg", ""))
            app, kind = pairs.get("app", ""), pairs.get("kind", "")
            found[name] = ProgramStatus(known, name, app, kind, message)
    if len(found) > _MOST_KEPT:
        del found[next(iter(found))]


def _decoded(text: str) -> str:
    try:
        return base64.b64decode(f"{text}==").decode(errors="replace")
    except ValueError:
        return ""
