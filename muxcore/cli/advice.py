"""A command that muxcore suggests must reach the same machine and journal when it is pasted."""

import os
import re
import shlex
from collections.abc import Collection, Sequence
from typing import Any

_ADVISING_FIELDS = ("action", "remedy", "error")
_COMMAND = re.compile(r"(?:`|&& |: )muxcore (?=([a-z]+))")

_flags: list[str] = []
_verbs: set[str] = set()


def address_to(hosts: Sequence[str], state_dir: str | None, verbs: Collection[str]) -> None:
    """What comes from one of several hosts has been addressed by its transport."""
    _flags[:] = ["--host", *hosts] if len(hosts) == 1 else []
    if state_dir and len(hosts) < 2:
        whole = state_dir if hosts else os.path.abspath(os.path.expanduser(state_dir))
        _flags.extend(["--state-dir", whole])
    _verbs.update(verbs)


def addressed(text: str) -> str:
    """Only its first line is muxcore's own. The rest may quote a screen."""
    if not _flags:
        return text
    first, *rest = text.partition("\n")
    flags = f"{shlex.join(_flags)} "
    return _COMMAND.sub(lambda found: found[0] + flags * (found[1] in _verbs), first) + "".join(
        rest
    )


def in_document(value: Any, field: str = "") -> Any:
    if _flags and isinstance(value, dict):
        return {key: in_document(item, key) for key, item in value.items()}
    if _flags and isinstance(value, list):
        return list(map(in_document, value))
    return addressed(value) if field in _ADVISING_FIELDS and isinstance(value, str) else value
