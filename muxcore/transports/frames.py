"""What passes between a client and `muxcore serve` on another machine: one JSON object a line.

Each line has a mark before its JSON, so that a login banner or a talkative start-up file is told
apart from it. The server speaks first, with its format. The client then sends requests, one at a
time. To each the server answers with progress and signs of life, and last a result or an error.
"""

import dataclasses
import json
from typing import Any, get_type_hints

from muxcore import errors, verbs
from muxcore.model import wire
from muxcore.model.documents import LaunchStatus
from muxcore.verbs.request import Request, Result

FORMAT = 2
HEARTBEAT = 2.0  # seconds between a busy server's signs of life
_MARK = b"\x1emuxcore "

Frame = dict[str, Any]


def pack(frame: Frame) -> bytes:
    return _MARK + json.dumps(frame).encode() + b"\n"


def unpack(line: bytes) -> Frame | None:
    """None for a line that is not ours, or was cut off."""
    _, marked, text = line.partition(_MARK)
    try:
        return dict(json.loads(text)) if marked else None
    except (ValueError, TypeError):
        return None


def of_request(request: Request[Any]) -> Frame:
    return {"request": request.verb, "fields": wire.to_plain(request)}


def to_request(frame: Frame) -> Request[Any]:
    name, fields = str(frame.get("request")), frame.get("fields")
    request: Request[Any] = wire.from_plain(verbs.load(name), fields, name)
    # Carrying on without a field would do something other than what was asked.
    if unknown := set(fields or ()) - {field.name for field in dataclasses.fields(request)}:
        raise errors.Unsupported(f"{name} has no field {min(unknown)!r}. Upgrade muxcore.")
    return request


def to_result(request: Request[Result], document: object) -> Result:
    result: Result = wire.from_plain(get_type_hints(request.perform)["return"], document)
    return result


def of_error(error: errors.MuxcoreError) -> Frame:
    kind = next(kind for kind in type(error).__mro__ if kind.__module__ == errors.__name__)
    frame: Frame = {"error": kind.__name__, "text": str(error), "exit_status": error.exit_status}
    if isinstance(error, errors.LaunchFailed):
        frame.update(status=wire.to_plain(error.status), screen=error.screen)
    if isinstance(error, errors.NoOutcome):
        frame["launch_id"] = error.launch_id
    return frame


def to_error(frame: Frame) -> errors.MuxcoreError:
    if "status" in frame:
        return errors.LaunchFailed(wire.from_plain(LaunchStatus, frame["status"]), frame["screen"])
    kinds = {k: v for k, v in vars(errors).items() if isinstance(v, type) and k[0].isupper()}
    error: errors.MuxcoreError = kinds.get(frame["error"], errors.MuxcoreError)(frame["text"])
    error.exit_status = frame["exit_status"]
    if isinstance(error, errors.NoOutcome):
        error.launch_id = frame.get("launch_id", "")
    return error
