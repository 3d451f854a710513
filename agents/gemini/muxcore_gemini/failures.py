"""Tells Gemini CLI's errors apart: limits, lock-outs, and the rest."""

import re
from collections.abc import Iterator

from muxcore.agent_toolkit import seconds_in, time_of
from muxcore.entries import End

_LOCKED_OUT = re.compile(
    r"API key (not valid|expired)|API_KEY_INVALID|UNAUTHENTICATED|PERMISSION_DENIED"
    r"|\bcode\W+40[13]\b|spend(ing)? cap|credits are depleted|CREDITS_BALANCE|limit: 0(?![\d.])"
)
_LIMITED = re.compile(
    r"\bcode\W+(429|499|5\d\d)\b|QuotaError|RESOURCE_EXHAUSTED|UNAVAILABLE|Suggested retry after"
    r"|Please wait and try again later|exhausted your|high demand|is overloaded|fetch failed"
)
_DELAY = re.compile(r"(?:retry after|retry in|reset after) ((?:\d+(?:\.\d+)?(?:h|ms|m|s))+)")
_API_ERROR = re.compile(r"Error when talking to Gemini API(?: Full report available at: \S+)?")
_REPORTED_AT = re.compile(r"(\d{4}-\d\d-\d\dT\d\d)-(\d\d)-(\d\d)-(\d{3}Z)")  # in the report's name
_STACK = re.compile(r"\n +at .*", re.DOTALL)
_MESSAGE = re.compile(r'"message": ?"([^"{\\]+)"')
_NO_ANSWER = re.compile(r"\[ERROR\] ((?:The m|M)odel (?:res|ret|stream)\w* .*)\s*\Z", re.DOTALL)
_NEEDS_A_PERSON = (41, 55)  # its exit codes for no log-in, and for a folder that is not trusted


def ending(error: str, time: float | None) -> End:
    said = _MESSAGE.search(error)
    words = said[1] if said else _STACK.sub("", error).strip()
    if _LOCKED_OUT.search(error):
        return End("locked_out", words, time)
    if not _LIMITED.search(error):
        return End("failed", words, time)
    seconds = seconds_in(delay[1]) if (delay := _DELAY.search(error)) else 0
    return End("limited", words, time, until=time + seconds if time and seconds else None)


def last_words(output: str, exit_code: int, time: float) -> Iterator[End]:
    """A one-shot run records no error. What precedes its report may be the model's own text."""
    reports = list(_API_ERROR.finditer(output))
    if exit_code in _NEEDS_A_PERSON:
        yield End("locked_out", output.strip().rpartition("\n")[2], time)
    elif exit_code and reports:
        stamp = _REPORTED_AT.search(reports[-1][0])
        reported = stamp and time_of(stamp.expand(r"\1:\2:\3.\4"))
        yield ending(output[reports[-1].end() :], reported or time)
    elif said := _NO_ANSWER.search(output[-1000:]):  # a filter or a limit has left no text
        yield End("failed", " ".join(said[1].split()), time)
