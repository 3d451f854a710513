"""Durations as people write them."""

import math
import re

from muxcore.errors import BadInput

Duration = float | str

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_LONGEST = 3650 * 86400


def seconds(duration: Duration, what: str = "duration") -> float:
    value = math.nan
    if isinstance(duration, str):
        if match := re.fullmatch(r"([0-9]+\.?[0-9]*|\.[0-9]+)(ms|s|m|h|d)?", duration.strip()):
            value = float(match[1]) * _UNITS[match[2] or "s"]
    elif isinstance(duration, int | float) and not isinstance(duration, bool):
        value = duration
    if not 0 <= value <= _LONGEST:
        raise BadInput(
            f"bad {what} {duration!r}. Give seconds, or write it like 500ms, 90s, 15m, 2h or 7d, "
            "up to 3650d."
        )
    return float(value)


def seconds_or_none(duration: Duration | None, what: str) -> float | None:
    return None if duration is None else seconds(duration, what)


def spell(duration: float) -> str:
    """A duration in its largest whole unit."""
    for unit in ("d", "h", "m"):
        if duration >= 2 * _UNITS[unit]:
            return f"{duration // _UNITS[unit]:.0f}{unit}"
    return f"{duration:.0f}s" if duration >= 10 else f"{round(duration, 2):g}s"
