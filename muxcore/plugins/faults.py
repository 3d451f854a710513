"""Keeps a plugin's faults to itself. What it raises becomes an error that names its file and line,
with the traceback in the log. If it hangs, its caller can leave it behind."""

import contextlib
import contextvars
import functools
import logging
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import Any, TypeVar

from muxcore.errors import BackendError, BadInput, MuxcoreError
from muxcore.system.deadline import Deadline

T = TypeVar("T")

log = logging.getLogger(__name__)

_GRACE = 2.0  # seconds after its caller's deadline, in which a sound plugin ends by itself
_NO_PLUGIN = {"muxcore", "pluggy", *sys.stdlib_module_names}


def broken(label: str, cause: str, kind: type[MuxcoreError] = BadInput) -> MuxcoreError:
    return kind(f"{label} is broken: {cause}. Upgrade or uninstall its plugin.")


@contextlib.contextmanager
def blamed_on(label: str, kind: type[MuxcoreError] = BadInput) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        if isinstance(error, MuxcoreError):  # this is how a plugin gives a reason of its own
            if kind is BackendError:
                raise
            raise kind(f"{label} cannot be used: {error}") from error
        import traceback

        log.debug("%s failed", label, exc_info=True)
        where = _location(traceback.walk_tb(error.__traceback__))
        raise broken(label, f"{type(error).__name__}: {error}{where}", kind) from error


def within(
    deadline: Deadline | None,
    label: str,
    work: Callable[[], T],
    kind: type[MuxcoreError] = BadInput,
) -> T:
    """Do work that calls a plugin, but wait for it only until shortly after the deadline.

    Python cannot stop a thread, so work that is given up goes on until the process exits.
    """
    if deadline is None:
        return work()
    results: list[T] = []
    errors: list[BaseException] = []

    def attempt() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=[attempt], daemon=True)
    thread.start()
    while thread.is_alive() and not deadline.over:
        thread.join(0.1)
    thread.join(_GRACE)
    if results:
        return results[0]
    if errors:
        raise errors[0]
    import traceback

    frame = sys._current_frames().get(thread.ident or 0)
    where = _location(reversed(list(traceback.walk_stack(frame)))) if frame else ""
    when = "the call was cancelled" if deadline.cancelled else "time ran out"
    raise kind(f"{label} was still at work{where} when {when}. It, or its program, may be stuck.")


def _location(stack: Iterable[tuple[FrameType, int]]) -> str:
    """The innermost line of the plugin itself, which is the outermost package that is not ours."""
    plugin, found = "", ""
    for frame, line in stack:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in _NO_PLUGIN and package == (plugin := plugin or package):
            found = f" ({frame.f_code.co_filename}, line {line})"
    return found


class Guarded:
    """Stands in for a plugin's object. It logs each call, and raises a fault as `BackendError`."""

    def __init__(self, label: str, plugin: object, deadline: Deadline | None = None) -> None:
        self._label, self._plugin, self._last_called = label, plugin, ""
        self._deadline = deadline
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

        def call() -> Any:
            with blamed_on(self._label, BackendError):
                return method(*args, **options)

        return within(self._deadline, self._label, call, BackendError)
