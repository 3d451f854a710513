"""Adds flags, such as `--host`, to the muxcore commands that a piece of advice suggests."""

import re
import shlex
from collections.abc import Collection, Sequence

# A command with --temporal goes to a fleet, which is on no one host.
_COMMAND = re.compile(r"(?:`|&& |: )muxcore (?=([a-z]+))(?![^`]*--temporal)")


def with_flags(advice: str, flags: Sequence[str], verbs: Collection[str] | None = None) -> str:
    """With `verbs`, only their commands get the flags."""
    added = "".join(f"{shlex.quote(flag)} " for flag in flags)
    return _COMMAND.sub(
        lambda found: found[0] + (added if verbs is None or found[1] in verbs else ""), advice
    )
