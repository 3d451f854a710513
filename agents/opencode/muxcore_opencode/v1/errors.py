"""Tells what kind of error has ended a message: a limit, a failed log-in, or another failure."""

import contextlib
import re

from muxcore.agent_toolkit import is_unpaid
from muxcore.entries import End
from muxcore_opencode.database import Fields

_OUTAGE = re.compile(r"overloaded|unavailable|rate.limit|too.many.requests", re.IGNORECASE)


def is_abort(fields: Fields) -> bool:
    match fields:
        case {"error": {"name": "MessageAbortedError"}}:
            return True
    return False


def end_of(fields: Fields, time: float) -> End:
    if is_abort(fields):
        return End("interrupted", None, time)
    name, data = fields["error"].get("name"), fields["error"].get("data") or {}
    text, status = str(data.get("message") or name), data.get("statusCode")
    words = f"{text} {data.get('responseBody')}"
    if name == "ProviderAuthError" or status == 401 or is_unpaid(status, words):
        return End("locked_out", text, time)
    is_passing = status == 429 or status >= 500 if status else _OUTAGE.search(text)
    if is_passing or (data.get("isRetryable") and status != 404):
        return End("limited", text, time, until=_reset(data.get("responseHeaders") or {}, time))
    return End("failed", text, time)


def _reset(headers: Fields, time: float) -> float | None:
    with contextlib.suppress(KeyError, ValueError):
        return time + int(headers["retry-after"])
    return None
