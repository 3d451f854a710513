"""What an error means. pi keeps only the words of each provider, and none of its headers."""

import re
from collections.abc import Iterator
from typing import Literal

from muxcore.agent_toolkit import is_unpaid, seconds_in
from muxcore.entries import End

_LONGEST = 4000
_STATUS = re.compile(r"(?:[\w ]{0,40}\()?([45]\d\d)\b")  # as in "429: " or "API error (429): "
_LOCKED_OUT = re.compile(
    r"no api key|(invalid|incorrect).(x-)?api.?key|api key not valid|authentication.(error|failed)"
    r"|oauth.*(expired|refresh|revoked)|out of (budget|extra usage)"
    r"|^(?!.*RESOURCE_EXHAUSTED).*exceeded your current quota",
    re.I,
)
_LIMIT = re.compile(
    r"usage.?limit|rate.?limit|too many requests|resource.?exhausted|quota exceeded|throttl"
    r"|overloaded|at capacity|high demand|unavailable|(server|internal|api)[ _]error"
    r"|provider returned (an )?error|retry delay|(connection|network|websocket) (error|closed|lost)"
    r"|fetch failed|socket hang up|ECONN|ETIMEDOUT|timed out|^terminated|stream ended",
    re.I,
)
_WAIT = re.compile(r"(?:try again in|retry in|server requested) ~?((?:[\d.]+ ?[a-z]+ ?)+)", re.I)
_DENIAL = re.compile(r"Tool ((bash|powershell|edit|write) not found|execution was blocked)")
_MISHAP = re.compile(r"Validation failed|Operation aborted|Tool \S+ not found|Tool call ")
_NO_LOG_IN = re.compile(
    r"^(?: ?Error: )?((No (API key found|models? (available|selected))|Authentication failed).*)",
    re.M,
)


def end(error: str, time: float | None) -> End:
    """It is not sure, because pi tries again by itself after some errors."""
    words = " ".join(error[:_LONGEST].split())
    status = int(found[1]) if (found := _STATUS.match(words)) else None
    state: Literal["failed", "limited", "locked_out"] = "failed"
    if status == 401 or is_unpaid(status, words) or _LOCKED_OUT.search(words):
        state = "locked_out"
    elif status in (408, 429) or status >= 500 if status else _LIMIT.search(words):
        state = "limited"
    wait = seconds_in(delay[1]) if state == "limited" and (delay := _WAIT.search(words)) else 0
    return End(state, error, time, until=time + wait if time and wait else None, sure=False)


def is_denial(result: str, never_ran: bool) -> bool:
    """A tool of pi's own that is not found was left out of `--tools`.

    An extension blocks a call in any words, so that shows only in that the call never ran.
    """
    return bool(_DENIAL.fullmatch(result) or (never_ran and not _MISHAP.match(result)))


def no_log_in(output: str) -> str | None:
    """With no log-in, pi prints this and records nothing."""
    found = _NO_LOG_IN.search(output)
    return found[1] if found else None


def last_words(output: str, exit_code: int, time: float) -> Iterator[End]:
    if exit_code and (words := no_log_in(output[-_LONGEST:])):
        yield End("locked_out", words, time)
