"""Matches a manifest's patterns, so that none of them can hold muxcore up."""

from __future__ import annotations

import functools
import time
from typing import TYPE_CHECKING, Any

from muxcore.errors import BackendError
from muxcore.model.patterns import compiled

if TYPE_CHECKING:
    from regex import Match

_ALLOWANCE = 0.25  # seconds of processor time for one call of an agent's method
_FOR_EACH_TRY, _FOR_EACH_CHARACTER = 1e-4, 2e-6  # more, so that a long record can be read
_compiled = functools.lru_cache(1000)(compiled)


class Patterns:
    """All the matches of one call share their time. `key` says where the manifest has a pattern."""

    def __init__(self, file: str) -> None:
        self._file, self._left = file, _ALLOWANCE

    def search(self, key: str, pattern: str, text: str) -> Match[str] | None:
        return self._try(key, pattern, "search", text)  # type: ignore[no-any-return]

    def match(self, key: str, pattern: str, text: str) -> Match[str] | None:
        return self._try(key, pattern, "match", text)  # type: ignore[no-any-return]

    def fullmatch(self, key: str, pattern: str, text: str) -> Match[str] | None:
        return self._try(key, pattern, "fullmatch", text)  # type: ignore[no-any-return]

    def find_all(self, key: str, pattern: str, text: str) -> list[Match[str]]:
        return self._try(key, pattern, "finditer", text)  # type: ignore[no-any-return]

    def _try(self, key: str, pattern: str, how: str, text: str) -> Any:
        method, began = getattr(_compiled(pattern), how), time.thread_time()
        self._left += _FOR_EACH_TRY + _FOR_EACH_CHARACTER * len(text)
        try:
            found = method(text, timeout=max(self._left, _FOR_EACH_TRY))
            return list(found) if how == "finditer" else found
        except (TimeoutError, MemoryError):
            raise BackendError(
                f"{self._file}: {key}: its pattern takes too long to match. Make it simpler, with "
                "no repeat inside a repeat."
            ) from None
        finally:
            self._left -= time.thread_time() - began
