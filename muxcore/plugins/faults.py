"""Turns whatever a plugin raises into an error that names it. The traceback goes to the log."""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterator
from typing import Any

from muxcore.errors import BackendError, BadInput, MuxcoreError

log = logging.getLogger(__name__)


def broken(label: str, cause: str, kind: type[MuxcoreError] = BadInput) -> MuxcoreError:
    return kind(f"{label} is broken: {cause}. Upgrade or uninstall its plugin.")


@contextlib.contextmanager
def blamed_on(label: str, kind: type[MuxcoreError] = BadInput) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        if isinstance(error, MuxcoreError) and kind is BackendError:
            raise  # this is how a method reports a failure
        log.debug("%s failed", label, exc_info=True)
        raise broken(label, f"{type(error).__name__}: {error}", kind) from error


class Guarded:
    """Stands in for a plugin's object. It logs each call, and raises a fault as `BackendError`."""

    def __init__(self, label: str, plugin: object) -> None:
        self._label, self._plugin, self._last_called = label, plugin, ""
        # Set here too, because from Python 3.12 `isinstance` does not ask `__getattr__`.
        for name in dir(plugin):
            if not name.startswith("_"):
                with contextlib.suppress(Exception):
                    setattr(self, name, getattr(self, name))

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._plugin, name)
        return functools.partial(self._call, name, found) if callable(found) else found

    def _call(self, name: str, method: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        if name != self._last_called or len(args) != 1:  # polls would flood the log
            log.debug("%s: %s %s", self._label, name, getattr(args and args[0], "id", ""))
        self._last_called = name
        with blamed_on(self._label, BackendError):
            return method(*args, **options)
