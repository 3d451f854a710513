"""A request's key, with a fingerprint of what was asked for. `journal/requests.py` stores it."""

from collections.abc import Mapping
from typing import NamedTuple

from muxcore.errors import BadInput


class RequestKey(NamedTuple):
    verb: str  # each verb has its own keys, though `send` and `ask` share those of "message"
    text: str
    fingerprint: Mapping[str, str]  # a digest of each part, so that a refusal can name the part
    scope: str = ""  # a run's id, if each run has its own keys

    @property
    def identity(self) -> tuple[str, str, str]:
        return self.verb, digest((self.text,)), self.scope


def key_for(verb: str, text: str | None, /, **parts: object) -> RequestKey | None:
    """`parts` are the request as it was resolved. How long its caller waits is no part of it."""
    if text == "":  # most likely a variable that was not set
        raise BadInput("the key is empty, so nothing was done. Give one, or leave it out.")
    return None if text is None else RequestKey(verb, text, fingerprint(parts))


def fingerprint(parts: Mapping[str, object]) -> dict[str, str]:
    return {name: digest(value) for name, value in parts.items()}


def digest(value: object) -> str:
    """Of a value that JSON could hold. Digests are stored, so this must never change."""
    import hashlib  # slow to import, and most commands hash nothing

    return hashlib.sha256(ascii(_canonical(value)).encode()).hexdigest()[:16]


def _canonical(value: object) -> object:
    if isinstance(value, Mapping):
        return _canonical(sorted(value.items()))
    if isinstance(value, list | tuple):
        return tuple(map(_canonical, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value
