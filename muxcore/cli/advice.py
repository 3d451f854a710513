"""A command that muxcore suggests must reach the same machine and journal when it is pasted."""

import os
from collections.abc import Collection, Sequence
from contextvars import ContextVar
from typing import Any

from muxcore.model.addressing import with_flags

_ADVISING_FIELDS = ("action", "remedy", "error")

# For the command line that is being carried out: the flags to add, and the verbs that take them.
_address: ContextVar[tuple[Sequence[str], Collection[str]]] = ContextVar(
    "address", default=((), ())
)


def address_to(hosts: Sequence[str], state_dir: str | None, verbs: Collection[str]) -> None:
    """What comes from one of several hosts has been addressed by its transport."""
    flags = ["--host", *hosts] if len(hosts) == 1 else []
    if state_dir and len(hosts) < 2:
        whole = state_dir if hosts else os.path.abspath(os.path.expanduser(state_dir))
        flags += ["--state-dir", whole]
    _address.set((flags, verbs))


def addressed(text: str) -> str:
    """Only its first line is muxcore's own. The rest may quote a screen."""
    first, newline, rest = text.partition("\n")
    return with_flags(first, *_address.get()) + newline + rest


def in_document(value: Any, field: str = "") -> Any:
    if not _address.get()[0]:
        return value
    if isinstance(value, dict):
        return {key: in_document(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(in_document, value))
    return addressed(value) if field in _ADVISING_FIELDS and isinstance(value, str) else value
