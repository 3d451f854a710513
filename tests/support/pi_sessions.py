"""Builds session files in pi's format."""

import itertools
import json

_ids = (f"{number:08x}" for number in itertools.count())


def message(role, **fields):
    return {"type": "message", "message": {"role": role, "content": [], **fields}}


HEADER = {"type": "session", "version": 3, "id": "0000-session"}
USER, RESULT = message("user"), message("toolResult")
STOP = message("assistant", stopReason="stop")
ERROR = message("assistant", stopReason="error")
CALL = message("assistant", stopReason="toolUse", content=[{"type": "toolCall", "id": "1"}])
SYSTEM = message("system")
OTHER = {"type": "model_change"}


def chain(*entries, parent=None):
    """JSON Lines, in which each entry follows the one before unless it names a parent."""
    lines = []
    for entry in entries:
        entry = {"id": next(_ids), "parentId": parent, **entry}
        parent = entry["id"]
        lines.append(json.dumps(entry, ensure_ascii=False) + "\n")
    return "".join(lines)


def session(*entries):
    return json.dumps(HEADER) + "\n" + chain(*entries)
